#!/bin/sh
# Boots Debian 12 under QEMU, with no network and the package of `make deb` installed, and tries its service.
set -eu
# shellcheck source=tests/packages/root.sh
. "$(dirname "$0")/root.sh"

"$source/scripts/install-packages" machine
make_root
cp "$out"/shoal_*.deb "$root/root/shoal.deb"
install_inside /root/shoal.deb systemd-sysv linux-image-cloud-amd64
rm "$root/usr/sbin/policy-rc.d"
install -m 755 "$source/tests/packages/service_guest.sh" "$root/root/trial"
mkfs.ext4 -q -d "$root" "$work/disk" 4G
timeout 30m qemu-system-x86_64 -m 1536 -nographic -no-reboot -nic none \
    -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" -kernel "$root/vmlinuz" -initrd "$root/initrd.img" \
    -append 'root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.run=/root/trial systemd.run_success_action=reboot-force
             systemd.run_failure_action=reboot-force' </dev/null | tee "$work/console"
grep -q 'service: passed' "$work/console"
