"""Brokers that share a Redis: any of them serves any session, and one at a time owns it."""

import base64
import http.client
import json
import shutil
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

from clients import PATIENCE, Closed, Refused, connect, frame, http_request, payloads, request
from cluster_case import ClusterCase, await_roster, new_broker, patiently, status_of
from harness import AGENT, KEY, ROOT, eventually
from mcp_messages import text_of, tool_request

SHORT_LEASE = "--lease", "1500ms"


class Sharing(ClusterCase):
    def test_every_door_of_one_broker_leads_to_the_sessions_of_another(self):
        nng = f"ipc://{self.directory}/door"
        (owner,) = self.cluster(1)
        other = self.add_broker("other", self.redis.url, "--nng", nng)
        lead = owner.team("old", "new", "polling", push=False)
        old, new = other.join("old", protocol=1), other.join("new", token=lead.tokens["new"])
        stream = http.client.HTTPConnection(*other.address, timeout=PATIENCE)
        self.addCleanup(stream.close)
        stream.request("GET", "/events?sessionId=s&types=context.%3E&after=0", headers={"X-Auth-Token": KEY})
        events = stream.getresponse()

        lead.call("message.broadcast", type="t", payload="x" * 200000)
        self.assertEqual([len(socket.notification()["payload"]) for socket in (old, new)], [200000] * 2)
        self.assertEqual(len(other.call("message.recv", name="polling")["messages"]), 1)
        eventually(lambda: lead.call("session.get")["mailCount"] == 1, "protocol 1's mail to leave its mailboxes")
        new.close()
        self.assertEqual(other.join("new").notification()["deliveries"], 2)

        other.call("context.set", {"key": "k", "value": 1})
        self.assertEqual(json.loads([events.readline() for _ in "12"][1][5:])["key"], "k")
        events.close()
        eventually(lambda: status_of(owner)["connections"] == 2, "the owner to let the stream go")
        self.assertEqual(other.post(request("context.keys"), token="wrong")[0], 403)
        self.assertEqual(other.post(request("context.keys", id=None)), (204, None))
        self.assertEqual(other.join(session=None).call("context.get", sessionId="s", key="k")["value"], 1)
        call = {**request("context.get", {"key": "k"}), "auth": {"sessionId": "s", "token": lead.tokens["old"]}}
        reply = self.execute("nngcat", "--req", "--dial", nng, "--data", json.dumps(call), "--raw").stdout
        self.assertEqual(json.loads(reply)["result"]["value"], 1)
        bearer = {"Authorization": "Bearer " + lead.tokens["polling"]}
        status, body = http_request(other.address, "POST", "/mcp?sessionId=s", json.dumps(tool_request("who")), bearer)
        self.assertEqual(status, 200)
        self.assertIn("old", text_of(json.loads(body)))
        self.assertEqual((self.owner_of("s"), status_of(other)["sessions"]), (status_of(owner)["node"], 0))

    def test_requests_keep_their_order_and_a_refused_socket_may_try_again(self):
        owner, other = self.cluster(2)
        owner.team("a")
        socket, roamer = other.socket(), other.join(session=None)
        self.refusal(-32600, socket.call, "session.auth", sessionId="s", token="wrong")
        sends = [request("message.send", {"to": "a", "type": "t", "payload": [n, "x" * 999]}, n) for n in range(1, 601)]
        socket.write(b"".join(map(frame, [request("session.auth", {"sessionId": "s", "token": KEY}, 0), *sends])))
        socket.finish(600)
        ids = [roamer.start("message.send", sessionId="s", to="a", type="t", payload=[n]) for n in range(601, 700)]
        roamer.finish(ids[-1])
        numbers = [payload[0] for payload in payloads(other.join("a", push=False).fetch(limit=1000))]
        self.assertEqual(numbers, list(range(1, 700)))
        batch = [request("session.register", {"name": "b", "sandboxId": "x"}), request("context.set", {"key": "k"}, 2)]
        for session in "s", "unknown":
            self.assertEqual([reply["result"]["ok"] for reply in other.post(batch, "b", session)[1]], [True, True])
        agent = other.join("a")
        socket.call("session.unregister", name="a")
        self.assertEqual(agent.close_code(), 1000)

    def test_a_session_is_made_once_and_listed_by_all(self):
        brokers = self.cluster(3)
        sockets = [broker.join(session=None) for broker in brokers]
        names = [f"s{number:02}" for number in range(30)]

        def make_all(index):
            made = []
            for name in names[:: 1 if index else -1]:
                try:
                    made.append(sockets[index].call("session.create", sessionId=name)["sessionId"])
                except Refused as refused:
                    self.assertEqual(refused.reason, "name_in_use")
            return made

        with ThreadPoolExecutor(3) as pool:
            self.assertEqual(sorted(sum(pool.map(make_all, range(3)), [])), names)
        names.append(sockets[1].call("session.create")["sessionId"])
        listed, page = [], {"next": None}
        for turn in range(5):
            page = sockets[turn % 3].call("session.list", limit=7, after=page["next"])
            listed += [session["sessionId"] for session in page["sessions"]]
        self.assertEqual((listed, page.get("next")), (sorted(names), None))

    def test_links_need_the_master_key_and_a_node_runs_once(self):
        first, second = self.cluster(2)
        host, port = status_of(first)["brokers"][0]["link"].split(":")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with connect((host, int(port))) as connection, self.assertRaises(OSError):
            context.wrap_socket(connection)
        await_roster(first, second)
        self.assertNotIn("API key", first.log.read_text())
        twin = new_broker(self.directory, "twin", self.redis.url, environment={"SHOAL_API_KEY": "another"})
        self.addCleanup(twin.dispose)
        twin.data.mkdir()
        shutil.copy(second.data / "node", twin.data)
        twin.start()
        self.conclude(second.process, code=1)
        second.process = None
        self.assertIn("data directory is a copy", second.log.read_text())
        self.assertIn("has another API key", twin.log.read_text())


class Moving(ClusterCase):
    def test_a_stopped_broker_hands_over_at_once_and_its_sandbox_is_served_from_home(self):
        home, heir = self.cluster(2, "--lease", "10m")
        lead = home.team("a")
        lead.send("a", "kept")
        lead.call("session.spawn", name="w", command=["sh", "-c", "echo begun; shoal-agent recv --wait 60; exit 3"])
        relayed = heir.join()
        home.stop()
        self.assertIn(relayed.close_code(), (1001, 1013))
        eventually(lambda: self.owner_of("s") == status_of(heir)["node"])
        lead = heir.join(push=False)
        self.assertEqual(payloads(heir.join("a").pending()), ["kept"])
        self.assertIn("on node", self.refusal("unavailable", lead.call, "sandbox.logs", name="w").message)
        await_roster(home.start(), heir)
        self.assertEqual(lead.call("sandbox.gc")["removed"] + home.call("sandbox.gc", protocol=2)["removed"], [])
        self.assertEqual(base64.b64decode(lead.call("sandbox.logs", name="w")["pieces"][0]["data"]), b"begun\n")
        self.aim_commands_at(heir)
        self.assertEqual(self.shoal("exec", "w", "--", "echo", "inside").stdout, "inside\n")
        lead.send("w")
        self.assertEqual(lead.call("session.wait", names=["w"])["completions"][0]["exitCode"], 3)
        lead.call("session.unregister", name="w")
        eventually(lambda: not list(home.data.glob("sandboxes/*")))
        self.assertEqual(self.owner_of("s"), status_of(heir)["node"])

    def test_the_sessions_of_a_dead_broker_are_shared_out_with_nobody_asking(self):
        dead, *heirs = self.cluster(3, *SHORT_LEASE)
        for number in range(20):
            dead.team("a", session=f"s{number}").send("a", number)
        dead.kill()
        eventually(lambda: sum(status_of(heir)["sessions"] for heir in heirs) == 20)
        for number in range(20):
            agent = patiently(heirs[0].join, "a", session=f"s{number}")
            self.assertEqual(payloads(agent.pending()), [number])

    def test_a_frozen_broker_confirms_nothing_afterwards_not_even_a_read(self):
        frozen, heir = self.cluster(2, *SHORT_LEASE)
        lead, reader = frozen.team("a"), frozen.join()
        lead.call("context.set", key="k", value="old")
        reader.pending()
        frozen.process.send_signal(signal.SIGSTOP)
        patiently(heir.join).call("context.set", key="k", value="new")
        reader.start("context.get", key="k")
        lead.start("message.send", to="a", type="t")
        frozen.process.send_signal(signal.SIGCONT)
        for socket in reader, lead:
            with self.assertRaises(Closed) as closed:
                self.fail(socket.read())
            self.assertEqual(closed.exception.code, 1013)
        self.assertEqual(patiently(frozen.call, "context.get", {"key": "k"})["value"], "new")
        self.assertEqual(heir.call("session.get")["mailCount"], 0)

    def test_an_outage_of_redis_stops_reads_and_moves_nothing(self):
        owner, other = self.cluster(2, *SHORT_LEASE)
        lead = owner.team("a")
        self.redis.kill()
        self.assertEqual(lead.close_code(), 1013)
        self.refusal("store_unavailable", owner.call, "context.keys", protocol=2)
        self.redis.start()
        patiently(other.join).send("a")
        self.assertEqual(self.owner_of("s"), status_of(owner)["node"])


class Lists(ClusterCase):
    def test_clients_go_down_a_list_of_urls(self):
        gone, first, second = self.cluster(3)
        gone.stop()
        lead = second.team("a")
        environment = {**second.agent_environment("a"), "SHOAL_API_KEY": KEY}
        environment.update(SHOAL_URL=f"{gone.url}, {first.url},unix://{second.data}/run/broker.sock")
        environment.update(PYTHONPATH=ROOT / "agent-client/python", PYTHONDONTWRITEBYTECODE="1")
        self.shoal("send", "a", "t", "1", env=environment)
        self.execute(sys.executable, "-c", "import shoal; shoal.Agent().send('orchestrator', 't', 2)", env=environment)
        self.assertEqual(lead.notification()["from"], "a")
        self.execute(AGENT, "recv", env=environment)
        waiter = self.launch(AGENT, "recv", "--wait", "60", env=environment)
        eventually(lambda: lead.call("session.get")["agents"][0]["connected"])
        first.stop()
        lead.send("a", "after all")
        self.assertIn("after all", self.conclude(waiter).stdout)
        for url, code, words in [(f"{gone.url},{first.url}", 1, "cannot reach"), (f"{second.url},x", 2, "not a URL")]:
            self.assertIn(words, self.shoal("status", env={**environment, "SHOAL_URL": url}, code=code).stderr)


class Content(ClusterCase):
    def test_workspaces_skills_and_logs_outlive_their_node_and_one_without_them_says_so(self):
        shared = self.directory / "mounted/shared"
        first, second = self.cluster(2, "--content-dir", shared, *SHORT_LEASE)
        blind = self.add_broker("blind", self.redis.url)
        skill = self.write("review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\nLook closely.\n")
        key, body = {"X-Auth-Token": KEY}, b"b" * 3000000
        self.assertEqual(http_request(first.address, "PUT", "/files?workspace=app&path=big", body, key)[0], 200)
        self.aim_commands_at(first)
        self.shoal("skill", "add", skill.parent)
        self.shoal("session", "new", "s")
        self.aim_commands_at(second)
        script = "wc -c <big >size; tail -n 1 skills/review/SKILL.md; ls -A /around/shared"
        mount = "--mount", f"{shared.parent}:/around"
        self.shoal("spawn", "w", "--workspace", "app", "--skill", "review", *mount, "--", "sh", "-c", script)
        self.shoal("wait", "w")
        self.assertIn(
            "content directory", self.shoal("spawn", "x", "--mount", f"{shared}:/x", "--", "true", code=1).stderr
        )
        first.kill()
        eventually(lambda: len(status_of(second)["brokers"]) == 2)
        await_roster(second, blind)
        self.assertEqual(http_request(second.address, "GET", "/files?workspace=app&path=big", None, key), (200, body))
        self.assertEqual(self.shoal("ws", "cat", "app", "size").stdout, "3000000\n")
        self.assertIn("review", self.shoal("skill", "ls").stdout)
        self.aim_commands_at(blind)
        for words in ("ws", "cat", "app", "size"), ("skill", "ls"):
            self.assertIn("cannot see the shared content directory", self.shoal(*words, code=1).stderr)
        blind.stop()
        self.aim_commands_at(second)
        self.assertEqual(self.shoal("logs", "w").stdout, "Look closely.\n")
        kept = shared / "logs" / second.call("sandbox.get", {"name": "w"}, protocol=2)["sandboxId"]
        second.call("session.unregister", {"name": "w"})
        eventually(lambda: not kept.exists())
