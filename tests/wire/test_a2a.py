"""Published agents over both bindings, and remote members, for which a second session's published agent stands."""

import http.client
import json
import uuid

from clients import PATIENCE, http_request, request
from harness import KEY, SHOAL, Case, eventually
from test_turns import TurnCase

BASE = "/a2a/s/bob"


def message(*parts, **more):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **more}


def state_of(holder):
    return holder["status"]["state"].removeprefix("TASK_STATE_")


def words_of(holder):
    return holder["status"]["message"]["parts"][0]["text"]


class Published(Case):
    def publish(self, *options, **params):
        self.lead = self.serve(*options).team("bob", "eve")
        self.bob = self.broker.join("bob", push=False)
        self.token = self.lead.call("a2a.publish", name="bob", **params)["token"]

    def open(self, verb, path, body=None, token=None, **headers):
        connection = http.client.HTTPConnection(*self.broker.address, timeout=PATIENCE)
        self.addCleanup(connection.close)
        headers = {"Authorization": f"Bearer {token or self.token}", "A2A-Version": "1.0", **headers}
        connection.request(verb, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
        return connection

    def rest(self, verb, path, body=None, status=200, **more):
        response = self.open(verb, BASE + path, body, **more).getresponse()
        result = json.load(response)
        self.assertEqual(response.status, status, result)
        return result

    def rpc(self, method, **params):
        return self.rest("POST", "", request(method, params))

    def start(self, *parts, **more):
        body = {"message": message(*parts, **more), "configuration": {"returnImmediately": True}}
        return self.rest("POST", "/message:send", body)["task"]

    def stream(self, verb, path, body=None):
        response = self.open(verb, BASE + path, body).getresponse()
        self.addCleanup(response.close)
        self.assertEqual(response.headers["Content-Type"], "text/event-stream")
        return (json.loads(line[5:]) for line in response if line.startswith(b"data:"))

    def take(self):
        return self.bob.fetch(wait=PATIENCE * 1000, limit=1)[0]

    def reaching(self, task, state):
        return eventually(lambda: state_of(now := self.rest("GET", f"/tasks/{task['id']}")) == state and now, state)


class Tasks(Published):
    def test_a_blocking_send_is_a_question_and_its_answer_the_artifact(self):
        self.publish()
        cases = [
            (["héllo", "a\nb"], "héllo\na\nb", "fine", [{"text": "fine"}]),
            ([{"data": {"n": 2**70}}], {"n": 2**70}, [1], [{"data": [1]}]),
            (["see", {"raw": "AA=="}], {"parts": [{"text": "see"}, {"raw": "AA=="}]}, {"parts": [{"url": "u"}]}, None),
        ]
        for parts, payload, answer, answer_parts in cases:
            waiting = self.open("POST", BASE, request("SendMessage", {"message": message(*parts)}, id="x"))
            question = self.take()
            self.assertEqual((question["type"], question["payload"]), ("a2a.task", payload))
            self.bob.call("question.reply", id=question["id"], payload=answer)
            reply = json.load(waiting.getresponse())
            task = reply["result"]["task"]
            self.assertEqual((reply["id"], state_of(task), task["id"]), ("x", "COMPLETED", question["from"]))
            self.assertEqual(task["artifacts"][0]["parts"], answer_parts or answer["parts"])
        self.assertEqual([agent["name"] for agent in self.lead.call("session.get")["agents"]], ["bob", "eve"])

    def test_a_stream_has_progress_and_a_question_asks_for_input(self):
        self.publish()
        events = self.stream("POST", "/message:stream", {"message": message("Book a flight")})
        task = next(events)["task"]
        self.assertEqual(state_of(task), "SUBMITTED")
        question = self.take()
        self.lead.call("message.broadcast", type="note", payload="only for the team")
        self.bob.send(task["id"], "Looking")
        inquiry = self.bob.call("question.ask", to=task["id"], payload="Where to?")["id"]
        updates = [event["statusUpdate"] for event in events]
        self.assertEqual([state_of(update) for update in updates], ["WORKING", "WORKING", "INPUT_REQUIRED"])
        self.assertEqual([words_of(update) for update in updates[1:]], ["Looking", "Where to?"])

        self.assertEqual(state_of(self.start("Oslo", taskId=task["id"])), "WORKING")
        self.assertEqual(self.bob.call("question.wait", id=inquiry)["answer"]["payload"], "Oslo")
        self.start("By the window", taskId=task["id"], contextId=task["contextId"])
        self.assertEqual(self.take()["payload"], "By the window")
        self.bob.call("question.reply", id=question["id"], payload="Booked")
        history = [entry["parts"][0]["text"] for entry in self.reaching(task, "COMPLETED")["history"]]
        self.assertEqual(history, ["Book a flight", "Looking", "Where to?", "Oslo", "By the window"])
        self.assertEqual(len(self.rest("GET", f"/tasks/{task['id']}?historyLength=2")["history"]), 2)
        self.assertNotIn("history", self.rpc("GetTask", id=task["id"], historyLength=0)["result"])

    def test_subscribers_who_join_at_any_moment_miss_nothing(self):
        self.publish()
        task, question, streams = self.start("Count"), self.take(), []
        for number in range(60):
            self.bob.start("message.send", to=task["id"], type="progress", payload=str(number))
            if number % 10 == 0:
                streams.append(self.stream("GET", f"/tasks/{task['id']}:subscribe"))
        self.bob.call("question.reply", id=question["id"], payload="Counted")
        for first, *updates, artifact, last in streams:
            seen = [entry["parts"][0]["text"] for entry in first["task"]["history"][1:]]
            seen += [words_of(update["statusUpdate"]) for update in updates]
            self.assertEqual(seen, [str(number) for number in range(60)])
            self.assertEqual(artifact["artifactUpdate"]["artifact"]["parts"], [{"text": "Counted"}])
            self.assertEqual(state_of(last["statusUpdate"]), "COMPLETED")

    def test_tasks_and_the_token_survive_a_crash_with_or_without_a_snapshot(self):
        self.publish("--snapshot-bytes", 1)
        done = self.start("one")
        self.bob.call("question.reply", id=self.take()["id"], payload="1")
        first = message("two")
        asking = self.start("two", messageId=first["messageId"])
        question = self.take()
        inquiry = self.bob.call("question.ask", to=asking["id"], payload="Which?")["id"]
        self.reaching(asking, "INPUT_REQUIRED")
        before = self.rest("GET", "/tasks?includeArtifacts=true")
        self.assertEqual([task["id"] for task in before["tasks"]], [asking["id"], done["id"]])
        for _ in range(2):
            self.broker.crash()
            self.assertEqual(self.rest("GET", "/tasks?includeArtifacts=true"), before)
            self.bob = self.broker.join("bob", push=False)
            for _ in range(20):
                self.bob.call("context.set", key="filler", value="x" * 100_000)
        self.assertEqual(self.rpc("SendMessage", message=first)["result"]["task"]["id"], asking["id"])
        self.start("This", taskId=asking["id"])
        self.assertEqual(self.bob.call("question.wait", id=inquiry)["answer"]["payload"], "This")
        self.bob.call("question.reply", id=question["id"], payload="2")
        self.reaching(asking, "COMPLETED")

    def test_cancelling_takes_the_question_back(self):
        self.publish()
        started, question, unread = self.start("one"), self.take(), self.start("two")
        for task in (started, unread, unread):
            self.assertEqual(state_of(self.rest("POST", f"/tasks/{task['id']}:cancel")), "CANCELED")
        notices = [(notice["type"], notice["payload"]["id"]) for notice in self.bob.fetch()]
        self.assertEqual(notices, [("shoal.task_withdrawn", question["id"])])
        self.refusal("already_answered", self.bob.call, "question.reply", id=question["id"])

    def test_no_task_hangs(self):
        self.publish()
        endings = {
            "'bob' has ended": lambda: self.bob.call("sandbox.complete"),
            "'bob' was unregistered": lambda: self.lead.call("session.unregister", name="bob"),
            "the task timed out": lambda: self.lead.call("a2a.publish", name="bob", timeoutMs=1),
            "the session was closed": lambda: self.lead.call("session.close"),
        }
        for reason, end in endings.items():
            self.lead.call("session.unregister", name="bob")
            self.lead.call("session.register", name="bob", sandboxId="x")
            self.lead.call("a2a.publish", name="bob", timeoutMs=10**8)
            self.bob = self.broker.join("bob", push=False)
            waiting = self.open("POST", BASE + "/message:send", {"message": message("Work")})
            self.take()
            end()
            task = json.load(waiting.getresponse())["task"]
            self.assertEqual((state_of(task), words_of(task)), ("FAILED", reason))
        self.assertEqual(state_of(self.start("More")), "REJECTED")

    def test_a_script_in_a_sandbox_answers_and_its_end_fails_the_rest(self):
        self.serve().join()
        script = """id=$(shoal-agent recv --wait 30 --limit 1 | sed -n 's/.*"id": *\\([0-9]*\\).*/\\1/p')
                    shoal-agent reply "$id" pong; shoal-agent recv --wait 30; exit 3"""
        self.shoal("spawn", "bob", "--", "sh", "-c", script)
        self.token = self.shoal_json("a2a publish", "bob")["token"]
        answered, failed = (self.rpc("SendMessage", message=message("ping"))["result"]["task"] for _ in range(2))
        self.assertEqual(answered["artifacts"][0]["parts"], [{"text": "pong"}])
        self.assertEqual((state_of(failed), words_of(failed)), ("FAILED", "'bob' has ended"))
        self.assertRegex(self.shoal("a2a", "tasks", "bob").stdout, r"(?s)FAILED.*COMPLETED")

    def test_listing_filters_and_pages(self):
        self.publish()
        ids = [self.start("x", contextId=f"c{number % 2}")["id"] for number in range(5)]
        self.rpc("CancelTask", id=ids[0])
        found, page = [], {"nextPageToken": ""}
        for _ in range(3):
            page = self.rest("GET", f"/tasks?pageSize=2&pageToken={page['nextPageToken']}")
            found += [task["id"] for task in page["tasks"]]
        self.assertEqual((found, page["nextPageToken"], page["totalSize"]), ([ids[0], *ids[:0:-1]], "", 5))
        self.assertNotIn("artifacts", page["tasks"][0])
        filters = {
            "contextId=c1": 2,
            "status=TASK_STATE_CANCELED": 1,
            "statusTimestampAfter=2001-01-01T00:00:00.5%2B02:00": 5,
            "statusTimestampAfter=2999-01-01T00:00:00Z": 0,
        }
        for query, count in filters.items():
            self.assertEqual(len(self.rest("GET", f"/tasks?{query}")["tasks"]), count, query)
        for query in ("pageSize=0", "pageSize=x", "status=odd", "pageToken=x", "statusTimestampAfter=today"):
            self.assertIn(query.split("=")[0], self.rest("GET", f"/tasks?{query}", status=400)["error"]["message"])

    def test_errors_have_the_codes_of_the_specification(self):
        self.publish()
        done = self.start("x", messageId="used")
        self.bob.call("question.reply", id=self.take()["id"])
        self.reaching(done, "COMPLETED")
        cases = [
            (-32001, "GetTask", {"id": "none"}),
            (-32001, "SendMessage", {"message": message("x", taskId="none")}),
            (-32002, "CancelTask", {"id": done["id"]}),
            (-32003, "CreateTaskPushNotificationConfig", {}),
            (-32004, "SubscribeToTask", {"id": done["id"]}),
            (-32004, "SendStreamingMessage", {"message": message("x", taskId=done["id"])}),
            (-32004, "GetExtendedAgentCard", {}),
            (-32009, "message/send", {}),
            (-32601, "session.get", {}),
            (-32602, "GetTask", {}),
            (-32602, "SendMessage", {}),
            (-32602, "SendMessage", {"message": message()}),
            (-32602, "SendMessage", {"message": message({"text": 1})}),
            (-32602, "SendMessage", {"message": message("x", role="ROLE_AGENT")}),
            (-32602, "SendMessage", {"message": message("y", messageId="used")}),
            (-32602, "SendMessage", {"message": message("x", taskId=done["id"], contextId="other")}),
        ]
        for code, method, params in cases:
            self.assertEqual(self.rpc(method, **params)["error"]["code"], code, (method, params))
        for body, code in ((b"{", -32700), (b"[]", -32600)):
            self.assertEqual(self.rest("POST", "", body)["error"]["code"], code)
        for path, status, reason, headers in (
            ("/tasks/none", 404, "TASK_NOT_FOUND", {}),
            ("/tasks", 400, "VERSION_NOT_SUPPORTED", {"A2A-Version": "0.3"}),
        ):
            self.assertEqual(self.rest("GET", path, status=status, **headers)["error"]["details"][0]["reason"], reason)


class Access(Published):
    def test_the_token_reaches_only_its_agent(self):
        self.publish()
        other = self.lead.call("a2a.publish", name="eve")["token"]
        task = self.start("x")
        for token in (other, "wrong", " "):
            self.rest("GET", "/tasks", status=401, token=token)
        self.rest("GET", "/tasks", status=403, token=self.lead.tokens["eve"])
        self.rest("GET", f"/tasks/{task['id']}", token=KEY)
        self.assertEqual(self.open("GET", f"/a2a/s/eve/tasks/{task['id']}", token=other).getresponse().status, 404)
        self.refusal("unauthorized", self.broker.join, token=self.token)
        self.refusal("unauthorized", self.broker.call, "a2a.listTasks", {"name": "bob"}, token=self.token, protocol=2)
        self.assertEqual(self.open("GET", "/events?sessionId=s").getresponse().status, 403)

        self.assertEqual(self.lead.call("a2a.publish", name="bob")["token"], self.token)
        renewed = self.shoal_json("a2a publish", "bob", "--new-token")["token"]
        self.rest("GET", "/tasks", status=401)
        self.rest("GET", "/tasks", token=renewed)
        self.shoal("a2a", "unpublish", "bob")
        self.rest("GET", "/tasks", status=401, token=renewed)
        self.assertEqual(self.bob.fetch(), [])

    def test_the_card_needs_no_token(self):
        self.publish()
        skills = [{"id": "review", "name": "Review", "description": "Reads diffs", "tags": ["code"]}]
        path = self.write("card.json", "\ufeff" + json.dumps({"skills": skills}, indent=1).replace("\n", "\r\n"))
        self.assertIn(self.broker.url + BASE, self.shoal("a2a", "publish", "bob", "--card", path).stdout)
        status, text = http_request(self.broker.address, "GET", BASE + "/.well-known/agent-card.json")
        card = json.loads(text)
        self.assertEqual((status, card["name"], card["skills"]), (200, "bob", skills))
        self.assertEqual({entry["url"] for entry in card["supportedInterfaces"]}, {self.broker.url + BASE})
        for unknown in ("/a2a/s/eve", "/a2a/none/bob"):
            self.assertEqual(http_request(self.broker.address, "GET", unknown + "/.well-known/agent-card.json")[0], 404)
        for card in ({"capabilities": {}}, {"name": 1}, {"skills": [{}]}):
            self.refusal("invalid_params", self.lead.call, "a2a.publish", name="bob", card=card)
        self.assertIn("bob", self.shoal("a2a", "publish", "bbo", code=1).stderr)


class Remote(Published):
    def add(self, *options, **params):
        self.publish(*options)
        self.home = self.broker.join(session="home", push=False)
        self.home.call("a2a.add", **{"name": "far", "url": self.broker.url + BASE, "token": self.token, **params})

    def ask(self, payload):
        return self.home.call("question.ask", to="far", payload=payload)["id"]

    def answer(self, id):
        return self.home.call("question.wait", id=id, wait=PATIENCE * 1000)["answer"]["payload"]

    def test_questions_and_messages_become_tasks_of_one_context(self):
        self.add()
        first = self.ask("Book a flight")
        question = self.take()
        inquiry = self.bob.call("question.ask", to=question["from"], payload="Where to?")["id"]
        self.assertEqual(self.answer(first), "Where to?")
        second = self.ask("Oslo")
        self.assertEqual(self.bob.call("question.wait", id=inquiry, wait=PATIENCE * 1000)["answer"]["payload"], "Oslo")
        self.bob.call("question.reply", id=question["id"], payload={"seat": 7, "echo": self.token})
        self.assertEqual(self.answer(second), {"seat": 7, "echo": "***REDACTED***"})

        sent = self.home.send("far", {"n": 1})["id"]
        question = self.take()
        self.bob.call("question.reply", id=question["id"], payload=question["payload"])
        (reply,) = self.home.fetch(wait=PATIENCE * 1000)
        self.assertEqual(
            (reply["from"], reply["type"], reply["payload"]), ("far", f"answer to message {sent}", {"n": 1})
        )
        self.assertEqual(
            [task["contextId"] for task in self.rest("GET", "/tasks")["tasks"]].count(
                self.rest("GET", f"/tasks/{question['from']}")["contextId"]
            ),
            2,
        )
        self.assertEqual(self.home.call("session.wait")["pending"], [])

    def test_a_crash_loses_and_repeats_nothing_and_the_token_is_sealed(self):
        self.add()
        ids = [self.ask(number) for number in range(3)]
        for number, id in enumerate(ids):
            question = self.take()
            self.broker.crash()
            self.bob, self.home = self.broker.join("bob", push=False), self.broker.join(session="home", push=False)
            self.bob.call("question.reply", id=question["id"], payload=question["payload"] * 2)
            self.assertEqual(self.answer(id), number * 2)
        self.assertEqual(self.rest("GET", "/tasks")["totalSize"], 3)
        stored = b"".join(path.read_bytes() for path in (self.broker.data / "redis").rglob("*") if path.is_file())
        self.assertIn(b"JSONRPC", stored)
        self.assertNotIn(self.token.encode(), stored + self.broker.log.read_bytes())

    def test_a_refused_message_is_parked_until_the_token_is_right(self):
        self.add(token="wrong")
        self.home.send("far", "hello")
        (notice,) = self.home.fetch(wait=PATIENCE * 1000)
        self.assertEqual(notice["type"], "shoal.dead_letter")
        self.assertIn("401", notice["payload"]["reason"])
        self.assertIn("401", self.shoal("a2a", "ls", "-s", "home").stdout)
        environment = {**self.environment, "FAR": self.token}
        self.shoal("a2a", "add", "far", self.broker.url + BASE + "/", "--secret", "FAR", "-s", "home", env=environment)
        self.home.call("message.requeue", name="far")
        self.assertEqual(self.take()["payload"], "hello")

    def test_a_task_that_fails_or_is_not_wanted_ends_on_both_sides(self):
        self.add()
        id = self.ask("one")
        self.rpc("CancelTask", id=self.take()["from"])
        self.assertIn("TASK_STATE_CANCELED", self.refusal("recipient_ended", self.answer, id).message)
        self.bob.fetch()
        for end in (
            lambda id: self.home.call("question.withdraw", id=id),
            lambda _: self.shoal("a2a", "rm", "far", "-s", "home"),
        ):
            id = self.ask("two")
            task = {"id": self.take()["from"]}
            self.home.call("message.receipt", id=id, wait=PATIENCE * 1000)
            end(id)
            self.reaching(task, "CANCELED")
            self.bob.fetch()
        self.assertEqual(self.home.call("a2a.list")["agents"], [])

    def test_a_slow_task_times_out_and_a_bad_address_adds_nobody(self):
        self.add(timeoutMs=200)
        self.assertIn("in time", self.refusal("recipient_ended", self.answer, self.ask("x")).message)
        for reason, url in (
            ("invalid_params", "ftp://127.0.0.1/"),
            ("failed", self.broker.url + "/a2a/s/eve"),
        ):
            self.refusal(reason, self.home.call, "a2a.add", name="other", url=url)
        self.assertEqual([agent["name"] for agent in self.home.call("session.get")["agents"]], ["far"])

    def test_a_team_file_names_one_and_the_run_waits_for_its_mail(self):
        self.publish()
        team = f"""
            agents:
              far: {{A2A: "{self.broker.url}{BASE}", secret: FAR, timeout: 1m}}
              near: {{command: "shoal-agent ask far first; shoal-agent send far note second"}}"""
        command = [SHOAL, "run", self.write("team.yaml", team), "--session"]
        self.assertIn("team.yaml:3: the token of 'far'", self.execute(*command, "bad", code=2).stderr)
        run = self.launch(*command, "run", env={**self.environment, "FAR": self.token})
        self.bob.call("question.reply", id=self.take()["id"], payload="the answer")
        last = self.take()
        self.broker.call("session.wait", session="run", protocol=2)
        self.bob.call("question.reply", id=last["id"])
        self.assertIn("  | the answer", self.conclude(run).stdout)


class Driven(Published, TurnCase):
    def test_a_turn_answers_a_task_unless_it_ends_awaiting_input(self):
        self.spawn("bob")
        self.token = self.lead.call("a2a.publish", name="bob")["token"]
        self.lead.call("session.limit", endWhenIdle=True)
        caller = "$(shoal-agent ps | grep -o 'a2a-[0-9a-f]\\{16\\}')"
        task = self.start(f"sh shoal-agent ask {caller} 'Which city?' --timeout 300ms; echo waiting")
        waiting = eventually(lambda: len((now := self.reaching(task, "INPUT_REQUIRED"))["history"]) == 3 and now)
        self.assertEqual(waiting["history"][1]["parts"], [{"text": "Which city?"}])
        task = self.rpc("SendMessage", message=message("sh echo sunny", taskId=task["id"]))["result"]["task"]
        self.assertEqual((state_of(task), task["artifacts"][0]["parts"]), ("COMPLETED", [{"text": "sunny"}]))
        self.await_state("bob", "idle")

    def test_a_team_file_publishes_an_agent_which_idleness_does_not_end(self):
        team = "agents:\n  bob: {agent: mock, publish: Runs commands%s}\n"
        refused = self.shoal("run", self.write("team.yaml", team % ", count: 2"), code=2)
        self.assertIn("team.yaml:2: a published agent cannot", refused.stderr)
        run = self.launch(SHOAL, "run", self.write("team.yaml", team % ""), "--session", "run")
        self.assertIn("/a2a/run/bob/", run.stderr.readline())
        self.token = self.shoal_json("a2a publish", "bob", "--session", "run")["token"]
        for line in ("sh echo one", "sh shoal-agent complete; echo done"):
            response = self.open("POST", "/a2a/run/bob/message:send", {"message": message(line)}).getresponse()
            self.assertEqual(state_of(json.load(response)["task"]), "COMPLETED")
        self.assertNotIn(self.token, self.conclude(run).stdout)
