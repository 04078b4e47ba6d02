"""A network of a test's own. It has no interface but loopback, so nothing can leave it, whatever is broken."""

import functools
import os
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path

from clients import PATIENCE

# To the gateway these are public addresses. Inside, they belong to the loopback interface.
PUBLIC, PRIVATE = "11.0.0.1", "10.0.0.1"
SKIPPED = 77
PREPARE = f"""
ip link set lo up
ip address add {PUBLIC}/32 dev lo
ip address add {PRIVATE}/32 dev lo
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
for name in hosts resolv.conf nsswitch.conf; do
    [ ! -e "/etc/$name" ] || mount --bind "$0/$name" "/etc/$name"
done
# The host's caching daemon would resolve names on the host's network.
[ ! -d /run/nscd ] || mount -t tmpfs none /run/nscd
exec setpriv --inh-caps=-all --ambient-caps=-all "$@"
"""
is_inside = False


def isolated(hosts=None):
    """Decorates a test, which then runs in a new process with its own network and mount namespaces, as the same user.

    So does all that it starts: servers, a broker, sandboxes. Any port is free to bind on loopback, PUBLIC and PRIVATE.
    `hosts` maps names to addresses, with spaces between several. Other names go to a Resolver, if the test starts one.
    setUp also runs outside, so it should start nothing.
    """

    def decorate(test):
        @functools.wraps(test)
        def run(case):
            return test(case) if is_inside else run_inside(case, {"localhost": "127.0.0.1", **(hosts or {})})

        return run

    return decorate


def run_inside(case, hosts):
    as_user = ["--user", "--map-current-user", "--keep-caps"] if os.geteuid() else []
    unshare = ["unshare", *as_user, "--net", "--mount"]
    environment = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    options = {"env": environment, "capture_output": True, "text": True, "timeout": 8 * PATIENCE}
    probe = subprocess.run([*unshare, "true"], check=False, **options)
    if probe.returncode:
        case.skipTest(f"this machine gives no network namespace: {probe.stderr.strip()}")
    with tempfile.TemporaryDirectory(prefix="shoal-network-") as directory:
        lines = [f"{address} {name}\n" for name, addresses in hosts.items() for address in addresses.split()]
        Path(directory, "hosts").write_text("".join(lines))
        Path(directory, "resolv.conf").write_text("nameserver 127.0.0.1\nsearch .\n")
        Path(directory, "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        command = [*unshare, "sh", "-ec", PREPARE, directory, sys.executable, __file__, case.id()]
        done = subprocess.run(command, check=False, **options)
    if done.returncode == SKIPPED:
        case.skipTest(done.stdout.strip())
    case.assertEqual(done.returncode, 0, done.stdout + done.stderr)


class Resolver:
    """The name server inside. Each query for an IPv4 address takes the next of that name's `answers`."""

    def __init__(self, answers):
        assert is_inside
        self.answers, self.asked = answers, []
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 53))
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            query, client = self.socket.recvfrom(512)
            labels, at = [], 12
            while size := query[at]:
                labels.append(query[at + 1 : at + 1 + size].decode())
                at += 1 + size
            name, wants_ipv4, record = ".".join(labels), query[at + 1 : at + 3] == b"\0\1", b""
            self.asked.append(name)
            if wants_ipv4 and self.answers.get(name):
                record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(self.answers[name].pop(0))
            head = query[:2] + b"\x81\x80\0\1\0" + bytes([bool(record)]) + bytes(4)
            self.socket.sendto(head + query[12 : at + 5] + record, client)


def main():
    import network  # The tests see this module under that name, and not as __main__.

    network.is_inside = True
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(sys.argv[1]).run(result)
    for _, text in result.errors + result.failures + result.skipped:
        print(text)
    return 1 if not result.wasSuccessful() else SKIPPED if result.skipped else 0


if __name__ == "__main__":
    sys.exit(main())
