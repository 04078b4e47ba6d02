"""Topics, events, and the ways out for them: SSE, nng, webhooks and a Redis stream."""

import base64
import hashlib
import hmac
import http.client
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clients import PATIENCE, connect, payloads, request
from harness import KEY, SHOAL, Case, eventually, own_address


def types_of(events):
    return [event["type"] for event in events]


class Topics(Case):
    def test_wildcards_and_resuming_across_a_restart(self):
        lead = self.serve().team("a")
        one, many = self.broker.join("a"), self.broker.join("a")
        one.call("topic.subscribe", pattern="build.*")
        subscription = many.call("topic.subscribe", pattern="build.>")["subscription"]
        for topic in ["build", "build.done", "test.done", "build.arm.done"]:
            lead.call("topic.publish", topic=topic, payload=topic)
        self.assertEqual(payloads(many.notification("topic.message") for _ in "12"), ["build.done", "build.arm.done"])
        [last] = one.pending()
        many.call("topic.unsubscribe", subscription=subscription)
        self.agent("a", "publish", "build.missed", '"missed"')
        self.assertEqual(many.pending(), [])
        self.broker.crash()
        again = self.broker.join("a")
        again.call("topic.subscribe", pattern="build.*", after=last["seq"])
        self.assertEqual(again.notification("topic.message")["payload"], "missed")
        self.assertEqual(json.loads(self.agent("a", "subscribe", "test.*", "--limit", 1).stdout)["topic"], "test.done")
        self.refusal(-32602, again.call, "topic.publish", topic="build.*")

    def test_a_subscriber_that_falls_behind_the_retention_is_told(self):
        lead = self.serve("--max-events", 10, "--durability", "everysec").join()
        slow = self.broker.join(push=False)
        slow.call("topic.subscribe", pattern=">")
        for _ in range(200):
            lead.call("topic.publish", topic="t", payload="x" * 200000)
        expected, gaps = 1, 0
        while expected <= 200:
            params = slow.read()["params"]
            self.assertEqual(params.get("firstMissing", params.get("seq")), expected)
            gaps += "firstMissing" in params
            expected = params.get("lastMissing", expected) + 1
        self.assertGreater(gaps, 0)


class Events(Case):
    def stream(self, address, path="/events?sessionId=s", **headers):
        connection = http.client.HTTPConnection(*address, timeout=PATIENCE)
        connection.request("GET", path, headers={"Authorization": f"Bearer {KEY}", **headers})
        response = connection.getresponse()
        self.addCleanup(response.close)
        self.addCleanup(connection.close)
        return response

    def next_event(self, stream):
        while not (line := stream.readline()).startswith(b"id: "):
            self.assertTrue(line)
        event = json.loads(stream.readline().removeprefix(b"data: "))
        self.assertEqual(int(line[4:]), event["seq"])
        return event

    def test_d10_a_cursor_resumes_once_and_in_order_or_gives_a_gap(self):
        lead, agent = self.serve("--max-events", 8).team("a"), self.broker.join("a")
        lead.send("a", 1)
        lead.send("a", 2)
        first = lead.call("events.read", types="message.*")
        self.assertEqual(payloads(first["events"]), [1, 2])
        lead.send("a", 3)
        lead.send("a", 4)
        agent.call("sandbox.complete", summary="done")
        self.broker.crash()
        lead = self.broker.join()
        rest = lead.call("events.read", after=first["cursor"])["events"]
        self.assertEqual([event.get("payload", event.get("summary")) for event in rest], [3, 4, "done"])
        self.assertEqual([event["seq"] for event in rest], [5, 6, 7])
        for _ in range(8):
            lead.call("context.set", key="k", value=1)
        self.assertEqual(self.refusal("gap", lead.call, "events.read", after=4).data["lastMissing"], 7)
        gap = self.next_event(self.stream(self.broker.address, **{"Last-Event-ID": "4"}))
        self.assertEqual((gap["type"], gap["firstMissing"], gap["lastMissing"]), ("gap", 5, 7))
        self.assertIn("5 to 7 are no longer kept", self.shoal("events", "--after", 4, code=1).stdout)

    def test_following_shows_a_whole_session_and_ends_with_it(self):
        self.serve().join()
        follower = self.launch(SHOAL, "events", "--follow", "--json")
        self.shoal("spawn", "a", "--", "true")
        self.shoal("wait")
        self.shoal("session", "close")
        self.assertEqual(
            types_of(map(json.loads, self.conclude(follower).stdout.splitlines())),
            ["session.created", "agent.spawned", "agent.started", "agent.completed", "agent.ended", "session.closed"],
        )

    def test_an_agent_sees_no_mail_between_others(self):
        lead = self.serve().team("a", "b")
        lead.send("b", "private")
        lead.send("a", "mine")
        agent = self.broker.join(token=lead.tokens["a"])
        self.assertEqual(payloads(agent.call("events.read", types="message.sent")["events"]), ["mine"])
        stream = self.stream(
            self.broker.address, "/events?sessionId=s&types=message.sent", Authorization=f"Bearer {lead.tokens['a']}"
        )
        self.assertEqual(self.next_event(stream)["payload"], "mine")
        self.assertEqual(self.stream(self.broker.address, Authorization="Bearer wrong").status, 403)

    def test_a_stream_that_is_hung_up_on_is_let_go(self):
        lead = self.serve().join()
        stream = self.stream(self.broker.address)
        self.next_event(stream)
        stream.close()
        eventually(lambda: lead.call("broker.status")["connections"] == 1)

    def test_e3_events_pass_nginx_promptly_and_keep_alives_outlast_its_timeout(self):
        lead, proxy = self.serve("--keep-alive", "200ms").join(), self.nginx("2s")
        self.assertEqual(self.stream(self.broker.address).getheader("X-Accel-Buffering"), "no")
        stream = self.stream(proxy, "/events?sessionId=s&after=1")
        for number in range(3):
            lead.exchange(b'{"id":0,"method":"context.set","params":{"key":"k","value":[\r\n%d]}}' % number)
            self.assertEqual(self.next_event(stream)["value"], [number])
        self.assertEqual({stream.readline() for _ in range(24)}, {b"\n", b": keep-alive\n"})
        lead.call("context.delete", key="k")
        self.assertEqual(self.next_event(stream)["type"], "context.deleted")
        self.assertEqual(self.next_event(self.stream(proxy, **{"Last-Event-ID": "3"}))["value"], [2])

    def test_the_redis_stream_has_each_event_once_across_a_restart(self):
        self.serve("--event-stream").team("a").send("a", 1)
        self.broker.crash()
        self.broker.join().send("a", 2)

        def streamed():
            lines = self.broker.redis("xrange", "shoal:default:{s}:events", "-", "+").splitlines()
            return len(lines) == 20 and lines

        lines = eventually(streamed)
        self.assertEqual(lines[0::5], ["1-0", "2-0", "3-0", "4-0"])
        self.assertEqual([json.loads(line).get("payload") for line in lines[4::5]], [None, None, 1, 2])
        self.broker.redis("xtrim", "shoal:default:{s}:events", "maxlen", 0)
        self.broker.crash()
        self.broker.join().send("a", 3)
        self.assertTrue(
            eventually(lambda: self.broker.redis("xrange", "shoal:default:{s}:events", "-", "+")).startswith("5-0")
        )


class Nng(Case):
    def command(self, method, params=None, **auth):
        text = json.dumps({**request(method, params), "auth": {"sessionId": "s", "token": KEY, **auth}})
        return "nngcat", "--req", "--dial", self.url, "--data", text, "--raw"

    def call(self, *arguments, **auth):
        return json.loads(self.execute(*self.command(*arguments, **auth)).stdout)

    def converse(self):
        self.assertEqual(self.call("session.create", {"sessionId": "s"})["result"]["sessionId"], "s")
        token = self.call("session.register", {"name": "a", "sandboxId": "x"})["result"]["token"]
        gone, poll = (self.launch(*self.command("message.recv", {"wait": 30000}, token=token)) for _ in "12")
        eventually(lambda: self.call("session.get")["result"]["agents"][0]["connected"])
        gone.kill()
        gone.wait()
        self.assertEqual(self.call("context.keys", token="wrong")["error"]["message"], "Invalid token")
        self.assertEqual(self.call("session.list", token=token)["error"]["data"]["reason"], "forbidden")
        self.assertEqual(self.call("actor.next", {"kind": "provider"})["error"]["data"]["reason"], "forbidden")
        self.call("message.send", {"to": "a", "type": "t", "payload": "over nng"})
        self.assertEqual(payloads(json.loads(self.conclude(poll).stdout)["result"]["messages"]), ["over nng"])

    def test_the_method_table_over_ipc(self):
        self.url = f"ipc://{self.directory}/door"
        self.serve("--nng", self.url)
        self.converse()
        batch = [
            {**request("context.keys"), "auth": {"sessionId": session, "token": KEY}} for session in ["s", "s", "other"]
        ]
        replies = json.loads(
            self.execute("nngcat", "--req", "--dial", self.url, "--data", json.dumps(batch), "--raw").stdout
        )
        self.assertEqual(["result" in reply for reply in replies], [True, True, False])

    def test_the_method_table_over_tcp_and_events_for_the_brokers_user_alone(self):
        address = own_address()
        self.url = "tcp://{}:{}".format(*address)
        self.serve("--nng", self.url)
        self.converse()
        with connect(address) as garbage:
            garbage.sendall(b"not nng")
        events = self.broker.data / "events.sock"
        self.assertEqual(events.stat().st_mode & 0o777, 0o600)
        listener = self.launch(
            "nngcat", "--sub", "--dial", f"ipc://{events}", "--subscribe", "s ", "--raw", "--count", 1
        )
        other = self.broker.join(session="other")
        eventually(
            lambda: (
                other.call("context.set", key="no")
                and self.call("context.set", {"key": "k"})
                and listener.poll() is not None
            )
        )
        self.assertEqual(json.loads(self.conclude(listener).stdout.removeprefix("s "))["key"], "k")


class Webhooks(Case):
    def receiver(self):
        posts, case = queue.Queue(), self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status = case.status
                posts.put((status, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/hook", posts

    def test_posts_are_signed_retried_in_order_and_resumed_after_a_restart(self):
        self.status = 500
        url, posts = self.receiver()
        lead = self.serve().team("a")
        self.refusal(-32602, lead.call, "webhook.add", url="file:///etc/passwd")
        secret = self.shoal_json("webhook add", url, "--types", "message.*")["secret"]
        lead.call("context.set", key="unwanted")
        for number in range(3):
            lead.send("a", number)
        failed = [posts.get(timeout=PATIENCE) for _ in range(2)]
        self.assertEqual(len({(headers["webhook-id"], body) for _, headers, body in failed}), 1)
        self.assertIn("status 500", self.shoal("webhook", "ls").stdout)
        self.broker.kill()
        self.status = 204
        self.broker.start()
        accepted = []
        while len(accepted) < 3:
            status, headers, body = posts.get(timeout=PATIENCE)
            signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
            digest = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, hashlib.sha256)
            self.assertEqual(headers["webhook-signature"], "v1," + base64.b64encode(digest).decode())
            accepted += [json.loads(body)] if status == 204 else []
        self.assertEqual([(event["sessionId"], event["payload"]) for event in accepted], [("s", n) for n in range(3)])
        eventually(lambda: self.shoal_json("webhook ls")[0]["cursor"] == accepted[-1]["seq"])
        self.broker.crash()
        self.broker.join().send("a", "next")
        self.assertEqual(json.loads(posts.get(timeout=PATIENCE)[2])["payload"], "next")
