# Reads what `PROGRAM --tabulate` prints, for the file that follows this one. Command 0 holds the common options.
BEGIN { FS = "\t"; commands = 0 }

$1 == "program" { program = $2; release = $3; summary[0] = $4 }

$1 == "command" {
    name[++commands] = $2; usage[commands] = $3; summary[commands] = $4; takes_common[commands] = $5
    split($2, words, " ")
    first[commands] = words[1]; second[commands] = words[2]
    if (second[commands] == "")
        first_summary[words[1]] = $4
    else
        seconds[words[1]] = seconds[words[1]] " " words[2]
    if (!(words[1] in is_first))
        firsts[++first_count] = words[1]
    is_first[words[1]] = 1
}

$1 == "option" {
    own_options[commands] = own_options[commands] " " ++options
    flag[options] = $2; placeholder[options] = $3; help[options] = $4; letter[options] = $5
}

# Fills `list` with the numbers of the options that a command takes, and returns how many.
function options_of(command, list,    all, seen, count, total, at) {
    total = split(own_options[command] (takes_common[command] ? own_options[0] : ""), all, " ")
    for (at = 1; at <= total; at++)
        if (!seen[flag[all[at]]]++)
            list[++count] = all[at]
    return count
}

function describe_first(word) {
    return word in first_summary ? first_summary[word] : "One of:" seconds[word]
}

function takes_path(option) {
    return placeholder[option] ~ /FILE|DIR|PATH|HOST:GUEST/
}

# Puts a backslash before each of the characters.
function escaped(text, characters,    result, at, character) {
    for (at = 1; at <= length(text); at++) {
        character = substr(text, at, 1)
        result = result (index(characters, character) ? "\\" : "") character
    }
    return result
}
