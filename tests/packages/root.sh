# What the trials share: a clean Debian 12 root, and a way into it. They need root, and this machine's Debian mirror.
# shellcheck shell=sh

source=$(cd "$(dirname "$0")/../.." && pwd)
out=${SHOAL_OUT:-$source/build}
base=$out/debian-base.tar

[ "$(id -u)" -eq 0 ] || { echo "$0 makes a Debian root, and so must run as root" >&2 && exit 1; }
work=$(mktemp -d "${TMPDIR:-/var/tmp}/shoal-trial.XXXXXX")
root=$work/root
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 130' INT TERM

make_base() {
    [ ! -f "$base" ] || return 0
    "$source/scripts/install-packages" roots
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
    debootstrap --variant=minbase bookworm "$work/base" "${mirror:?apt has no list of Debian 12: run apt-get update}"
    rm "$work"/base/var/cache/apt/archives/*.deb
    # No service starts by itself, and nothing waits for the disk.
    printf '#!/bin/sh\nexit 101\n' >"$work/base/usr/sbin/policy-rc.d"
    chmod +x "$work/base/usr/sbin/policy-rc.d"
    echo force-unsafe-io >"$work/base/etc/dpkg/dpkg.cfg.d/unsafe-io"
    apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)' >"$work/base/etc/apt/apt.conf.d/mirror" || true
    mkdir -p "$out"
    tar -C "$work/base" -cf "$base.part" .
    mv "$base.part" "$base"
}

make_root() {
    make_base
    mkdir "$root"
    tar -C "$root" -xf "$base"
    cp /etc/resolv.conf /etc/hosts "$root/etc"
    inside useradd --create-home --shell /bin/bash user
}

# The kernel refuses user namespaces within a chroot, so this changes the root of a mount namespace instead.
inside() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive unshare --mount --pid --fork --kill-child sh -ec '
        mount --bind "$0" "$0"
        cd "$0"
        mount -t proc proc proc
        mount --rbind /dev dev
        pivot_root . mnt
        umount --lazy /mnt
        "$@" & wait $!' "$root" "$@"
}

as_user() {
    inside runuser --login user --command "set -eux; $1"
}

install_inside() {
    inside apt-get update -qq
    inside apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}
