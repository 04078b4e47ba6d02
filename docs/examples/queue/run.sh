#!/bin/sh
# 200 tasks on 8 sandboxed workers. Three workers are killed midway, and every task still gets its result.
# Needs `shoal` on the PATH. It uses a broker of its own and leaves nothing behind.
set -eu

SHOAL_DATA_DIR=$(mktemp -d)
export SHOAL_DATA_DIR SHOAL_SESSION=factors
unset SHOAL_URL
trap 'shoal session close >/dev/null; shoal down >/dev/null; rm -rf "$SHOAL_DATA_DIR"' EXIT
trap 'exit 130' INT TERM

shoal up --listen 127.0.0.1:0
shoal session new "$SHOAL_SESSION" >/dev/null
seq 1000001 1000200 | shoal queue add numbers --from -

# A task arrives on standard input, and what the command prints is its result. The pause stands for slow work.
shoal spawn worker --count 8 -- shoal-agent work numbers -- sh -c 'sleep 0.1; factor' >/dev/null

shoal events --follow --types task.changed --limit 150 >/dev/null
echo "killing three workers"
shoal kill worker-1 worker-2 worker-3 >/dev/null

shoal queue wait numbers --timeout 2m
shoal queue results numbers >"$SHOAL_DATA_DIR/results"
echo "$(grep -vc '"attempt":1,' "$SHOAL_DATA_DIR/results") tasks were taken over from a killed worker"

sed 's/.*"result":"\(.*\)"}$/\1/' "$SHOAL_DATA_DIR/results" >"$SHOAL_DATA_DIR/factors"
seq 1000001 1000200 | factor | cmp - "$SHOAL_DATA_DIR/factors"
echo "all 200 results are right"
