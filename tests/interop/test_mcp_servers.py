"""The official MCP servers of both generations, on both transports, as sources of tools."""

import shutil
from pathlib import Path

from tool_case import EVERYTHING, ToolCase

NEWER_SERVER_NODE = 20
# One run, so that all of it goes to one connection.
CONVERSATION = """
    const use = (name, input) => ctx.tools.use({tool: `official.${name}`, input}).catch((error) => error.message);
    const names = (await ctx.tools.list()).map((tool) => tool.name).filter((name) => name.startsWith("official."));
    const greeting = await use("greet", {name: " Zoë\\n世界"});
    await use("forget");
    const long = await use("greet", {name: "x".repeat(5000), padding: "x".repeat(900000)});
    return [names, greeting, long.structuredContent, await use("fail"), await use("greet", {})];
"""


class OfficialServers(ToolCase):
    def start_server(self, generation, transport):
        node = shutil.which("node")
        version = self.execute(node, "--version").stdout.strip()
        if (generation, transport) != ("older", "stdio") and int(version[1:].split(".")[0]) < NEWER_SERVER_NODE:
            self.skipTest(f"this server needs Node.js {NEWER_SERVER_NODE}, and this is {version}")
        command = [node, str(Path(__file__).with_name("mcp_server.js")), generation, transport]
        if transport == "stdio":
            return {"command": command}
        self.server = self.launch(*command)
        url = f"http://127.0.0.1:{self.server.stdout.readline().strip()}/mcp"
        return {"url": url, "headers": {"Authorization": "Bearer ${WORD}"}}

    def converse(self, generation, transport):
        server = self.start_server(generation, transport)
        environment = {"WORD": "sesame", "PATH": f"{Path(shutil.which('node')).parent}:/usr/sbin:/usr/bin:/bin"}
        self.serve_tools(policy=EVERYTHING, mcpServers={"official": server}, environment=environment)
        names, greeting, long, failure, misuse = self.use("search.code.run", {"code": CONVERSATION})["result"]
        self.assertEqual(names, [f"official.{name}" for name in ("greet", "fail", "hang", "forget")])
        self.assertEqual(
            greeting, {"content": [{"type": "text", "text": "Hello,  Zoë\n世界"}], "structuredContent": {"size": 7}}
        )
        self.assertEqual(long, {"size": 5000})
        self.assertEqual(failure, "official.fail failed: the disk is full")
        self.assertIn("name is missing", misuse)

    def hang_up(self, generation):
        server = {**self.start_server(generation, "http"), "timeout": "3s"}
        wrong = {**server, "headers": {"Authorization": "Bearer barley"}}
        self.serve_tools(mcpServers={"official": server, "wrong": wrong}, environment={"WORD": "sesame"})
        self.assertIn("401: not Bearer ******", self.refused("forbidden", "wrong.greet"))
        self.refused("timed_out", "official.hang")
        self.assertEqual(self.server.stdout.readline(), "cancelled\n")

    def test_older_generation_on_stdio(self):
        self.converse("older", "stdio")

    def test_older_generation_on_http_with_streams(self):
        self.converse("older", "http")
        self.assertEqual(self.server.stdout.readline(), "closed\n")

    def test_older_generation_on_http_with_json(self):
        self.converse("older", "http-json")

    def test_newer_generation_on_stdio(self):
        self.converse("newer", "stdio")

    def test_newer_generation_on_http(self):
        self.converse("newer", "http")

    def test_a_server_of_both_generations(self):
        self.converse("both", "http")

    def test_an_older_server_hears_of_a_timeout(self):
        self.hang_up("older")

    def test_a_newer_server_hears_of_a_timeout(self):
        self.hang_up("newer")
