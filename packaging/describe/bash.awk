# Completion for bash. Where it offers nothing, bash offers files.
function print_case(command,    list, count, at, flags) {
    count = options_of(command, list)
    for (at = 1; at <= count; at++)
        flags = flags " --" flag[list[at]]
    print "    '" name[command] " '*) offers='--help" flags "' ;;"
}

END {
    function_name = "_" program
    gsub(/-/, "_", function_name)
    print function_name "() {\n    local word=${COMP_WORDS[COMP_CWORD]} offers="
    print "    local before=\"${COMP_WORDS[*]:1:COMP_CWORD-1} \"\n    case $before in\n    *' -- '*) ;;"
    for (length_in_words = 2; length_in_words; length_in_words--)
        for (command = 1; command <= commands; command++)
            if ((second[command] == "" ? 1 : 2) == length_in_words)
                print_case(command)
    print "    esac\n    [[ $word == -* ]] || case $before in"
    for (at = 1; at <= first_count; at++) {
        all = all " " firsts[at]
        if (seconds[firsts[at]] != "")
            print "    '" firsts[at] " ') offers='" seconds[firsts[at]] "' ;;"
    }
    print "    ' ') offers='" all "' ;;\n    *) offers= ;;\n    esac"
    print "    mapfile -t COMPREPLY < <(compgen -W \"$offers\" -- \"$word\")\n}"
    print "complete -o default -F " function_name " " program
}
