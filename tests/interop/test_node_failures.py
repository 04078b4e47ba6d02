"""Nodes and brokers that restart, freeze, die and are cut off."""

import os
import signal
import subprocess
import sys

from cluster_case import patiently
from harness import eventually, own_address
from node_case import ECHO, NodeCase
from tenant_case import add_tenant
from tls_case import serve_securely

BROKER_HOST, NODE_HOST = "10.78.0.1", "10.78.0.2"


class OneBroker(NodeCase):
    def test_a_node_may_restart_but_one_that_stays_silent_is_lost(self):
        shared = ["--content-dir", self.directory / "content"]
        self.serve("--node-timeout", "4s", *shared).join(push=False)
        node = self.attach("far", "--capacity", 2, *shared)
        self.shoal("ws", "import", "w", self.write("project/in.txt", "given").parent)
        self.spawn("survivor", script=ECHO)
        self.spawn("doomed", "--restart", "on-failure", "--workspace", "w")
        self.shoal("exec", "doomed", "--", "cp", "in.txt", "unsaved.txt")
        node.terminate()
        self.conclude(node)
        node = self.attach("far", "--capacity", 2, *shared)
        self.shoal("send", "survivor", "go")
        self.assertEqual(self.ending_of("survivor"), ("success", "reported"))
        node.send_signal(signal.SIGSTOP)
        self.addCleanup(node.send_signal, signal.SIGCONT)
        self.refusal("unavailable", self.call, "sandbox.exec", name="doomed", command="true")
        self.assertEqual(self.ending_of("doomed"), ("failure", "lost"))
        self.assertEqual(self.nodes()["far"]["state"], "lost")
        node.send_signal(signal.SIGCONT)
        eventually(lambda: len(list(self.directory.glob("far/sandboxes/*/ending.1"))) == 2, "the node to kill it")
        eventually(lambda: not list(self.directory.glob("far/sandboxes/*/files.*")), "the node to clear it away")
        branch = "branch:" + self.call("sandbox.get", name="doomed")["branch"]
        self.assertEqual(self.shoal("ws", "cat", "w", "unsaved.txt", "--ref", branch).stdout, "given")

    def test_a_node_attaches_through_a_proxy_that_passes_websockets(self):
        self.serve("--capacity", 0).join(push=False)
        proxy = "{}:{}".format(*own_address())
        paths = " ".join(f"{kind}_temp_path spool;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        config = f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; {paths} server {{ listen {proxy};
                location / {{ proxy_pass {self.broker.url}; proxy_http_version 1.1;
                    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection; }} }} }}"""
        self.launch("nginx", "-e", "stderr", "-p", self.directory, "-c", self.write("nginx.conf", config))
        self.attach("far", urls=f"http://{proxy}")
        self.spawn("a", script=ECHO)
        self.shoal("send", "a", "go")
        self.assertEqual(self.ending_of("a"), ("success", "reported"))


class SeveralBrokers(NodeCase):
    def test_brokers_share_their_room_and_a_dead_ones_agents_are_lost(self):
        first, second = self.cluster(2, "--capacity", 1, "--node-timeout", "4s", "--lease", "2s")
        self.aim_commands_at(first)
        first.join(push=False)
        eventually(lambda: len(self.shoal_json("node ls")) == 2)
        self.spawn("crew", "--count", 2)
        self.assertEqual((self.homes("node0/data"), self.homes("node1/data")), (["crew-1"], ["crew-2"]))
        eventually(
            lambda: (
                [node["sandboxes"] for node in second.call("node.list", session=None, protocol=2)["nodes"]] == [1, 1]
            )
        )
        self.refusal("limit_reached", second.join(session="t").call, "session.spawn", name="x", command=["true"])
        second.kill()
        self.assertEqual(self.ending_of("crew-2"), ("failure", "lost"))

    def test_a_tenants_workspace_and_volume_work_on_another_brokers_node(self):
        shared = ["--content-dir", self.directory / "content"]
        first, second = self.cluster(2, "--capacity", 0, *shared)
        self.aim_commands_at(second)
        self.attach("far", *shared, urls=first.url)
        acme = add_tenant(second, "acme")
        acme.call("workspace.create", workspace="w")
        eventually(lambda: self.nodes()["far"]["seesContent"])
        acme.call("volume.create", id="v", node="far")
        acme.run("echo kept | tee f >/v/f", workspace="w", volumes=[{"id": "v", "mountPath": "/v"}])
        self.assertEqual(acme.run("cat f", workspace="w"), "kept\n")
        self.assertEqual((self.directory / "far/tenants/acme/volumes/v/files/f").read_text(), "kept\n")
        self.assertEqual(self.shoal_json("volume ls", "--node", "far"), [])

    def follow_session(self, end_broker):
        first, second, third = self.cluster(3, "--capacity", 0, "--lease", "2s")
        self.aim_commands_at(third)
        first.join(push=False)
        self.attach("far", urls=f"{first.url},{second.url}")
        self.spawn("a", script=ECHO)
        self.assertIn('"a"', self.shoal("recv", "--json", "--wait", "25").stdout)
        end_broker(first)
        eventually(
            lambda: self.nodes()["far"].get("broker") == second.call("broker.status", session=None, protocol=2)["node"]
        )
        patiently(third.call, "message.send", {"to": "a", "type": "t", "payload": "go"}, protocol=2)
        self.assertEqual(self.ending_of("a"), ("success", "reported"))

    def test_a_sandbox_follows_its_session_from_a_dead_broker(self):
        self.follow_session(lambda broker: broker.kill())

    def test_a_sandbox_follows_its_session_from_a_frozen_broker(self):
        self.follow_session(lambda broker: broker.process.send_signal(signal.SIGSTOP))


class OwnNetwork(NodeCase):
    """The test runs itself again in a network of its own, and there makes another for the node."""

    def run_inside(self):
        unshare = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--net"]
        probe = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
        if probe.returncode:
            self.skipTest(f"this machine gives no network namespace: {probe.stderr.strip()}")
        environment = {**os.environ, "IS_INSIDE": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self.execute(*unshare, sys.executable, "-Bm", "unittest", self.id(), env=environment)

    def lay_cable(self):
        """Returns what runs a command at its far end."""
        holder = self.launch("unshare", "--net", "sh", "-c", "echo; exec sleep infinity")
        holder.stdout.readline()
        inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.execute("ip", "link", "add", "name", "cable", "type", "veth", "peer", "name", "eth0", "netns", holder.pid)
        for prefix, device, host in [([], "cable", BROKER_HOST), (inside, "eth0", NODE_HOST)]:
            script = f"ip address add {host}/24 dev {device}; ip link set {device} up; ip link set lo up"
            self.execute(*prefix, "sh", "-ec", script)
        return inside

    def test_a_node_works_across_a_cable_until_that_is_cut(self):
        if "IS_INSIDE" not in os.environ:
            return self.run_inside()
        inside, shared = self.lay_cable(), ["--content-dir", self.directory / "content"]
        serve_securely(self, "--capacity", 0, "--node-timeout", "6s", *shared, address=(BROKER_HOST, 7462)).join(
            push=False
        )
        self.attach("far", "--expose-on", NODE_HOST, *shared, prefix=inside)
        self.shoal("ws", "import", "w", self.write("project/in.txt", "given").parent)
        self.spawn("a", "--workspace", "w", script=f"cp in.txt out.txt; {ECHO}")
        self.shoal("send", "a", "go")
        self.assertEqual(self.ending_of("a"), ("success", "reported"))
        self.assertEqual(self.shoal("ws", "cat", "w", "out.txt").stdout, "given")
        self.spawn("web", "--workspace", "w", script="python3 -m http.server 8000")
        url = self.call("sandbox.exposePort", name="web", port=8000)["url"]
        self.assertIn(NODE_HOST, url)
        fetch = ["curl", "-s", "--retry", "30", "--retry-delay", "1", "--retry-all-errors", f"{url}/out.txt"]
        self.assertEqual(self.execute(*fetch).stdout, "given")
        self.execute("ip", "link", "set", "cable", "down")
        return self.assertEqual(self.ending_of("web"), ("failure", "lost"))
