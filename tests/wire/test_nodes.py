"""Nodes that attach to a broker."""

from harness import SHOAL
from node_case import ECHO, NodeCase
from tls_case import serve_securely

SKILL = "---\nname: tide\ndescription: Tells the tide.\n---\nHigh at noon.\n"


class OneBroker(NodeCase):
    def test_spawns_go_where_there_is_room_or_where_they_are_tied(self):
        serve_securely(self, "--capacity", 1).join(push=False)
        self.attach("big", "--capacity", 3)
        self.attach("small", "--capacity", 1)
        self.spawn("crew", "--count", 4)
        self.assertEqual([len(self.homes(name)) for name in ("data", "big", "small")], [1, 3, 0])
        mount = ["--mount", f"{self.write('shown/file', '').parent}:/shown"]
        tied = self.spawn("m", *mount, code=1).stderr
        self.assertIn("a mount ties the sandbox to one node, and 'broker' is full", tied)
        self.assertIn("'small' is full", self.spawn("pair", "--count", 2, code=1).stderr)
        self.assertIn("does not share the broker's --content-dir", self.spawn("k", "--skill", "x", code=1).stderr)
        self.assertIn("there is no node 'nowhere'", self.spawn("n", "--node", "nowhere", code=1).stderr)
        self.assertIn("does not offer", self.spawn("p", "--node", "small", "--provider", "process", code=1).stderr)
        self.spawn("m", *mount, "--node", "small")
        self.assertEqual(self.homes("small"), ["m"])
        self.assertEqual([node["sandboxes"] for node in self.nodes().values()], [1, 3, 1])
        self.assertIn(
            "--content-dir", self.shoal("cp", self.write("big.bin", bytes(1 << 20)), "m:/tmp/", code=1).stderr
        )
        self.refusal("unsupported", self.call, "sandbox.exposePort", name="m", port=80)
        self.shoal("kill", "m")
        self.spawn("next")

    def test_a_sandbox_on_a_node_has_everything(self):
        content = self.directory / "content"
        serve_securely(self, "--capacity", 0, "--content-dir", content).join(push=False)
        self.attach("far", "--content-dir", content, "--expose-on", "127.0.0.1")
        self.shoal("skill", "add", self.write("tide/SKILL.md", SKILL).parent)
        self.shoal("ws", "import", "w", self.write("project/in.txt", "given\n").parent)
        script = f"cat in.txt skills/tide/SKILL.md | tee out.txt; python3 -m http.server 8000 2>/dev/null & {ECHO}"
        self.spawn("a", "--workspace", "w", "--skill", "tide", script=script)
        self.assertEqual(self.homes("far"), ["a"])
        self.assertEqual(self.call("message.recv", wait=25000)["messages"][0]["from"], "a")
        self.assertEqual(self.shoal("exec", "a", "--", "cat", "in.txt").stdout, "given\n")
        large = self.write("large.bin", bytes(range(256)) * 8192)
        self.shoal("cp", large, "a:/tmp/large.bin")
        self.shoal("cp", "a:/tmp/large.bin", "back.bin")
        self.assertEqual((self.directory / "back.bin").read_bytes(), large.read_bytes())
        url = self.call("sandbox.exposePort", name="a", port=8000)["url"]
        fetch = ["curl", "-s", "--retry", "30", "--retry-delay", "1", "--retry-all-errors", f"{url}/in.txt"]
        self.assertEqual(self.execute(*fetch).stdout, "given\n")
        self.broker.crash()
        self.shoal("send", "a", "go")
        self.assertEqual(self.ending_of("a"), ("success", "reported"))
        self.assertEqual(self.shoal("ws", "cat", "w", "out.txt").stdout, "given\n" + SKILL)
        self.assertIn("High at noon", self.shoal("logs", "a").stdout)
        health = "curl -so /dev/null -w %{http_code} $SHOAL_URL/health"
        self.assertEqual(self.shoal("run", "--network", "host", "--", "sh", "-c", health).stdout, "200")

    def test_a_volume_or_a_snapshot_draws_the_spawn_to_its_node(self):
        self.serve().join(push=False)
        self.attach("far", "--capacity", 2)
        self.shoal("volume", "create", "near")
        self.shoal("volume", "create", "away", "--node", "far")
        self.spawn("a", "--volume", "near:/v")
        self.spawn("b", "--volume", "away:/v")
        self.shoal("sandbox", "snapshot", "b", "kept")
        self.spawn("c", "--snapshot", "kept")
        self.assertEqual((self.homes("data"), sorted(self.homes("far"))), (["a"], ["b", "c"]))
        refusal = self.spawn("d", "--snapshot", "kept", code=1).stderr
        self.assertIn("'broker' lacks snapshot 'kept'; 'far' is full", refusal)
        self.shoal("kill", "c")
        self.shoal("snapshot", "rm", "kept")
        self.assertEqual(self.shoal_json("snapshot ls", "--node", "far"), [])

    def test_a_node_needs_its_token_and_a_certificate_that_it_trusts(self):
        broker = serve_securely(self)
        for url, change, complaint in [
            (broker.url, {"SHOAL_NODE_TOKEN": broker.environment["SHOAL_API_KEY"]}, "status 401"),
            (broker.url, {"SHOAL_NODE_TOKEN": ""}, "set SHOAL_NODE_TOKEN"),
            (broker.url, {"SSL_CERT_FILE": "/dev/null"}, "certificate is refused"),
        ]:
            node = self.launch(
                SHOAL, "actor", "provider", "--attach", url, env={**self.node_environment("n"), **change}
            )
            self.assertIn(complaint, node.communicate(timeout=30)[1])
            self.assertNotEqual(node.returncode, 0)
        self.assertEqual(list(self.nodes()), ["broker"])
