"""Policy, approvals, the audit trail, runs' files, and hosts of tools."""

import json

from cluster_case import MASTER_KEY, await_roster, new_broker
from harness import eventually
from tool_case import EVERYTHING, ToolCase

CLOUDFLARE = [{"name": "cloudflare.resource.read"}, {"name": "cloudflare.resource.write"}]
FILE = {"path": "/notes.txt", "data": "a secret plan"}


def kv(**resource):
    return {"resource": {"kind": "cloudflare.kv", **resource}}


class Policy(ToolCase):
    def test_a_grant_admits_nothing_that_leaves_its_id_or_scope_out(self):
        grant = {"kind": "cloudflare.kv", "id": "cache", "scope": "/runs", "actions": ["read"]}
        self.serve_tools(policy={"resources": [grant]})
        host = self.host(*CLOUDFLARE)
        for scope in ("/runs", "runs/a", "/runs//a/./b"):
            self.assertEqual(
                self.through(host, "cloudflare.resource.read", kv(id="cache", scope=scope)), kv(id="cache", scope=scope)
            )
        outside = [kv(id="cache", scope=scope) for scope in ("/runs2", "/runs/../agents", "/agents/../runs", "/")]
        for request in (kv(), kv(id="cache"), kv(scope="/runs"), kv(id="other", scope="/runs"), *outside):
            self.assertIn("has no grant", self.refused("forbidden", "cloudflare.resource.read", request))
        self.refused("forbidden", "cloudflare.resource.write", kv(id="cache", scope="/runs"))
        self.refused("invalid_params", "cloudflare.resource.read", {"resource": {"kind": "runtime.python"}})
        self.refused("invalid_params", "cloudflare.resource.read", kv(id="cache", scope="/runs\0/x"))
        twice = '{"resource":{"kind":"cloudflare.kv","id":"other","id":"cache","scope":"/runs"}}'
        self.assertIn("id once", self.shoal("tool", "use", "cloudflare.resource.read", twice, code=2).stderr)
        self.assertEqual(host.call("tool.next", name="host")["jobs"], [])

    def test_each_agent_has_its_own_list_and_nothing_leaks_into_the_default(self):
        agents = {"ann": EVERYTHING, "reader-*": {"readablePaths": ["/"], "allowedTools": ["workspace.r*"]}}
        self.serve_tools(agents={**agents, "none": {**EVERYTHING, "allowedTools": None}})
        self.assertIn("search.code.run", self.names(agent="ann"))
        self.use("workspace_write", FILE)
        self.assertEqual(self.names(agent="reader-1"), ["workspace.read"])
        self.assertEqual(self.use("workspace.read", {"path": "notes.txt"}, agent="reader-1")["text"], FILE["data"])
        self.assertIn("allowedTools", self.refused("forbidden", "workspace.query", agent="reader-1"))
        for agent in ("bob", "none"):
            self.assertEqual(self.names(agent=agent), [])
            self.refused("forbidden", "workspace.read", {"path": "notes.txt"}, agent=agent)
        self.refused("unsupported", "nonsense")
        self.assertIn("data is missing", self.refused("invalid_params", "workspace.write", {"path": "a"}))

    def test_paths_bind_queries_too(self):
        self.serve_tools(policy={"readablePaths": ["/src"], "writablePaths": "src/out"})
        self.put("/src/a.txt", "needle" + "é" * 40000)
        self.put("/private/b.txt", "needle")
        rows = self.use("workspace.query", {"path": "/src", "text": "needle"}, workspace="app")["rows"]
        self.assertEqual([row["path"] for row in rows], ["/src/a.txt"])
        for query in ({"text": "needle"}, {"path": "/src/../private"}):
            self.refused("forbidden", "workspace.query", query, workspace="app")
        first = self.use("workspace.read", {"path": "/src/a.txt", "offset": 1}, workspace="app")
        rest = self.use("workspace.read", {"path": "/src/a.txt", "offset": first["nextOffset"]}, workspace="app")
        self.assertEqual(first["text"] + rest["text"], "eedle" + "é" * 40000)
        self.refused("forbidden", "workspace.append", {"path": "/src/a.txt", "data": "x"}, workspace="app")
        self.use("workspace.append", {"path": "/src/out/log", "data": "x"}, workspace="app")
        self.assertEqual(self.file("/src/out/log", "app"), "x")

    def test_no_grant_reaches_the_trail_the_runs_or_the_memory_of_another(self):
        self.serve_tools(policy=EVERYTHING)
        for agent in ("ann", "bob"):
            self.put(f"/agents/{agent}/memory/memories.jsonl", agent, "harness")
        self.assertEqual(self.use("workspace.read", {"path": "/agents/ann/memory/memories.jsonl"})["text"], "ann")
        self.refused("forbidden", "workspace.read", {"path": "/agents/bob/memory/memories.jsonl"})
        self.refused("forbidden", "workspace.query", {"text": "bob"})
        run = self.trail()[0]["metadata"]["runId"]
        for path in (
            f"/agents/ann/runs/{run}/audit.jsonl",
            "x/../agents/bob/memory/m",
            "/runs/index.jsonl",
            "/.sandbank/a",
        ):
            self.refused("forbidden", "workspace.write", {"path": path, "data": ""})
        self.refusal("forbidden", self.lead.call, "topic.publish", sessionId="@audit", topic="audit")

    def test_an_agent_with_a_token_gets_only_listed_tools_and_only_as_itself(self):
        self.serve_tools(policy=EVERYTHING, agents={"ann": {"allowedTools": ["workspace.write"]}})
        tokens = self.broker.team("ann", "bob").tokens
        ann, bob = (self.broker.join(name, token=tokens[name]) for name in ("ann", "bob"))
        ann.call("tool.use", tool="workspace.write", input=FILE)
        self.refusal("forbidden", bob.call, "tool.use", tool="workspace.write", input=FILE)
        self.refusal("forbidden", bob.call, "tool.use", tool="workspace.write", input=FILE, agent="ann")
        self.refusal("forbidden", ann.call, "tool.use", tool="workspace.write", input=FILE, workspace="app")
        self.refusal("forbidden", ann.call, "audit.read")
        self.refusal("forbidden", ann.call, "tool.attach", name="mine", tools=[{"name": "t"}])
        self.refusal("forbidden", self.broker.join(token=self.lead.auth["token"]).call, "tool.list")

    def test_a_sub_agent_gains_nothing_by_the_name_that_it_is_given(self):
        self.serve_tools(agents={"admin": EVERYTHING, "boss": {"allowedTools": "*", "readablePaths": "/"}})
        command = ["sh", "-c", "shoal-agent spawn admin -- true"]
        self.lead.call("session.spawn", name="boss", command=command, grants=["spawn"])
        self.lead.call("session.wait", names=["boss"])
        self.assertEqual(
            self.names(agent="admin", sessionId="s"),
            ["workspace.read", "workspace.write", "workspace.append", "workspace.query"],
        )
        self.refused("forbidden", "workspace.write", FILE, agent="admin")
        self.use("workspace.write", FILE, agent="admin", sessionId=None)

    def test_a_slip_in_the_configuration_stops_the_broker_and_names_the_place(self):
        slips = {
            "policy: {resources: [{kind: a}, {kind: b, ids: c}]}": "resources: entry 2: unknown key 'ids'",
            "policy: {resources: [{kind: a, id: }]}": "id: it has no value",
            "agents: {ann: {writablePaths: [/src/*]}}": "ann: writablePaths: entry 1: a path covers",
            "policy: {allowedTools: [a], allowed_tools: [b]}": "allowedTools is given twice",
            "mcpServers: {a: {}}": "either a command or a url",
            "code: {provider: process}": "would give the code the network",
            "python: {providers: [{provider: local, prio: 1}]}": "shoal.yaml:3: unknown key 'prio'",
        }
        for slip, complaint in slips.items():
            config = self.write("shoal.yaml", f"harness:\n  tools:\n    {slip}\n")
            self.assertIn(complaint, self.shoal("serve", "--listen", "127.0.0.1:0", "--config", config, code=2).stderr)


class Approvals(ToolCase):
    def test_a_tool_without_requirements_waits_for_the_person(self):
        self.serve_tools(policy={"requireApproval": [{"tool": "Deploy_*"}]})
        host = self.host({"name": "deploy.site"})
        using = self.start_using("deploy.site", {"to": "production"}, reason="it is ready")
        question = self.approval()
        self.assertEqual(question["type"], "approval")
        self.assertGreater(question["payload"].pop("expiresAt"), question["timestamp"])
        asked = {"tool": "deploy.site", "input": {"to": "production"}, "reason": "it is ready", "agent": "ann"}
        self.assertEqual(question["payload"], {"question": "May ann use deploy.site?", **asked})
        self.assertIn("May ann use deploy.site?", self.shoal("inbox").stdout)
        self.assertEqual(host.call("tool.next", name="host")["jobs"], [])
        self.shoal("reply", question["id"], " Yes!")
        host.call("tool.reply", id=self.next_call(host)["id"], result="deployed")
        self.assertEqual(using.result(), "deployed")
        self.assertEqual(
            self.actions()[2:],
            ["approval.requested", "approval.approved", "op.started", "op.tool.use", "run.completed"],
        )
        for answer in ("deny", "yes, but not on a Friday", None, False):
            using = self.start_using("deploy.site")
            self.lead.call("question.reply", id=self.approval()["id"], payload=answer)
            self.assertIn("was denied", str(self.refusal("forbidden", using.result)))
        self.assertIn("no session", self.refused("forbidden", "deploy.site", sessionId=None))

    def test_a_rule_catches_a_use_that_leaves_its_id_open_and_times_out(self):
        rules = [
            {"kind": "cloudflare.kv", "id": "live"},
            {"kind": "sandbox.provider", "id": "local"},
            {"scope": "/etc/keys", "kind": "workspace.path"},
        ]
        self.serve_tools(policy={**EVERYTHING, "requireApproval": rules, "approvalTimeout": "20ms"})
        self.through(self.host(*CLOUDFLARE), "cloudflare.resource.read", kv(id="test"))
        self.use("workspace.query", {"path": "/etc/other"})
        self.assertIn("nobody approved", self.refused("timed_out", "cloudflare.resource.read", kv()))
        self.refused("timed_out", "sandbox.python", {"path": "a.py"})
        self.refused("timed_out", "workspace.query", {"path": "/etc"})
        self.assertEqual(self.actions().count("approval.rejected"), 3)
        self.assertEqual(self.lead.call("question.inbox")["questions"], [])

    def test_no_agent_can_answer_an_approval(self):
        self.serve_tools(policy={**EVERYTHING, "allowedTools": "*", "requireApproval": ["tool.use"]})
        token = self.broker.team("ann").tokens["ann"]
        request = {"tool": "workspace.write", "input": FILE}
        using = self.background.submit(self.broker.call, "tool.use", request, name="ann", token=token, protocol=2)
        question = self.approval()
        self.assertEqual(question["from"], "ann")
        ann = self.broker.join("ann", token=token)
        self.refusal("forbidden", ann.call, "question.reply", id=question["id"], payload="approve")
        impostor = self.broker.join("human", token=self.broker.team("human").tokens["human"])
        impostor.call("question.reply", id=question["id"], payload="approve")
        self.assertIn("not the person", str(self.refusal("forbidden", using.result)))
        self.refusal("not_found", self.file, FILE["path"])

    def test_nothing_runs_once_the_session_has_closed(self):
        self.serve_tools(policy={**EVERYTHING, "requireApproval": "workspace.write"})
        using = self.start_using("workspace.write", FILE)
        self.approval()
        self.lead.call("session.close")
        self.refusal("recipient_ended", using.result)
        self.assertEqual(self.actions()[-3:], ["approval.rejected", "op.refused", "run.failed"])


class Runs(ToolCase):
    def index(self):
        return [json.loads(line) for line in self.file("/runs/index.jsonl").splitlines()]

    def test_every_public_run_gets_a_closing_line(self):
        self.serve_tools(policy=EVERYTHING)
        output = self.use("workspace.write", FILE, public=True)
        self.refused("unsupported", "nonsense", public=True)
        started, completed, _, failed = self.index()
        self.assertEqual((started["agentId"], completed["status"], failed["status"]), ("ann", "completed", "failed"))
        answer = self.file(f"/runs/{started['id']}/assistant.md")
        self.assertEqual((json.loads(answer), len(answer)), (output, completed["outputBytes"]))
        self.assertEqual(json.loads(self.file(f"/runs/{failed['id']}/request.json"))["input"]["tool"], "nonsense")

    def test_a_run_keeps_its_state_a_checkpoint_and_a_trail_without_the_data(self):
        self.serve_tools("--max-events", 20, policy=EVERYTHING)
        self.put(FILE["path"], "before")
        run = self.shoal_json("tool use", "workspace.write", json.dumps(FILE), "--agent", "../a", "--workspace", "app")[
            "runId"
        ]
        self.assertRegex(run, r"^run_[0-9a-z]+_[0-9a-z]{6}$")
        directory = f"/agents/.._a/runs/{run}"
        state = json.loads(self.file(f"{directory}/state.json"))
        self.assertEqual((state["status"], state["agentId"], state["runId"]), ("completed", "../a", run))
        self.assertEqual(json.loads(self.file(f"{directory}/input.json"))["input"]["input"], FILE)
        self.assertIn("notes.txt", json.loads(self.file(f"{directory}/result.json"))["text"])
        self.lead.call("workspace.rollback", workspace="app", ref=state["checkpoint"])
        self.assertEqual(self.file(FILE["path"], "app"), "before")
        actions = ["run.started", "run.checkpoint", "op.started", "op.tool.use", "run.completed"]
        self.assertEqual(self.actions(runId=run), actions)
        self.assertNotIn("secret", json.dumps(self.trail()))
        self.assertEqual(
            [line.split()[3] for line in self.shoal("audit", "--agent", "../a").stdout.splitlines()], actions
        )
        while self.trail(runId=run):
            self.refused("unsupported", "flood")
        self.assertIn("audit.jsonl", self.shoal("audit").stderr)
        self.assertEqual(
            [json.loads(line)["action"] for line in self.file(f"{directory}/audit.jsonl").splitlines()], actions[:-1]
        )

    def test_runs_at_once_all_keep_their_files_though_some_cannot(self):
        self.serve_tools(policy=EVERYTHING)
        self.put("/agents/blocked", "a file, where its directory would be", "harness")
        agents = ["blocked" if number % 5 == 2 else f"a{number}" for number in range(15)]
        runs = [self.start_using("workspace.write", FILE, agent=agent, public=True) for agent in agents]
        self.assertEqual([bool(run.exception()) for run in runs], [agent == "blocked" for agent in agents])
        self.assertEqual(sorted(line["status"] for line in self.index()), ["completed"] * 12 + ["started"] * 12)

    def test_refusals_and_failures_are_in_the_trail(self):
        self.serve_tools(policy={"readablePaths": "/src"})
        self.assertEqual(self.trail(), [])
        self.refused("forbidden", "workspace.write", FILE)
        self.refused("not_found", "workspace.read", {"path": "/src/none"})
        refusal, failure = (
            entry["metadata"] for entry in self.trail() if entry["action"] in ("op.refused", "op.failed")
        )
        self.assertEqual(
            refusal["resources"],
            [{"kind": "workspace.path", "id": "harness", "scope": "/notes.txt", "action": "write"}],
        )
        self.assertEqual((failure["tool"], failure["reason"]), ("workspace.read", "not_found"))
        state = json.loads(self.file(f"/agents/ann/runs/{refusal['runId']}/state.json"))
        self.assertEqual((state["status"], state["error"]), ("failed", refusal["reason"]))

    def test_a_crashed_run_fails_and_its_approval_is_withdrawn(self):
        self.serve_tools(policy={**EVERYTHING, "requireApproval": [{}]})
        self.start_using("workspace.write", FILE, public=True)
        question = self.approval()
        run = self.trail()[0]["metadata"]["runId"]
        eventually(lambda: self.lead.call("context.get", sessionId="@runs", key=run)["value"]["undo"])
        path = f"/agents/ann/runs/{run}/state.json"
        before = json.loads(self.file(path))
        self.assertEqual(before["status"], "running")
        self.broker.crash()
        self.lead = self.broker.join(push=False)
        eventually(lambda: not self.lead.call("context.get", sessionId="@runs", key=run)["value"])
        after = json.loads(self.file(path))
        self.assertEqual(after, {**before, "status": "failed", "failedAt": after["failedAt"], "error": after["error"]})
        self.assertEqual(self.actions()[-1], "run.failed")
        self.assertEqual([line["status"] for line in self.index()], ["started", "failed"])
        self.refusal("already_answered", self.lead.call, "question.reply", id=question["id"], payload="approve")


class Hosts(ToolCase):
    def test_a_hosts_tool_passes_the_same_policy(self):
        self.serve_tools(policy={"resources": [{"kind": "mail", "id": "*@example.org"}]})
        schema = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
        tool = {"name": "mail.send", "description": "Send mail.", "inputSchema": schema}
        host = self.host({**tool, "requires": [{"kind": "mail", "id": "$input.to", "action": "send"}]})
        self.assertEqual(self.shoal_json("tool ls"), [tool])
        self.through(host, "mail.send", {"to": "bob@example.org"})
        self.refused("forbidden", "mail.send", {"to": "bob@example.com"})
        self.refused("invalid_params", "mail.send", {"to": ["bob@example.org"]})
        using = self.start_using("mail.send", {"to": "eve@example.org"})
        job = self.next_call(host)
        self.assertEqual((job["method"], job["params"]["agent"]), ("mail.send", "ann"))
        host.call("tool.reply", id=job["id"], error={"reason": "not_found", "message": "no such mailbox"})
        self.assertIn("no such mailbox", str(self.refusal("not_found", using.result)))

    def test_no_call_hangs_on_a_host_and_no_name_is_taken_twice(self):
        self.serve_tools()
        host = self.host({"name": "slow", "timeout": "20ms"}, {"name": "doomed"})
        self.refusal("name_in_use", self.host, {"name": "slow"}, name="other")
        self.refusal("already_exists", self.host, {"name": "sandbox.python"}, name="other")
        self.refusal("unsupported", self.broker.call, "tool.attach", {"name": "other", "tools": [{"name": "t"}]})
        self.refusal("unavailable", self.lead.call, "tool.next", name="host")
        self.refused("timed_out", "slow")
        using = self.start_using("doomed")
        self.assertEqual(self.next_call(host)["method"], "doomed")
        host.close()
        self.refusal("unavailable", using.result)
        self.assertEqual(self.names(), [])


class SeveralBrokers(ToolCase):
    def test_a_broker_that_starts_leaves_the_runs_of_another_alone(self):
        redis = self.operator_redis()
        self.serve_tools("--redis", redis.url, environment=MASTER_KEY, policy={**EVERYTHING, "requireApproval": "*"})
        using = self.start_using("workspace.write", FILE)
        question = self.approval()
        other = new_broker(self.directory, "other", redis.url)
        self.addCleanup(other.dispose)
        await_roster(self.broker, other.start())
        self.assertEqual(other.call("audit.read", protocol=2)["entries"][-1]["action"], "approval.requested")
        other.call("question.reply", {"id": question["id"], "payload": "approve"})
        self.assertEqual(using.result()["path"], FILE["path"])
        self.assertNotIn("run.failed", self.actions())
