"""Tenants: their keys, what keeps them apart, their quotas and their grants."""

import io
import json
import socket
import tarfile
import urllib.parse

from clients import Refused, Socket, connect, http_request, read_to_end, request
from cluster_case import ClusterCase, await_roster, patiently
from harness import KEY, eventually
from tenant_case import TRANSFER, Tenant, TenantCase, add_tenant, archive_of, operator_of, upload


def is_refused(reason, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except Refused as refused:
        return refused.reason == reason
    return False


def open_events(who):
    stream = connect(who.broker.address)
    stream.sendall(f"GET /events?sessionId=s HTTP/1.1\r\nAuthorization: Bearer {who.key}\r\n\r\n".encode())
    assert b" 200 " in stream.recv(4096)
    return stream


class Keys(TenantCase):
    def test_a_key_is_shown_once_stored_hashed_and_outlives_a_crash(self):
        self.serve()
        key = self.shoal("key", "add", "acme", "--label", "night shift", "--grant", "ports").stdout.strip()
        own = {**self.environment, "SHOAL_API_KEY": key}
        self.shoal("session", "new", "theirs", env=own)
        self.broker.crash()
        self.assertIn("theirs", self.shoal("session", "ls", env=own).stdout)
        self.assertEqual(self.shoal_json("session ls"), [])
        self.assertRegex(self.shoal("status", env=own).stdout, r"tenant +acme")
        self.assertNotIn(str(self.directory), self.shoal("status", "--json", env=own).stdout)
        (listed,) = self.shoal_json("key ls")
        self.assertEqual(sorted(listed), ["createdAt", "id", "label", "tenant"])
        self.assertRegex(self.shoal("key", "ls").stdout, f"{listed['id']} +acme .* night shift")
        stored = b"".join(path.read_bytes() for path in self.directory.rglob("*") if path.is_file())
        self.assertIn(b"night shift", stored)
        self.assertNotIn(key.split(".")[0].encode(), stored)

        self.shoal("tenant", "set", "acme", "--max-bytes", "2M")
        self.assertRegex(self.shoal("tenant", "ls").stdout, r"acme +1000 +100 +2000 +2097152 +ports")
        self.assertEqual(self.shoal_json("tenant set", "acme", "--grant", "none")["grants"], [])
        self.assertIn("operator", self.shoal("key", "add", "more", env=own, code=1).stderr)
        self.shoal("key", "revoke", listed["id"])
        self.shoal("session", "ls", env=own, code=1)

    def test_bad_names_and_terms_make_nothing(self):
        call = operator_of(self.serve()).call
        for name in ["", "default", "Acme", "a/b", "..", "a:b", "-a", "a" * 32, "a\0b"]:
            self.refusal("invalid_params", call, "key.add", tenant=name)
        for terms in [{"grants": ["root"]}, {"grants": "ports"}, {"maxSessions": -1}, {"maxSesions": 1}]:
            self.refusal("invalid_params", call, "key.add", tenant="acme", **terms)
        self.refusal("not_found", call, "tenant.set", tenant="acme")
        self.refusal("not_found", call, "key.revoke", id="123")
        self.assertEqual(call("key.list"), {"tenants": [], "keys": []})

    def test_a_revocation_ends_that_keys_connections_and_the_last_ends_the_tokens(self):
        operator, first, other = self.three()
        second = add_tenant(self.broker, "acme")
        lead, kept, bystander = first.team("a"), second.team(), other.team()
        agent = self.broker.join("a", token=lead.tokens["a"])
        waiting, stream = lead.start("events.read", after=1, types="none", wait=30000), open_events(first)
        lead.pending()
        operator.call("key.revoke", id=first.id)
        self.assertIn("revoked", self.refusal("unavailable", lead.finish, waiting).message)
        self.assertEqual(lead.close_code(), 1008)
        read_to_end(stream)
        self.refusal("unauthorized", first.call, "session.list")
        kept.pending(), agent.pending()
        operator.call("key.revoke", id=second.id)
        self.assertEqual((kept.close_code(), agent.close_code()), (1008, 1008))
        self.refusal(-32600, self.broker.join, token=lead.auth["token"])
        bystander.pending()
        self.assertEqual(len(add_tenant(self.broker, "acme").call("session.list")["sessions"]), 1)


class Isolation(TenantCase):
    def test_sessions_of_one_name_and_their_tokens_stay_apart(self):
        everyone = self.three("--event-stream", "--open-sessions")
        leads = [who.team("a") for who in everyone]
        for number, (who, lead) in enumerate(zip(everyone, leads, strict=True)):
            lead.send("a", number)
            who.call("session.create", sessionId=f"only-{number}")
        self.broker.crash()
        for number, (who, lead) in enumerate(zip(everyone, leads, strict=True)):
            self.assertEqual(self.broker.join("a", token=lead.tokens["a"]).notification()["payload"], number)
            first = who.call("session.list", limit=1)
            listed = first["sessions"] + who.call("session.list", after=first["next"])["sessions"]
            self.assertEqual(sorted(session["sessionId"] for session in listed), [f"only-{number}", "s"])
            for foreign in [f"only-{(number + 1) % 3}", "@acme:s", "acme:{s}", "s}"]:
                self.refusal("not_found", who.call, "context.keys", sessionId=foreign)
        self.refusal("not_found", everyone[1].call, "context.keys", sessionId="@keys")
        for token in [everyone[1].key, leads[1].auth["token"], leads[1].tokens["a"]]:
            for ending in ["", ".acme-2", ".default", ".nobody"]:
                self.refusal(-32600, self.broker.join, token=token.removesuffix(".acme") + ending)
        self.refusal(-32600, self.broker.join, session="new", token="shoal_session_chosen.acme")
        names = ["default", "acme", "acme-2"]
        eventually(lambda: self.broker.redis("exists", *[f"shoal:{name}:{{s}}:events" for name in names]) == "3")

    def test_workspaces_skills_transfers_volumes_and_snapshots_of_one_name_stay_apart(self):
        everyone = self.three()
        for number, who in enumerate(everyone):
            skill = archive_of("SKILL.md", f"---\nname: craft\ndescription: d\n---\nskill {number}\n")
            self.assertEqual((who.call("skill.list")["skills"], who.call("volume.list")["volumes"]), ([], []))
            self.assertEqual(who.call("snapshot.list")["snapshots"], [])
            self.refusal("not_found", who.call, "workspace.read", workspace="app", path="f")
            self.refusal("not_found", who.call, "transfer.read", transferId=TRANSFER, offset=0)
            who.call("skill.add", transferId=upload(who, skill))
            who.call("workspace.import", workspace="app", transferId=upload(who, archive_of("f", f"file {number}\n")))
            who.call("volume.create", id="data")
            who.call("sandbox.create", name="box", volumes=[{"id": "data", "mountPath": "/data"}])
            who.call("sandbox.exec", name="box", command=f"echo volume {number} >/data/v; echo {number} >kept")
            who.call("sandbox.snapshot", name="box", snapshotId="first")
            upload(who, b"left behind")
        self.assertEqual(everyone[0].call("sandbox.gc")["removed"], [])
        for number, who in enumerate(everyone):
            self.assertEqual([box["name"] for box in who.call("sandbox.list")["sandboxes"]], ["box"])
            self.assertEqual(who.call("volume.list")["volumes"][0]["attachedTo"], ["box"])
            self.assertEqual(who.exec("box", "cat /data/v"), f"volume {number}\n")
            self.assertEqual(who.run("cat kept", snapshot="first"), f"{number}\n")
            lead = who.team()
            script = "cat f /workspace/skills/craft/SKILL.md >out"
            script += "; shoal-agent context set who $SHOAL_AGENT"
            lead.call(
                "session.spawn",
                name=f"w{number}",
                command=["sh", "-c", script],
                workspace={"name": "app"},
                skills=["craft"],
            )
            self.assertEqual(lead.call("session.wait")["completions"][0]["status"], "success")
            self.assertEqual(lead.call("context.get", key="who")["value"], f"w{number}")
            self.assertRegex(
                who.http("GET", "/files?workspace=app&path=out")[1].decode(), f"(?s)file {number}.*skill {number}"
            )

    def test_a_published_agents_url_and_token_name_its_tenant(self):
        everyone = self.three()
        published = [
            who.team("a").call("a2a.publish", name="a", card={"description": who.key[-6:]}) for who in everyone
        ]
        for who, own in zip(everyone, published, strict=True):
            path = urllib.parse.urlsplit(own["url"]).path
            card = http_request(self.broker.address, "GET", f"{path}.well-known/agent-card.json")[1]
            self.assertEqual(json.loads(card)["description"], who.key[-6:])
            for other, theirs in zip(everyone, published, strict=True):
                for token in [other.key, theirs["token"]]:
                    status = Tenant(self.broker, token).http("GET", f"{path}tasks")[0]
                    self.assertEqual(status, 200 if other is who else 401)

    def test_a_container_is_its_tenants_and_has_the_brokers_model_key_only_if_granted(self):
        operator, acme, other = self.three(
            environment={"ANTHROPIC_API_KEY": "the-operators-model-key", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
        )
        operator.call("tenant.set", tenant="acme-2", grants=["model"])
        for who, has_key in [(acme, False), (other, True)]:
            made = json.loads(who.http("POST", "/api/containers", {"task": "t"})[1])
            self.assertEqual(operator.http("GET", f"/api/containers/{made['id']}")[0], 404)
            (box,) = who.call("sandbox.list", state="running")["sandboxes"]
            self.assertEqual("ANTHROPIC_" in who.exec(box["name"], "env"), has_key)
        self.assertEqual(acme.http("POST", "/api/setup/config", {"api_key": "taken-over"})[0], 403)


class Terms(TenantCase):
    def test_with_no_grant_a_project_comes_as_tar_is_worked_on_and_leaves_as_tar(self):
        own = {**self.serve().environment, "SHOAL_URL": self.broker.url, "SHOAL_DATA_DIR": str(self.directory / "none")}
        own["SHOAL_API_KEY"] = add_tenant(self.broker, "acme").key
        self.shoal("ws", "import", "app", "-", input=archive_of("f", "one\n"), text=False, env=own)
        self.assertEqual(self.shoal("run", "--workspace", "app", "--", "sh", "-c", "tee g <f", env=own).stdout, "one\n")
        exported = self.shoal("ws", "export", "app", "-", text=False, env=own).stdout
        with tarfile.open(fileobj=io.BytesIO(exported)) as archive:
            self.assertEqual(archive.extractfile("g").read(), b"one\n")
        self.assertIn("grant host-files", self.shoal("run", "--workspace", ".", "--", "true", env=own, code=1).stderr)
        self.assertIn("1000", self.shoal("status", "--json", env=own).stdout)

    def test_every_way_to_the_host_takes_its_grant(self):
        operator, acme, _ = self.three()
        lead, path, url = acme.team(), str(self.write("project/f", "the operator's").parent), "http://127.0.0.1:9/"
        acme.call("sandbox.create", name="box")
        acme.call("workspace.create", workspace="app")
        ways = [
            ("host-files", "sandbox.create", {"mounts": [{"host": path, "guest": "/m"}]}),
            ("host-files", "sandbox.create", {"image": path}),
            ("host-files", "workspace.import", {"workspace": "app", "directory": path}),
            ("host-files", "workspace.export", {"workspace": "app", "directory": f"{path}/out"}),
            ("host-files", "workspace.export", {"workspace": "app", "gitBranch": "b", "repository": path}),
            ("host-files", "workspace.save", {"workspace": "app", "branch": "b", "upper": path}),
            ("host-files", "skill.add", {"url": path}),
            (
                "host-files",
                "container.create",
                {"sessionId": "@sandboxes", "task": "t", "skill_repos": [f"file://{path}"]},
            ),
            ("host-network", "sandbox.create", {"network": "host"}),
            ("host-network", "sandbox.create", {"allowHosts": ["127.0.0.1:9"]}),
            (
                "host-network",
                "sandbox.create",
                {"secrets": [{"name": "A_API_KEY", "value": "12345678", "upstream": url}]},
            ),
            ("host-network", "webhook.add", {"url": url, "types": "none"}),
            ("host-network", "a2a.add", {"name": "remote", "url": url}),
            ("ports", "sandbox.create", {"ports": [[0, 80]]}),
            ("ports", "sandbox.exposePort", {"name": "box", "port": 80}),
            ("process", "sandbox.create", {"provider": "process"}),
            ("process", "session.spawn", {"name": "w", "command": ["true"], "provider": "process"}),
            ("docker", "sandbox.create", {"provider": "docker", "image": "any"}),
            ("docker", "volume.create", {"id": "v", "provider": "docker"}),
            ("hosted", "sandbox.create", {"provider": "e2b"}),
            ("hosted", "volume.create", {"id": "v", "provider": "e2b"}),
        ]
        for grant, method, params in ways:
            with self.subTest(method=method, params=params):
                self.assertIn(f"grant {grant},", self.refusal("forbidden", lead.call, method, **params).message)
        self.refusal("forbidden", acme.call, "workspace.import", workspace="app", service="db")
        operator.call("tenant.set", tenant="acme", grants=["host-files"])
        self.assertEqual(acme.run("cat /m/f", **ways[0][2]), "the operator's")
        self.refusal("forbidden", acme.call, "sandbox.create", network="host")

    def test_an_agents_program_and_settings_are_not_looked_for_where_a_tenant_says(self):
        self.write_program("bin/own", "exit 0")
        configuration = self.write("shoal.yaml", "adapters:\n  own:\n    protocol: oneshot\n    command: [own]\n")
        operator, acme, _ = self.three("--config", configuration)
        spawn = {"name": "a", "agent": "own", "callerEnv": {"PATH": str(self.directory / "bin")}}
        self.assertIn(
            "own is missing", self.refusal("spawn_failed", acme.team().call, "session.spawn", **spawn).message
        )
        operator.team().call("session.spawn", **spawn)

    def test_each_quota_refuses_by_name_and_spares_other_tenants(self):
        operator, acme, other = self.three()
        operator.call("tenant.set", tenant="acme", maxSessions=1, maxSandboxes=1, maxConnections=3, maxBytes=500000)
        lead = acme.team("a")
        acme.call("workspace.write", workspace="app", path="f", text="kept")

        def check(quota, function, *arguments, **keywords):
            self.assertIn(quota, self.refusal("limit_reached", function, *arguments, **keywords).message)

        check("maxSessions", acme.call, "session.create")
        check("maxSandboxes", lead.call, "session.spawn", name="w", command=["true"], count=2)
        lead.call("session.spawn", name="w", command=["sleep", "60"])
        check("maxSandboxes", lead.call, "sandbox.create", sessionId="@sandboxes")
        eventually(lambda: lead.call("broker.status")["connections"] == 2, "the sandbox to connect")
        second = acme.team()
        check("maxConnections", acme.call, "session.list")
        second.close()
        lead.call("context.set", key="large", value="x" * 500000)
        eventually(lambda: is_refused("limit_reached", lead.send, "a"))
        check("maxBytes", lead.send, "a")
        check("maxBytes", lead.call, "workspace.create", workspace="more")
        check("maxBytes", lead.call, "workspace.checkpoint", workspace="app")
        lead.call("workspace.remove", workspace="app", path="f")
        other.team("a").send("a")
        lead.call("context.delete", key="large")
        operator.call("tenant.set", tenant="acme", maxBytes=1 << 20)
        lead.send("a")
        lead.call("session.close")
        acme.call("session.create")


class Logins(TenantCase):
    def test_guesses_bar_their_source_and_nobody_else(self):
        operator, acme, _ = self.three("--max-login-failures", 3)
        lead = operator.team("a")
        for _ in range(5):
            self.refusal("unauthorized", Tenant(self.broker, "one stale key").call, "session.list")
        self.refusal(-32600, self.broker.join, token="second")
        operator.call("session.list")
        self.assertEqual(Tenant(self.broker, "third").http("GET", "/metrics")[0], 401)

        self.assertIn("try again in", self.refusal("rate_limited", operator.call, "session.list").message)
        self.refusal("rate_limited", self.broker.join)
        for path in ["/metrics", "/api/stats", "/events?sessionId=s", "/files?workspace=w&path=p", "/a2a/s/a/tasks"]:
            self.assertEqual(operator.http("GET", path)[0], 429, path)
        lead.pending(), acme.call("session.list"), self.broker.join("a", token=lead.tokens["a"])
        local = Socket(str(self.broker.data / "run/broker.sock"))
        self.addCleanup(local.close)
        local.call("session.auth", token=KEY, protocol=2)
        elsewhere = socket.create_connection(self.broker.address, source_address=("127.0.0.2", 0))
        elsewhere.sendall(f"GET /api/stats HTTP/1.1\r\nAuthorization: Bearer {KEY}\r\n\r\n".encode())
        self.assertIn(b" 200 ", read_to_end(elsewhere))


class AmongBrokers(ClusterCase):
    def test_calls_keep_their_tenant_and_a_revocation_reaches_every_broker(self):
        one, two = self.cluster(2, "--max-login-failures", 3)
        acme = patiently(add_tenant, one, "acme")
        afar = acme.at(two)
        eventually(lambda: not is_refused("unauthorized", afar.call, "session.list"))
        for number, who in enumerate([operator_of(one), acme]):
            who.team().call("context.set", key="k", value=number)
            who.call("session.create", sessionId=f"only-{number}")
            who.call("workspace.import", workspace="app", transferId=upload(who, archive_of(f"f{number}", "")))
        relayed, sessionless, stream = afar.team(), two.join(session=None, token=acme.key), open_events(afar)
        self.assertEqual(relayed.call("context.get", key="k")["value"], 1)
        self.assertEqual(afar.call("context.get", sessionId="s", key="k")["value"], 1)
        self.assertEqual(two.call("context.get", {"key": "k"}, token=relayed.auth["token"])["value"], 1)
        self.assertEqual([session["sessionId"] for session in afar.call("session.list")["sessions"]], ["only-1", "s"])
        self.refusal(
            "forbidden", afar.call, "session.spawn", sessionId="s", name="w", command=["true"], provider="process"
        )
        afar.call("session.spawn", sessionId="s", name="w", command=["shoal-agent", "context", "set", "k", "2"])
        self.assertEqual(relayed.call("session.wait")["completions"][0]["status"], "success")

        spare = add_tenant(two, "acme")
        operator_of(two).call("key.revoke", id=acme.id)
        self.assertEqual((relayed.close_code(), sessionless.close_code()), (1008, 1008))
        read_to_end(stream)
        one.stop()
        self.assertEqual(patiently(spare.call, "context.get", sessionId="s", key="k")["value"], 2)
        self.assertEqual(patiently(operator_of(two).call, "context.get", sessionId="s", key="k")["value"], 0)

    def test_a_guess_about_another_brokers_session_is_counted_where_it_arrives(self):
        one, two = self.cluster(2, "--max-login-failures", 3)
        one.team()
        self.refusal(-32600, two.join, token="first")
        self.refusal(-32600, two.call, "context.keys", token="second")
        self.assertEqual(Tenant(two, "third").http("GET", "/events?sessionId=s")[0], 403)
        self.refusal("rate_limited", two.join)
        tries = [request("session.auth", {"sessionId": "s", "token": token}) for token in ("shoal_agent_0", KEY)]
        self.assertEqual(["error" in reply for reply in two.socket().exchange(tries)], [True, True])
        one.join()

    def test_nobody_but_an_actor_answers_a_job_that_is_with_another_broker(self):
        home, heir = self.cluster(2, "--lease", "10m")
        home.team().call("session.spawn", name="w", command=["sh", "-c", "shoal-agent recv --wait 60000; echo own"])
        home.stop()
        await_roster(home.start(), heir)
        acme, lead = patiently(add_tenant, heir, "acme", grants=["harness"]), patiently(heir.join, push=False)
        eventually(lambda: not is_refused("unauthorized", acme.call, "session.list"))
        reading = lead.start("sandbox.logs", name="w", wait=60000)
        lead.call("context.keys")
        forged = [request("tool.reply", {"id": id, "result": {"pieces": []}}, id) for id in range(1, 100)]
        status, replies = heir.post(forged, session=None, token=acme.key, protocol=2)
        self.assertEqual((status, {"result" in reply for reply in replies}), (200, {True}))
        lead.send("w")
        self.assertNotEqual(lead.finish(reading)["pieces"], [])
