#!/bin/sh
# In a clean Debian 12 root, an ordinary user clones the committed sources, and follows the README.
set -eu
# shellcheck source=tests/packages/root.sh
. "$(dirname "$0")/root.sh"

make_root
install_inside git make sudo
echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
git -C "$source" bundle create --quiet "$root/tmp/shoal.bundle" HEAD
as_user 'git clone --quiet /tmp/shoal.bundle shoal; cd shoal; make demo; sudo make install'
as_user 'rm -rf shoal/build; /usr/local/share/doc/shoal/docs/examples/edit/run.sh demo; sudo make -C shoal uninstall'
[ -z "$(find "$root/usr/local" -iname '*shoal*')" ]
echo "clone: passed"
