# Completion for fish.
function quoted(text) {
    return "'" escaped(text, "\\'") "'"
}

function offer(pattern, what, description) {
    print "complete -c " program " -n " quoted(matcher " '" pattern "'") " " what " -d " quoted(description)
}

END {
    matcher = "__" program "_follows"
    print "function " matcher "\n    set -l words (commandline -opc)\n    string match -q -- $argv \"$words[2..] \"\nend"
    for (at = 1; at <= first_count; at++)
        offer(" ", "-f -a " firsts[at], describe_first(firsts[at]))
    for (command = 1; command <= commands; command++) {
        if (second[command] != "")
            offer(first[command] " ", "-f -a " second[command], summary[command])
        count = options_of(command, list)
        for (at = 1; at <= count; at++) {
            option = list[at]
            offer(name[command] " *", "-l " flag[option] (letter[option] ? " -s " letter[option] : "") \
                  (takes_path(option) ? " -r" : placeholder[option] ? " -x" : ""), help[option])
        }
    }
}
