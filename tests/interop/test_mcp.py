"""The official MCP clients of both generations, on both transports."""

import json
import shutil
from pathlib import Path

from harness import AGENT, Case

NEWER_CLIENT_NODE = 20


class OfficialClients(Case):
    def invite(self, name):
        server = self.shoal_json("session invite", name)["mcpServers"]["shoal"]
        token = server["headers"]["Authorization"].removeprefix("Bearer ")
        return {**server, "environment": self.broker.agent_environment(name, token)}

    def work_together(self, generation, transport):
        node = shutil.which("node")
        version = self.execute(node, "--version").stdout.strip()
        if generation == "newer" and int(version[1:].split(".")[0]) < NEWER_CLIENT_NODE:
            self.skipTest(f"@modelcontextprotocol/client needs Node.js {NEWER_CLIENT_NODE}, and this is {version}")
        lead = self.serve().join(push=False)
        lead.call("queue.push", queue="jobs", key="lint", payload={"file": "a.c"})
        agents = json.dumps({name: self.invite(name) for name in ("ann", "bob")})
        script = Path(__file__).with_name("mcp_team.js")
        self.execute(node, script, generation, transport, AGENT, env={"AGENTS": agents})
        self.assertEqual(lead.call("queue.tasks", queue="jobs")["tasks"][0]["result"], "clean")
        self.assertEqual(lead.call("session.wait", names=["bob"])["completions"][0]["summary"], "Linted.")
        self.assertEqual([agent["mail"] for agent in lead.call("session.get")["agents"]], [0, 0])

    def test_older_generation_on_stdio(self):
        self.work_together("older", "stdio")

    def test_older_generation_on_http(self):
        self.work_together("older", "http")

    def test_newer_generation_on_stdio(self):
        self.work_together("newer", "stdio")

    def test_newer_generation_on_http(self):
        self.work_together("newer", "http")
