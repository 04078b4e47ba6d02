#!/bin/sh
# Builds both images on a clean Debian 12 root with Podman, and runs them. Arguments go to `podman build`.
set -eu
# shellcheck source=tests/packages/root.sh
. "$(dirname "$0")/root.sh"

cat >"$work/containers.conf" <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
runtime = "runc"
events_logger = "none"
lock_type = "file"
tmp_dir = "$work/tmp"
END
export CONTAINERS_CONF="$work/containers.conf"

engine() {
    podman --root "$work/storage" --runroot "$work/run" "$@"
}

# Its words are options of `podman run`.
start_broker() {
    engine run --detach --replace --name broker --network none "$@" localhost/shoal
    for _ in $(seq 60); do
        engine healthcheck run broker && return
        sleep 1
    done
    engine logs broker
    return 1
}

trap 'engine rm --all --force --time 0; umount "$work/storage/overlay" || true; rm -rf --one-file-system "$work"' EXIT
make_base
engine import "$base" localhost/base
for image in shoal:broker shoal-agent:agent; do
    engine build --format docker --network host --build-arg BASE=localhost/base --file "$source/docker/Dockerfile" \
        --tag "localhost/${image%:*}" --target "${image#*:}" "$@" "$source"
done

engine run --rm --network none localhost/shoal-agent \
    sh -ec 'node --version; python3 --version; git --version; claude --version; shoal-agent --version'

start_broker --volume data:/var/lib/shoal
engine exec broker shoal context set kept 1
engine stop broker
start_broker --volume data:/var/lib/shoal --cap-drop ALL \
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt unmask=ALL
engine exec broker shoal context get kept | grep 1
engine exec broker shoal run -- echo "a sandbox in a container" | grep container
echo "images: passed"
