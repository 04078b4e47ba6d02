"""What is confirmed is in Redis: through crashes, snapshots and a store that fails."""

import os
import re
import select
import shutil
import signal

from clients import Closed, frame, payloads, request
from harness import KEY, Broker, Case, eventually, is_running

JOURNAL = "shoal:default:{s}:journal"


def send_many(socket, count, to="a", padding=""):
    for start in range(0, count, 250):
        ids = [
            socket.start("message.send", to=to, type="t", payload=[n, padding])
            for n in range(start, min(start + 250, count))
        ]
        for id in ids:
            socket.finish(id)


def numbers_in_mailbox(broker, name="a"):
    agent, numbers = broker.join(name, push=False), []
    while messages := agent.fetch(limit=1000):
        numbers += [message["payload"][0] for message in messages]
    return numbers


class Crashes(Case):
    def test_d1_every_confirmed_message_survives_killing_broker_and_redis(self):
        send_many(self.serve().team("a"), 1000)
        self.broker.crash(redis_too=True)
        self.assertEqual(numbers_in_mailbox(self.broker), list(range(1000)))

    def test_d1_redis_flushes_before_it_answers_and_the_reply_waits_for_that(self):
        trace = self.directory / "trace"
        self.write_program(
            "bin/redis-server",
            f"exec {shutil.which('strace')} -D -o {trace} -s 999 "
            f'-e trace=write,fdatasync {shutil.which("redis-server")} "$@"',
        )
        lead = self.serve(environment={"PATH": f"{self.directory}/bin"}).team("a")
        agent, redis = self.broker.join("a"), self.broker.redis_pid()
        os.kill(redis, signal.SIGSTOP)
        id = lead.start("message.send", to="a", type="t", payload="needle")
        early = select.select([lead.connection, agent.connection], [], [], 0.3)[0]
        os.kill(redis, signal.SIGCONT)
        self.assertEqual(early, [])
        lead.finish(id)
        self.broker.stop()
        self.assertRegex(
            trace.read_text(), r'write\((\d+), [^\n]*needle[^\n]*\nfdatasync\(\1\) += 0\nwrite\(\d+, "\$\d'
        )

    def test_d1_weak_settings_of_an_operators_redis_are_named_at_start(self):
        redis = self.operator_redis("--appendonly", "no", "--maxmemory-policy", "allkeys-lru")
        self.serve("--redis", redis.url)
        self.assertRegex(self.broker.log.read_text(), r"(?s)no append log.*can be lost.*evicts keys")
        self.assertIn("no append log", self.shoal("doctor", code=1).stdout)

    def test_d2_a_reader_is_told_of_an_entry_that_the_store_lost(self):
        lead = self.serve().team("a")
        for number in range(1, 101):
            lead.send("a", number)
            if number == 50:
                fiftieth = self.broker.redis("xrevrange", JOURNAL, "+", "-", "count", 1).split()[0]
        self.assertEqual(self.broker.redis("xdel", JOURNAL, fiftieth), "1")
        for _ in range(2):
            self.broker.crash()
            gap = {"firstMissingId": 50, "lastMissingId": 50}
            self.assertEqual(payloads(self.broker.join("a").pending()), [*range(1, 50), gap, *range(51, 101)])
        self.assertEqual(self.broker.join().call("message.receipt", id=50), {"state": "dropped"})
        self.assertIn("session.damaged", self.shoal("events").stdout)

    def test_a_session_that_cannot_be_read_is_left_alone_and_a_newer_format_stops_the_start(self):
        self.serve().team("a")
        self.broker.join(session="sound")
        self.broker.redis("xdel", JOURNAL, "1-1")
        self.broker.crash()
        self.assertIn("cannot be read", self.refusal("failed", self.broker.join).message)
        self.assertEqual(
            {s["sessionId"]: s["state"] for s in self.shoal_json("session ls")}, {"s": "damaged", "sound": "open"}
        )
        self.broker.redis("xadd", "shoal:default:{new}:journal", "1-1", "records", "\x02")
        self.broker.stop()
        self.assertIn("format 2", self.shoal("serve", "--listen", "127.0.0.1:0", code=1).stderr)

    def test_snapshots_bound_the_journal_and_lose_nothing(self):
        lead = self.serve("--snapshot-bytes", "64K", "--max-events", 100).team("a", "b")
        send_many(lead, 3000, padding="x" * 300)
        lead.call("message.broadcast", type="t", payload=[3000])
        for number in range(400):
            lead.call("context.set", key="churn", value=[number, "y" * 50000])
        self.assertLess(int(self.broker.redis("memory", "usage", JOURNAL, "samples", 0)), 8 << 20)
        self.broker.crash(redis_too=True)
        self.assertEqual(numbers_in_mailbox(self.broker), list(range(3001)))
        self.assertEqual(numbers_in_mailbox(self.broker, "b"), [3000])
        self.assertEqual(self.broker.join().call("context.get", key="churn")["version"], 400)

    def test_snapshots_come_to_rest_where_names_outweigh_payloads(self):
        lead = self.serve("--snapshot-bytes", "1K", "--max-events", 10).team("a")
        for id in [lead.start("message.send", to="a", type="t" * 250, payload=[n]) for n in range(1000)]:
            lead.finish(id)
        self.broker.stop()
        self.assertEqual(numbers_in_mailbox(self.broker.start()), list(range(1000)))

    def test_everysec_survives_the_broker_and_off_survives_a_clean_stop(self):
        send_many(self.serve("--durability", "everysec").team("a", "b"), 500)
        self.broker.options = ["--durability", "off"]
        self.broker.crash()
        lead = self.broker.join()
        churn = frame(request("context.set", {"key": "churn", "value": "y" * 100000}, None))
        lead.write(churn * 200)
        send_many(lead, 500, "b")
        self.broker.stop()
        self.broker.start()
        self.assertEqual([numbers_in_mailbox(self.broker, name) for name in "ab"], [list(range(500))] * 2)
        self.assertEqual(self.broker.join().call("context.get", key="churn")["version"], 200)

    def test_everysec_loses_nothing_to_redis_dying_alone(self):
        send_many(self.serve("--durability", "everysec").team("a"), 2000)
        os.kill(self.broker.redis_pid(), signal.SIGKILL)
        eventually(lambda: "is back" in self.broker.log.read_text() and self.broker.health() == 200)
        self.broker.crash()
        self.assertEqual(numbers_in_mailbox(self.broker), list(range(2000)))

    def test_the_private_redis_ends_with_the_broker_and_returns_if_it_dies_alone(self):
        lead = self.serve().team("a")
        lead.send("a", [0])
        first = self.broker.redis_pid()
        os.kill(first, signal.SIGKILL)
        eventually(lambda: "is back" in self.broker.log.read_text())
        lead.send("a", [1])
        for end in [self.broker.kill, self.broker.stop]:
            redis = self.broker.redis_pid()
            end()
            eventually(lambda redis=redis: not is_running(redis))
            self.broker.start()
        self.assertEqual(numbers_in_mailbox(self.broker), [0, 1])

    def test_a_second_broker_on_the_same_directory_is_refused(self):
        self.serve()
        refused = self.shoal("serve", "--listen", "127.0.0.1:0", code=1)
        self.assertIn(f"in use by another broker (pid {self.broker.process.pid})", refused.stderr)
        self.assertEqual(self.broker.health(), 200)

    def test_a_second_broker_needs_the_master_key_and_then_finds_the_sessions(self):
        redis = self.operator_redis()
        lead = self.serve("--redis", redis.url).team("a")
        lead.send("a", [0])
        stranger = self.shoal("serve", "--listen", "127.0.0.1:0", "--data-dir", "strange", "--redis", redis.url, code=1)
        self.assertIn("another master key", stranger.stderr)
        (self.directory / "heir").mkdir()
        master_key = {"SHOAL_MASTER_KEY": (self.broker.data / "master-key").read_text().strip()}
        heir = Broker(self.directory / "heir", "--redis", redis.url, environment=master_key)
        self.addCleanup(heir.dispose)
        heir.start()
        heir.join(token=lead.auth["token"]).send("a", [1])
        self.broker.stop()
        heir.crash()
        self.assertEqual(numbers_in_mailbox(heir), [0, 1])

    def test_an_operators_redis_over_tcp_with_a_password(self):
        host, port = Broker(self.directory).address
        self.operator_redis("--port", str(port), "--bind", host, "--requirepass", "p@ss", "--appendonly", "yes")
        send_many(self.serve("--redis", f"redis://:p%40ss@{host}:{port}/3").team("a"), 3)
        self.broker.crash()
        self.assertEqual(numbers_in_mailbox(self.broker), [0, 1, 2])
        self.assertNotIn("ss@", self.broker.log.read_text() + self.shoal("status").stdout)


class FailingStore(Case):
    def setUp(self):
        super().setUp()
        self.redis = self.operator_redis()

    def ride_out(self, break_store, mend_store):
        lead = self.serve("--redis", self.redis.url, "--store-timeout", "2s").team("a")
        agent = self.broker.join("a", protocol=1)
        lead.call("context.set", key="k", value="stored")
        lead.call("session.spawn", name="w", command=["shoal-agent", "recv", "--wait", "60"])
        break_store()
        writes = [
            lead.start("context.set", key="k", value="unstored"),
            lead.start("message.send", to="a", type="t", key="m"),
        ]
        read = agent.start("context.get", key="k")
        for id in writes:
            self.refusal("store_unavailable", lead.finish, id)
        while read not in agent.replies:
            agent.sort_next()
        self.assertNotIn("unstored", str(agent.replies) + str(agent.notifications))
        self.refusal("store_unavailable", lead.send, "a")
        self.assertEqual(self.broker.health(), 503)
        self.assertIn("store", self.shoal("send", "a", "t", code=1).stderr)
        mend_store()
        eventually(lambda: self.broker.health() == 200)
        lead.call("message.send", to="a", type="t", key="m")
        self.assertEqual([message["type"] for message in agent.pending() if "type" in message], ["t"])
        lead.send("w")
        self.assertEqual(lead.call("session.wait", names=["w"])["completions"][0]["status"], "success")
        value = lead.call("context.get", key="k")["value"]
        self.broker.crash()
        self.assertEqual(self.broker.join().call("context.get", key="k")["value"], value)
        return value

    def test_redis_down(self):
        self.assertEqual(self.ride_out(self.redis.kill, self.redis.start), "stored")

    def test_redis_hung(self):
        signal_redis = self.redis.process.send_signal
        self.ride_out(lambda: signal_redis(signal.SIGSTOP), lambda: signal_redis(signal.SIGCONT))

    def test_redis_full(self):
        def limit(size):
            return lambda: self.redis.command("config", "set", "maxmemory", size)

        self.assertEqual(self.ride_out(limit(1), limit(0)), "stored")

    def test_a_redis_filled_by_mail_can_be_drained_even_after_a_restart(self):
        lead = self.serve("--redis", self.redis.url).team("a")
        self.redis.command("config", "set", "maxmemory", "8mb")
        self.refusal("store_unavailable", lambda: [lead.send("a", [n, "x" * 50000]) for n in range(1000)])
        self.broker.crash()
        self.assertEqual(self.broker.health(), 503)
        agent, numbers = self.broker.join("a", push=False), []
        while messages := agent.fetch(limit=10):
            agent.call("message.ack", ids=[message["id"] for message in messages])
            numbers += [message["payload"][0] for message in messages]
        self.assertEqual(numbers, list(range(max(len(numbers), 50))))
        eventually(lambda: self.broker.health() == 200)
        agent.send("a")

    def test_what_a_hung_redis_stored_after_all_is_announced(self):
        lead = self.serve("--redis", self.redis.url, "--store-timeout", "2s").team("a", protocol=1)
        agent, late = self.broker.join("a"), self.broker.socket()
        self.redis.process.send_signal(signal.SIGSTOP)
        self.assertIn("may or may not", self.refusal("store_unavailable", agent.call, "sandbox.complete").message)
        self.refusal("store_unavailable", late.call, "session.auth", sessionId="s", token=KEY)
        self.redis.process.send_signal(signal.SIGCONT)
        eventually(lambda: self.broker.health() == 200)
        agent.call("sandbox.complete")
        self.assertEqual([note["state"] for note in lead.pending()], ["completed"])
        self.assertTrue(late.call("session.auth", sessionId="s", token=KEY)["ok"])

    def test_an_agent_whose_registration_was_never_stored_is_sent_away(self):
        lead = self.serve("--redis", self.redis.url).join()
        ghost, retrier = self.broker.socket(), self.broker.socket()
        self.redis.process.send_signal(signal.SIGSTOP)
        lead.start("session.register", name="b", sandboxId="x")
        self.shoal("status")
        auths = [
            ghost.start("session.auth", sessionId="s", token=KEY, sandboxName="b"),
            retrier.start("session.auth", sessionId="s", token=KEY),
        ]
        self.shoal("status")
        self.redis.kill()
        for socket, auth in zip([ghost, retrier], auths, strict=True):
            self.refusal("store_unavailable", socket.finish, auth)
        self.redis.start()
        with self.assertRaises(Closed):
            while True:
                ghost.exchange(request("message.recv"))
        eventually(lambda: self.broker.health() == 200)
        self.assertTrue(retrier.call("session.auth", sessionId="s", token=KEY)["ok"])

    def test_mail_fetched_by_a_batch_that_an_outage_spoiled_is_offered_again(self):
        self.serve("--redis", self.redis.url).team("a").send("a", [0])
        agent = self.broker.join("a", push=False)
        agent.write(frame([request("message.recv"), request("topic.read", {"pattern": ">", "wait": 30000}, 2)]))
        agent.pending()
        self.redis.kill()
        self.redis.start()
        eventually(lambda: "is back" in self.broker.log.read_text())
        self.broker.call("topic.publish", {"topic": "t"})
        self.assertEqual([reply["error"]["data"]["reason"] for reply in agent.read()], ["store_unavailable"] * 2)
        self.assertEqual(payloads(agent.fetch()), [[0]])

    def test_health_finds_a_full_store_before_any_send_does(self):
        self.serve("--redis", self.redis.url)
        self.redis.command("config", "set", "maxmemory", 1)
        self.assertEqual(self.broker.health(), 503)
        self.assertIn("OOM", self.shoal("status", code=1).stdout)

    def test_a_redis_that_comes_back_empty_is_filled_from_memory(self):
        send_many(self.serve("--redis", self.redis.url).team("a"), 10)
        self.redis.kill()
        shutil.rmtree(self.redis.directory / "appendonlydir")
        self.redis.start()
        eventually(
            lambda: re.search("(?s)from memory.*is back", self.broker.log.read_text()) and self.broker.health() == 200
        )
        self.broker.crash()
        self.assertEqual(numbers_in_mailbox(self.broker), list(range(10)))

    def test_with_durability_off_an_outage_is_ridden_out_from_memory(self):
        lead = self.serve("--redis", self.redis.url, "--durability", "off").team("a")
        self.redis.kill()
        send_many(lead, 10)
        self.assertEqual(self.broker.health(), 200)
        eventually(lambda: "unavailable" in self.broker.log.read_text())
        self.redis.start()
        eventually(lambda: "is back" in self.broker.log.read_text())
        self.broker.stop()
        self.assertEqual(numbers_in_mailbox(self.broker.start()), list(range(10)))
