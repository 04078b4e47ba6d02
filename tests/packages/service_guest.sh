#!/bin/sh
# The part of service.sh that runs in the machine, as root.
set -eux
trap 'journalctl --no-pager -u shoal -u shoal-sandboxes' EXIT
cd /

shoal() {
    setpriv --reuid shoal --regid shoal --clear-groups env SHOAL_DATA_DIR=/var/lib/shoal shoal "$@"
}

systemctl enable --now shoal
shoal spawn limited --memory 64M --cpus 0.5 --processes 50 -- shoal-agent recv --wait 900
shoal spawn free -- shoal-agent recv --wait 900
grep -x 67108864 /sys/fs/cgroup/shoal.slice/shoal-sandboxes.service/shoal-*/memory.max

first=$(systemctl show --value -p MainPID shoal)
systemctl reload shoal
shoal status
[ "$(systemctl show --value -p MainPID shoal)" = "$first" ]

# An upgrade restarts it.
dpkg --install /root/shoal.deb
[ "$(systemctl show --value -p MainPID shoal)" != "$first" ]
systemctl stop shoal
systemctl daemon-reload
grep -x 67108864 /sys/fs/cgroup/shoal.slice/shoal-sandboxes.service/shoal-*/memory.max
systemctl start shoal

shoal broadcast news '"after the restart"'
shoal wait limited free --timeout 5m
shoal logs limited | grep 'after the restart'
shoal logs free | grep 'after the restart'

shoal spawn greedy --memory 32M -- tail /dev/zero
shoal wait greedy --json --timeout 5m | grep out_of_memory
systemctl is-active shoal shoal-sandboxes

dpkg --purge shoal
[ "$(systemctl is-active shoal)" != active ]
set +x
echo "service: passed"
