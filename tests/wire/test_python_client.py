"""The Python client, against a real broker."""

import importlib.util
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from client_case import ClientCase
from harness import KEY, ROOT, eventually

SOURCE = ROOT / "agent-client/python"
sys.path.insert(0, str(SOURCE))
from shoal import Agent, Orchestrator, ShoalError  # noqa: E402

SOON = 20


class Python(ClientCase):
    def team(self, *options):
        self.serve(*options)
        self.lead = Orchestrator.create("s", url=self.broker.url, token=KEY)
        self.token = self.lead.register("zoë 李")
        self.pool = ThreadPoolExecutor(4)
        self.addCleanup(self.pool.shutdown, wait=False)
        return self.lead, self.join(self.broker.url)

    def join(self, url, **more):
        return Agent(**{"url": url, "session": "s", "name": "zoë 李", "token": self.token, "patience": SOON, **more})

    def failure(self, reason, function, *arguments, **keywords):
        with self.assertRaises(ShoalError) as caught:
            function(*arguments, **keywords)
        self.assertEqual(caught.exception.reason, reason, caught.exception)
        return caught.exception

    def test_a_message_is_acknowledged_only_after_it_was_handled(self):
        lead, agent = self.team("--ack-timeout", "200ms")
        sent = lead.send(agent.name, "job", {"text": "héllo 🐟"})
        with self.assertRaises(KeyError):
            for message in agent.messages():
                message.payload["missing"]
        self.assertEqual(lead.call("message.receipt", id=sent)["state"], "seen")
        again = agent.receive(SOON)
        self.assertEqual((again.id, again.sender, again.deliveries), (sent, "orchestrator", 2))
        self.assertEqual(again.payload, {"text": "héllo 🐟"})
        agent.ack(again)
        lead.broadcast("news")
        lead.send(agent.name, "stop", steer=True)
        got = [(message.type, message.to, message.is_steer) for message in agent.messages(0)]
        self.assertEqual(got, [("stop", agent.name, True), ("news", None, False)])
        self.assertEqual(lead.call("session.get")["mailCount"], 0)

    def test_questions_context_topics_and_events(self):
        lead, agent = self.team()
        self.failure("timed_out", agent.ask, "orchestrator", "Go?", timeout=0, key="q")
        lead.reply(lead.receive(), False)
        self.assertIs(agent.ask("orchestrator", "Go?", timeout=SOON, key="q"), False)
        version = agent.set("plan", [1], if_version=0)
        self.assertEqual(self.failure("version_conflict", lead.set, "plan", 2, if_version=0).data["version"], version)
        self.assertEqual(lead.get("plan"), ([1], version))
        lead.delete("plan", if_version=version)
        self.assertEqual(agent.get("plan"), (None, 0))
        heard = self.pool.submit(lambda: [(each.topic, each.payload) for each in lead.subscribe("build.*")])
        first, *_ = [agent.publish(topic, 1) for topic in ("build.arm", "other", "build.x86")]
        self.assertEqual([each.topic for each in agent.subscribe(">", after=first, timeout=0)], ["other", "build.x86"])
        agent.complete("No luck.", status="failure")
        self.assertEqual(lead.wait()[agent.name].status, "failure")
        lead.close()
        self.assertEqual(heard.result(SOON), [("build.arm", 1), ("build.x86", 1)])
        self.assertEqual([event["type"] for event in lead.events("context.*")], ["context.set", "context.deleted"])
        self.assertIsNone(lead.receive())

    def test_work_renews_its_lease_and_records_failures(self):
        lead, agent = self.team()
        handlers = {"slow": lambda: time.sleep(1.3) or "late", "bad": lambda: 1 / 0, "odd": object}
        for key in handlers:
            lead.push("jobs", key=key, max_attempts=1)
        agent.work("jobs", lambda task: handlers[task.key](), lease=1)
        slow, bad, odd = lead.call("queue.tasks", queue="jobs")["tasks"]
        self.assertEqual((slow["state"], slow["result"]), ("done", "late"))
        self.assertEqual((bad["state"], bad["error"]), ("failed", "ZeroDivisionError: division by zero"))
        self.assertIn("not JSON serializable", odd["error"])

    def test_an_orchestrator_reads_logs_and_kills(self):
        lead, _ = self.team()
        self.assertEqual(lead.spawn("w", "echo out; exec sleep 600"), ["w"])
        self.assertEqual(next(lead.logs("w", follow=True)).data, b"out\n")
        self.assertEqual([(piece.stream, piece.data) for piece in lead.logs("w")], [("stdout", b"out\n")])
        self.assertEqual(self.failure("timed_out", lead.wait, "w", timeout=0).data["pending"], ["w"])
        lead.kill("w")
        self.assertEqual(lead.wait("w")["w"].reason, "killed")
        names = lead.spawn("x", "echo err >&2; exit 3", count=2)
        self.assertEqual([piece.stream for piece in lead.logs(names[1], follow=True)], ["stderr"])
        self.assertEqual([ended.exit_code for ended in lead.wait(*names).values()], [3, 3])

    def test_errors_name_their_cause(self):
        lead, agent = self.team()
        self.failure("unknown_recipient", agent.send, "nobody", "x")
        self.failure("unknown_method", agent.call, "no.such")
        self.failure("too_large", agent.send, "orchestrator", "x", "x" * 20_000_000)
        self.failure("unauthorized", self.join(self.broker.url, token="wrong").get, "k")
        self.failure("invalid_params", self.join, "ftp://127.0.0.1")
        hasty = self.join(self.broker.url, patience=0.05)
        hasty.get("k")
        self.broker.stop()
        self.failure("unavailable", hasty.set, "k", 1)
        self.failure("unavailable", self.join(self.broker.url, patience=3600).get, "k")

    def test_a_lost_reply_is_repeated_only_where_that_is_safe(self):
        lead, _ = self.team()
        agent = self.join(self.lose_replies("message.send", "message.recv", "context.set"))
        agent.send(agent.name, "once")
        self.assertEqual([message.type for message in agent.messages(0)], ["once"])
        self.failure("outcome_unknown", agent.set, "k", 1)
        self.assertEqual(len(list(lead.events("context.set", timeout=0))), 1)

    def test_threads_and_waits_outlive_a_killed_broker(self):
        lead, agent = self.team()
        got = {}

        def read():
            for message in agent.messages():
                got[message.id] = message.payload

        def send(start):
            return [lead.send(agent.name, "n", number) for number in range(start, start + 30)]

        waiter, reader = self.pool.submit(lead.wait), self.pool.submit(read)
        senders = [self.pool.submit(send, start) for start in (0, 30)]
        for count in (3, 12):
            eventually(lambda count=count: len(got) >= count)
            self.broker.crash()
        sent = [number for sender in senders for number in sender.result(SOON)]
        eventually(lambda: not lead.call("session.get")["mailCount"])
        self.assertEqual(got, dict(zip(sent, range(60), strict=True)))
        agent.complete("Done.")
        self.assertEqual(waiter.result(SOON)[agent.name].summary, "Done.")
        lead.close()
        reader.result(SOON)

    def test_the_installed_package_runs_the_documented_example_in_a_sandbox(self):
        if not all(map(importlib.util.find_spec, ("pip", "setuptools", "wheel"))):
            self.skipTest("building the package needs python3-pip, python3-setuptools and python3-wheel")
        shutil.copytree(SOURCE, self.directory / "source")
        offline = ("--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile")
        self.execute(sys.executable, "-m", "pip", "install", *offline, "--target", "app", "./source")
        self.assertTrue((self.directory / "app/shoal/py.typed").exists())
        self.serve_with_key_file()
        self.run_documented_example("python", "py", sys.executable)
