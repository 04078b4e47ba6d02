#!/bin/sh
# Three sandboxed agents edit a copy of this repository at once, and their work ends as one git branch.
# Usage: run.sh DIRECTORY, which must not exist yet. Needs `shoal` on the PATH, and uses a broker of its own.
set -eu

example=$(cd "$(dirname "$0")" && pwd)
source=$example/../../..
mkdir "$1"
cd "$1"
cp "$example/team.yaml" "$example/editor.py" .

# Sources that came as an archive have no history to clone.
if ! git clone --quiet "$source" repository 2>/dev/null; then
    git init --quiet --initial-branch main repository
    git -C repository --work-tree "$source" add --all
    git -C repository -c user.name=Shoal -c user.email=shoal@localhost commit --quiet --message Sources
    git -C repository reset --quiet --hard
fi

unset SHOAL_URL SHOAL_SESSION
shoal run team.yaml --git-branch agents --data-dir data

echo
git -C repository --no-pager show --stat --format='The branch "agents" has commit %h, on top of %p:' agents
echo "Read it with: git -C $1/repository show agents"
