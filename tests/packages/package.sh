#!/bin/sh
# Installs the package of `make deb` into a clean Debian 12 root, and uses it there as an ordinary user.
set -eu
# shellcheck source=tests/packages/root.sh
. "$(dirname "$0")/root.sh"

make_root
cp "$out"/shoal_*.deb "$root/tmp/shoal.deb"
install_inside /tmp/shoal.deb
as_user 'shoal doctor; shoal run -- echo "only its dependencies" | grep dependencies'

# The demo's agents are written in Python, which the package only recommends.
install_inside python3
as_user '/usr/share/doc/shoal/docs/examples/edit/run.sh demo; git -C demo/repository diff --stat main agents | grep README'
as_user 'export SHOAL_LISTEN=127.0.0.1:0; shoal up; shoal context set kept 1; shoal backup saved.tgz; shoal down
         export SHOAL_DATA_DIR=restored; shoal restore saved.tgz; shoal up; shoal context get kept | grep 1; shoal down'

inside apt-get purge -y -qq shoal
[ ! -e "$root/usr/bin/shoal" ]
[ ! -e "$root/etc/shoal" ]
echo "package: passed"
