"""MCP servers as a source of tools, when they misbehave. tests/interop has the official servers."""

import json
import sys
from pathlib import Path

from harness import KEY
from tool_case import ToolCase


class Servers(ToolCase):
    def rude(self, **more):
        self.diary = self.directory / "diary"
        return {
            "command": sys.executable,
            "args": [str(Path(__file__).with_name("rude_mcp_server.py")), str(self.diary)],
            **more,
        }

    def methods_heard(self):
        return [json.loads(line)["method"] for line in self.diary.read_text().splitlines()]

    def test_a_server_gets_only_its_own_variables_and_a_broken_one_costs_no_other(self):
        servers = {"rude": self.rude(env={"TOKEN": "is ${MINE}"}), "absent": {"command": "no-such-program"}}
        servers["unset"] = self.rude(env={"TOKEN": "${UNSET}"})
        self.serve_tools(mcpServers=servers, environment={"MINE": "given"})
        self.assertEqual(self.names(), ["rude.environment", "rude.hang", "rude.crash", "rude.complain", "rude.flood"])
        environment = json.loads(self.shoal("tool", "use", "rude.environment", '{\n"a": 1\n}').stdout)[
            "structuredContent"
        ]
        self.assertEqual(environment["TOKEN"], "is given")
        self.assertFalse({KEY, "given"} & set(environment.values()))
        self.assertIn("no-such-program", self.refused("not_found", "absent.tool"))
        self.assertIn("has no UNSET", self.refused("not_found", "unset.tool"))

    def test_each_failure_is_told(self):
        self.serve_tools(mcpServers={"rude": self.rude(), "slow": self.rude(timeout="1s")})
        hanging = self.start_using("slow.hang")
        self.assertIn("no such file", self.refused("failed", "rude.complain"))
        self.assertIn("out of cheese", self.refused("unavailable", "rude.crash"))
        self.assertIn("16 MiB", self.refused("unavailable", "rude.flood"))
        self.refusal("timed_out", hanging.result)

    def test_a_server_is_not_started_for_an_agent_that_may_not_use_it(self):
        requires = [{"kind": "files", "scope": "$input.path", "action": "read"}]
        agents = {"bob": {"allowedTools": ["other.*"]}, "ann": {"resources": [{"kind": "files", "scope": "/pub"}]}}
        self.serve_tools(mcpServers={"rude": self.rude(requires=requires)}, agents=agents)
        self.assertEqual(self.names(agent="bob"), [])
        self.refused("forbidden", "rude.environment", agent="bob")
        self.assertFalse(self.diary.exists())
        self.refused("forbidden", "rude.environment", {"path": "/private"})
        self.assertNotIn("tools/call", self.methods_heard())
        self.use("rude.environment", {"path": "/pub/a"})
