# A manual page. The prose that ends it is in the file that `ending` names.
function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/`/, "\\(ga", text)
    return (text ~ /^[.']/ ? "\\&" : "") escaped(text, "-")
}

function print_options(command,    list, count, at, option) {
    count = split(own_options[command], list, " ")
    for (at = 1; at <= count; at++) {
        option = list[at]
        print ".TP\n\\fB" roff((letter[option] ? "-" letter[option] ", " : "") "--" flag[option]) "\\fR" \
              (placeholder[option] ? " \\fI" roff(placeholder[option]) "\\fR" : "") "\n" roff(help[option])
    }
}

END {
    print ".TH " toupper(program) " 1 " date " \"Shoal " release "\" \"Shoal\"\n.ad l\n.nh"
    print ".SH NAME\n" program " \\- " roff(tolower(substr(summary[0], 1, 1)) substr(summary[0], 2, length(summary[0]) - 2))
    print ".SH SYNOPSIS\n\\fB" roff(program) "\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n.SH COMMON OPTIONS"
    print_options(0)
    print ".SH COMMANDS"
    for (command = 1; command <= commands; command++) {
        print ".SS " roff(program " " name[command] (usage[command] ? " " usage[command] : ""))
        print roff(summary[command]) "." (takes_common[command] ? "" : " It does not take the common options.")
        print_options(command)
    }
    while ((getline line <ending) > 0)
        print line
}
