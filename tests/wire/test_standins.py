"""The stand-ins' shared parts, on which the tests of the hosted providers rest."""

import http.client
import json
import subprocess
import unittest

from clients import http_request
from harness import eventually
from standins.e2b import E2B


class StandIns(unittest.TestCase):
    def setUp(self):
        self.service = self.enterContext(E2B())

    def call(self, verb, path, body=None):
        headers = {"X-API-Key": self.service.key, "Content-Type": "application/json"}
        return http_request(("127.0.0.1", self.service.port), verb, path, body and json.dumps(body), headers)

    def create(self, **fields):
        return self.call("POST", "/v2/sandboxes", {"templateID": "base", **fields})[0]

    def machine(self):
        self.create()
        return self.service.machines[-1]

    def test_a_machine_keeps_to_itself(self):
        first, second = self.machine(), self.machine()
        self.assertEqual(first.run("touch /tmp/mine /usr/local/bin/mine /opt/mine /mine", user="root").status, 0)
        self.assertEqual(second.run("find /tmp /usr/local/bin /opt -mindepth 1").merged, b"")
        self.assertIn(b"Permission denied", second.run("mkdir /workspace").stderr)
        self.assertEqual(second.run("sudo mkdir /workspace && sudo id -u").merged, b"0\n")
        self.assertIn(b"Read-only", second.run("touch /usr/bin/mine", user="root").stderr)
        self.assertRaises(ConnectionRefusedError, first.connect, self.service.port)

    def test_a_machine_reaches_the_ports_that_it_is_given(self):
        self.service.host_ports = [self.service.port]
        fetch = ["curl", "-s", f"{self.service.url}/volumes"]
        self.assertIn(b"Invalid API key", self.machine().run(fetch).stdout)
        self.create(allow_internet_access=False)
        self.assertEqual(self.service.machines[-1].run(fetch).status, 7)

    def test_a_background_process_lasts_until_the_machine_is_destroyed(self):
        machine, name = self.machine(), f"sleeper-of-{self.service.port}"
        machine.run(["bash", "-c", f"(exec -a {name} sleep 600) >/dev/null 2>&1 &"])

        def state():
            rows = subprocess.run(["sh", "-c", f"grep -las '^{name}' /proc/[0-9]*/cmdline"], capture_output=True)
            paths = rows.stdout.replace(b"cmdline", b"stat").split()
            return paths and subprocess.check_output(["cut", "-d ", "-f3", *paths]).strip()

        eventually(lambda: state() == b"S")
        machine.pause()
        eventually(lambda: state() == b"T")
        machine.resume()
        eventually(lambda: state() == b"S")
        machine.destroy()
        self.assertFalse(state())

    def test_a_fault_comes_before_or_after_the_action(self):
        self.service.inject("POST", status=429, retry_after=1)
        self.service.inject("POST", status=502, after=True)
        self.service.inject("POST", cut=True)
        self.assertEqual((self.create(), self.service.created), (429, 0))
        self.assertEqual((self.create(), self.service.created), (502, 1))
        self.assertRaises(http.client.IncompleteRead, self.create)
        self.assertEqual((self.create(), self.service.alive), (201, 3))
        self.service.advance(301)
        self.assertEqual((self.service.created, self.service.alive), (3, 0))

    def test_a_misshapen_request_is_refused(self):
        for fields in [
            {"envs": {}},
            {"timeout": "60"},
            {"timeout": 300_000},
            {"metadata": {"n": 1}},
            {"timeout": True},
        ]:
            self.assertEqual(self.create(**fields), 400, fields)
        self.assertEqual(self.call("GET", "/v2/sandboxes?limit=101")[0], 400)
        self.assertEqual(self.service.created, 0)
