#!/bin/sh
# Reports how many lines each file has.
set -eu

files=$(shoal-agent recv --wait 60 --limit 1 | sed -n 's/^ *"payload": "\(.*\)",$/\1/p')
for file in $files; do
    echo "$file $(wc -l <"$file")"
done >/tmp/report

shoal-agent send lead report --file /tmp/report >/dev/null
shoal-agent complete --summary "counted the lines of $(wc -l </tmp/report) files" >/dev/null
