"""Code mode: real Node.js, in real sandboxes."""

import contextlib
import json
import shutil
import sys
from pathlib import Path

from harness import ROOT, eventually
from origin import Origin
from tool_case import EVERYTHING, ToolCase

CODE = [
    {"kind": "dynamic_worker.execution"},
    {"kind": "runtime.javascript"},
    {"kind": "workspace.path", "scope": "/runs"},
]
# Gives the error's code in place of throwing it.
TRY = "const attempt = (promise) => promise.catch((error) => error.code);"


def processes_named(title):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * path.read_bytes().startswith(title.encode())
    return found


class Code(ToolCase):
    def serve_tools(self, **tools):
        super().serve_tools(
            environment={"PATH": f"{Path(shutil.which('node')).parent}:/usr/sbin:/usr/bin:/bin"}, **tools
        )

    def code(self, code, **more):
        return self.use("search.code.run", {"code": code, **more})

    def origin(self):
        origin = Origin()
        self.addCleanup(origin.close)
        return origin, origin.host

    def test_the_code_works_through_ctx_and_leaves_artifacts(self):
        origin, host = self.origin()
        grants = [*CODE, {"kind": "http.egress", "id": host}, {"kind": "external.search", "id": "find"}]
        self.serve_tools(policy={"resources": grants}, code={"search": "find"})
        code = f"""
            console.log("started");
            ctx.runtime.log("info", "searching");
            const found = await ctx.search.search(ctx.input.queries[0]);
            const init = {{method: "post", body: JSON.stringify(found)}};
            const echoed = await ctx.search.fetchJson("http://{host}/", init);
            await ctx.workspace.write("big.txt", "é".repeat(400000));
            await SANDBANK_WORKSPACE.append("big.txt", "!");
            const saved = await ctx.runtime.artifact("../../found.json", echoed, {{mediaType: "application/json"}});
            const tools = (await SANDBANK_TOOLS.list()).map((tool) => tool.name);
            return [echoed, (await ctx.workspace.read("big.txt")).length, saved.name, tools.includes("find")];"""
        request = {"code": code, "queries": ["eels"], "allowedHosts": [host], "resultArtifactName": "a/my result"}
        done = self.through(self.host({"name": "find"}), "search.code.run", request)
        self.assertEqual(done["result"], [{"query": "eels"}, 400001, "found.json", True])
        self.assertEqual(json.loads(done["body"]), {"ok": True, "result": done["result"]})
        self.assertEqual((done["status"], done["output"], len(origin.requests)), (200, "started\n", 1))
        root = f"/runs/{self.trail()[0]['metadata']['runId']}/artifacts/search-code"
        self.assertEqual([each["path"] for each in done["artifacts"]], [f"{root}/found.json", f"{root}/my-result"])
        self.assertEqual(json.loads(self.file(f"{root}/my-result")), done["result"])
        calls = ["op.search.query", "op.http.fetch", "op.workspace.write", "op.workspace.read", "dynamic_worker.log"]
        self.assertLessEqual({*calls, "dynamic_worker.artifact", "dynamic_worker.completed"}, set(self.actions()))

    def test_it_reaches_nothing_else(self):
        origin, host = self.origin()
        self.serve_tools(policy={"resources": [*CODE, {"kind": "http.egress", "id": "*"}]})
        attempts = {
            f'fetch("http://{host}/").catch(() => "no network")': "no network",
            f'ctx.search.fetchText("http://{host}/")': "forbidden",
            f'ctx.search.fetchText("http://{host}/", {{headers: {{Host: "other"}}}})': "forbidden",
            f'ctx.search.fetchText("http://localhost:{origin.server_address[1]}/")': "forbidden",
            f'ctx.search.fetchText("http://{host}/again")': "limit_reached",
            f'ctx.search.fetchText("http://user@{host}/")': "invalid_params",
            f'ctx.search.fetchText("file://{self.directory}/shoal.yaml")': "invalid_params",
            'ctx.search.search("eels")': "forbidden",
            'ctx.workspace.write("../../request.json", "")': "forbidden",
            'ctx.workspace.read(ctx.input.artifactRoot + "2/file")': "forbidden",
            'ctx.workspace.list("/")': "forbidden",
            'ctx.tools.use({tool: "workspace.write", input: {path: "/a", data: ""}})': "forbidden",
            'ctx.tools.use({tool: "search.code.run", input: {code: "return 1"}})': "forbidden",
            'Promise.resolve(Object.keys(process.env).filter((name) => name.includes("TOKEN")))': [],
        }
        code = TRY + "return [" + ", ".join(f"await attempt({each})" for each in attempts) + "]"
        done = self.code(code, allowedHosts=[host], limits={"subRequests": 2})
        self.assertEqual(dict(zip(attempts, done["result"], strict=True)), attempts)
        self.assertEqual(origin.requests, [])
        self.assertEqual(self.actions().count("op.refused"), 9)
        self.refused("forbidden", "search.code.run", {"code": "return 1", "artifactRoot": "/runs"})
        self.refused("invalid_params", "search.code.run", {"code": " "})

    def test_a_timeout_holds_by_default_and_stops_the_code(self):
        self.serve_tools(policy={"resources": CODE, "requireApproval": "gated"}, code={"timeout": "1s"})
        title = self.directory.name
        spinning = self.start_using(
            "search.code.run", {"code": f"process.title = '{title}'; for (;;);", "timeoutMs": 600000}
        )
        self.host({"name": "gated"})
        waiting = self.start_using("search.code.run", {"code": "await ctx.tools.use({tool: 'gated'})"})
        eventually(lambda: processes_named(title) or spinning.done())
        for using in (spinning, waiting):
            self.assertIn("stopped after 1.0s", str(self.refusal("timed_out", using.result)))
        self.assertEqual(processes_named(title), [])
        self.assertEqual(self.lead.call("question.inbox")["questions"], [])
        self.assertEqual(self.lead.call("broker.status")["sandboxes"], 0)

    def test_the_sandboxes_of_a_crashed_run_are_ended(self):
        self.serve_tools(policy=EVERYTHING)
        self.put("/slow.py", "import time\ntime.sleep(600)")
        code = "await ctx.tools.use({tool: 'sandbox.python', input: {path: 'slow.py'}})"
        self.start_using("search.code.run", {"code": code}, workspace="app")
        eventually(lambda: self.lead.call("broker.status")["sandboxes"] == 2)
        self.broker.crash()
        eventually(lambda: self.broker.call("broker.status")["sandboxes"] == 0)

    def test_a_node_from_outside_usr_is_mounted_and_its_processor_time_is_limited(self):
        self.write_program("node", f'ELSEWHERE=yes exec {Path(shutil.which("node")).resolve()} "$@"')
        if not Path(shutil.which("node")).resolve().is_relative_to("/usr"):
            self.skipTest("every other test here has such a Node.js")
        self.serve_tools(policy={"resources": CODE}, code={"node": str(self.directory / "node")})
        self.assertEqual(self.code("return process.env.ELSEWHERE")["result"], "yes")
        self.assertIn(
            "signal", self.refused("failed", "search.code.run", {"code": "for (;;);", "limits": {"cpuMs": 1}})
        )

    def test_within_a_run_a_server_may_end_change_its_tools_and_ask_to_be_called_again(self):
        server = {
            "command": [sys.executable, str(ROOT / "tests/wire/rude_mcp_server.py"), str(self.directory / "diary")]
        }
        self.serve_tools(policy={"resources": CODE}, mcpServers={"rude": server})
        code = """
            const use = (name, input) => attempt(ctx.tools.use({tool: `rude.${name}`, input}));
            const hasNew = async () => (await ctx.tools.list()).some((tool) => tool.name === "rude.new");
            return [await use("crash"), await hasNew(), (await use("hang", {later: false})).structuredContent,
                    await hasNew()];"""
        self.assertEqual(self.code(TRY + code)["result"], ["unavailable", False, "half", True])
        self.refused("unsupported", "rude.hang", {"later": True})

    def test_each_way_of_ending_is_told_and_nothing_is_done_afterwards(self):
        self.serve_tools(policy={"resources": CODE})
        endings = {"return (": "SyntaxError", "null.x": "TypeError", "process.exit(7)": "exit code 7"}
        failing = {self.start_using("search.code.run", {"code": code}): told for code, told in endings.items()}
        late = self.code("setImmediate(() => ctx.workspace.write('late', 'x'))")
        self.assertIsNone(late["result"])
        self.assertNotIn("op.workspace.write", self.actions())
        for using, told in failing.items():
            self.assertIn(told, str(self.refusal("failed", using.result)))
