# Completion for zsh.
function quoted(text) {
    return "\"" escaped(text, "\\\"$`") "\""
}

function print_case(command, word_count,    list, count, at, option) {
    print "'" name[command] " '*)\n    shift " word_count " words; (( CURRENT -= " word_count " ))\n    _arguments -S \\"
    count = options_of(command, list)
    for (at = 1; at <= count; at++) {
        option = list[at]
        print "        " quoted("*--" flag[option] (placeholder[option] ? "=" : "") "[" escaped(help[option], "\\[]:") "]" \
              (placeholder[option] ? ":" escaped(placeholder[option], ":") ":" (takes_path(option) ? "_files" : " ") : "")) " \\"
    }
    print "        '--help[describe this command]' '*:file:_files' ;;"
}

END {
    print "#compdef " program "\nlocal -a offers\ncase \"${words[2,CURRENT-1]} \" in\n' ')"
    for (at = 1; at <= first_count; at++)
        print "    offers+=(" quoted(firsts[at] ":" describe_first(firsts[at])) ")"
    print "    _describe command offers ;;"
    for (at = 1; at <= first_count; at++) {
        if (seconds[firsts[at]] == "")
            continue
        print "'" firsts[at] " ')"
        for (command = 1; command <= commands; command++)
            if (first[command] == firsts[at] && second[command] != "")
                print "    offers+=(" quoted(second[command] ":" summary[command]) ")"
        print "    _describe command offers ;|"
    }
    for (word_count = 2; word_count; word_count--)
        for (command = 1; command <= commands; command++)
            if ((second[command] == "" ? 1 : 2) == word_count)
                print_case(command, word_count)
    print "esac"
}
