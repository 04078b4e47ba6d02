"""Protocol 2: acknowledgements, redelivery, dead letters, receipts and back-pressure."""

import json

from clients import frame, payloads, request
from harness import Case, eventually


def summary(messages):
    return [(message["payload"], message["deliveries"]) for message in messages]


class Delivery(Case):
    def test_the_backlog_is_pushed_within_a_window_unless_declined(self):
        lead = self.serve().team("a")
        ids = [lead.send("a", number)["id"] for number in range(5)]
        self.assertEqual(self.broker.join("a", push=False).pending(), [])
        agent = self.broker.join("a", window=2)
        self.assertEqual(summary(agent.pending()), [(0, 1), (1, 1)])
        self.assertEqual(agent.call("message.ack", ids=[ids[1], 999]), {"ok": True})
        self.assertEqual(summary(agent.pending()), [(2, 1)])

    def test_what_a_closed_socket_left_is_offered_again_in_order(self):
        lead = self.serve().team("a")
        ids = [lead.send("a", number)["id"] for number in range(3)]
        first = self.broker.join("a")
        first.call("message.ack", ids=ids[1:2])
        second = self.broker.join("a")
        self.assertEqual(second.pending(), [])
        first.close()
        self.assertEqual(summary([second.notification(), second.notification()]), [(0, 2), (2, 2)])

    def test_what_http_fetched_comes_back_after_the_deadline(self):
        self.serve("--ack-timeout", "200ms").team("a").send("a", "m")
        for deliveries in [1, 2]:
            fetched = self.broker.call("message.recv", {"wait": 30000}, name="a", protocol=2)["messages"]
            self.assertEqual(summary(fetched), [("m", deliveries)])

    def test_d3_recv_acknowledges_only_what_it_has_written_out(self):
        lead = self.serve().team("a")
        id = lead.send("a", "x" * 500000)["id"]
        stuck = self.launch_agent("a", "recv")
        stuck.stdout.read(1)
        stuck.kill()
        with open("/dev/full", "w") as full:
            self.assertIn("cannot write", self.agent("a", "recv", "--wait", 30, stdout=full, code=1).stderr)
        [message] = json.loads(self.agent("a", "recv", "--wait", 30).stdout)
        self.assertEqual((message["id"], message["deliveries"]), (id, 3))
        self.assertEqual(self.agent("a", "recv").stdout, "[]\n")

    def test_d4_an_acknowledged_message_does_not_repeat_after_a_restart(self):
        lead, agent = self.serve().team("a"), self.broker.join("a")
        agent.call("message.ack", ids=[lead.send("a", 1)["id"]])
        self.broker.crash()
        self.broker.join().send("a", 2)
        self.assertEqual(summary(self.broker.join("a").pending()), [(2, 1)])

    def test_d5_a_key_survives_a_restart_and_a_second_hand_over_is_marked(self):
        lead, agent = self.serve().team("a", "b"), self.broker.join("a")
        lead.start("message.send", to="a", type="t", payload="once", key="k1")
        id = agent.notification()["id"]
        self.broker.crash(redis_too=True)
        self.assertEqual(self.broker.join().send("a", "again", key="k1")["id"], id)
        self.broker.join("b").send("a", "another sender's", key="k1")
        self.assertEqual(summary(self.broker.join("a").pending()), [("once", 2), ("another sender's", 1)])

    def test_d6_a_message_that_kills_its_handler_is_parked_alone_and_can_be_requeued(self):
        lead = self.serve("--max-deliveries", 3).team("a")
        poison = lead.send("a", "m1")["id"]
        lead.send("a", "m2")
        for deliveries in [1, 2, 3]:
            handler = self.broker.join("a")
            self.assertEqual(summary([handler.notification()]), [("m1", deliveries)])
            handler.close()
            eventually(lambda: not lead.call("session.get")["agents"][0]["connected"])
        notice = lead.notification()
        self.assertEqual((notice["type"], notice["payload"]["id"]), ("shoal.dead_letter", poison))
        self.broker.crash()
        handler = self.broker.join("a")
        self.assertEqual(payloads(handler.pending()), ["m2"])
        self.assertEqual([entry["message"]["id"] for entry in self.shoal_json("parked")], [poison])
        self.shoal("requeue", poison)
        self.assertEqual(handler.notification()["id"], poison)

    def test_d9_a_wrong_or_ended_recipient_is_refused_and_nothing_is_stored(self):
        lead = self.serve().team("reviewer")
        self.shoal("spawn", "gone", "--", "false")
        self.shoal("wait", "gone", code=1)
        before = lead.call("session.get")["lastEventSeq"]
        self.assertRegex(self.shoal("send", "reveiwer", "t", code=1).stderr, "valid names.*reviewer")
        self.assertRegex(self.agent("reviewer", "send", "gone", "t", code=1).stderr, "ended.*failure.*exited")
        self.assertEqual(lead.call("session.get")["lastEventSeq"], before)

    def test_a_full_mailbox_refuses_and_so_does_a_whole_broadcast(self):
        lead = self.serve("--max-mailbox-messages", 2).team("a", "b", protocol=1)
        lead.send("b", 1)
        lead.send("b", 2)
        self.refusal("mailbox_full", lead.send, "b", 3)
        self.refusal("mailbox_full", lead.call, "message.broadcast", type="t")
        self.assertEqual(
            [payloads(self.broker.call("message.recv", name=name)["messages"]) for name in "ab"], [[], [1, 2]]
        )

    def test_receipts_go_from_stored_to_seen_to_done(self):
        lead, agent = self.serve().team("a"), self.broker.join("a")
        late = self.shoal("send", "a", "t", "--until", "seen", "--timeout", "100ms", code=124)
        self.assertIn("stored, not seen", late.stderr)
        self.assertIn("oldestUnseenMs", self.shoal_json("ps")[0])
        id = agent.notification()["id"]
        seen, done = (lead.start("message.receipt", id=id, until=until, wait=30000) for until in ["seen", "done"])
        agent.call("message.seen", ids=[id])
        self.assertEqual(lead.finish(seen), {"state": "seen"})
        agent.call("message.ack", ids=[id])
        self.assertEqual(lead.finish(done), {"state": "done"})

    def test_a_sender_learns_of_mail_that_its_recipient_ended_without_reading(self):
        lead = self.serve().team("a")
        self.shoal("spawn", "deaf", "--", "sleep", 60)
        ids = [lead.send(name)["id"] for name in ["deaf", "a"]]
        waits = [lead.start("message.receipt", id=id, wait=30000) for id in ids]
        self.shoal("kill", "deaf")
        lead.call("session.unregister", name="a")
        self.assertEqual([lead.finish(wait)["state"] for wait in waits], ["unread", "dropped"])
        notices = [note["payload"]["ids"] for note in lead.pending() if note.get("type") == "shoal.undelivered"]
        self.assertEqual(notices, [[id] for id in ids])


class BackPressure(Case):
    def flood(self, lead, count):
        for number in range(count):
            lead.send("slow", [number, "x" * 100000])

    def test_a_stalled_socket_slows_nobody_and_resumes_in_order(self):
        lead = self.serve("--durability", "everysec").team("slow", "fast", protocol=1)
        slow, fast = self.broker.join("slow", protocol=1), self.broker.join("fast", protocol=1)
        self.flood(lead, 300)
        lead.send("fast", "prompt")
        self.assertEqual(fast.notification()["payload"], "prompt")
        self.assertGreater(lead.call("session.get")["agents"][0]["mail"], 100)
        self.assertEqual([slow.notification()["payload"][0] for _ in range(300)], list(range(300)))

    def test_what_never_reached_a_vanished_socket_stays_in_the_mailbox(self):
        lead = self.serve("--durability", "everysec").team("slow", protocol=1)
        slow = self.broker.join("slow", protocol=1)
        self.flood(lead, 300)
        unwritten = lead.call("session.get")["agents"][0]["mail"]
        slow.close()
        eventually(lambda: not lead.call("session.get")["agents"][0]["connected"])
        agent, numbers = self.broker.join("slow", protocol=1), []
        while messages := agent.fetch():
            numbers += [message["payload"][0] for message in messages]
        self.assertGreater(unwritten, 100)
        self.assertEqual(numbers, list(range(300 - unwritten, 300)))

    def test_a_client_that_asks_without_reading_is_paused_not_buffered(self):
        lead = self.serve().join()
        lead.call("context.set", key="big", value="x" * 500000)
        greedy = self.broker.join(push=False)
        reads = b"".join(frame(request("context.get", {"key": "big"}, id)) for id in range(200))
        greedy.write(reads + frame(request("context.set", {"key": "reached", "value": 1}, 200)))
        self.assertEqual(greedy.read()["id"], 0)
        self.assertIsNone(lead.call("context.get", key="reached")["value"])
        self.assertEqual([greedy.read()["id"] for _ in range(200)], list(range(1, 201)))

    def test_waiting_calls_cannot_all_answer_at_length_to_a_socket_that_does_not_read(self):
        lead, greedy = self.serve().join(), self.broker.join(push=False)
        waits = [greedy.start("topic.read", pattern=">", wait=30000) for _ in range(100)]
        greedy.pending()
        lead.call("topic.publish", topic="t", payload="x" * 1000000)
        self.assertEqual(len(greedy.finish(waits[0])["messages"]), 1)
        self.refusal("limit_reached", greedy.finish, waits[-1])

    def test_a_socket_that_reads_no_notifications_is_closed_with_a_reason(self):
        lead = self.serve("--durability", "off").team("deaf")
        deaf = self.broker.join("deaf")
        for _ in range(120):
            if lead.call("session.get")["agents"][0]["connected"]:
                lead.call("context.set", key="k", value="x" * 1000000)
        self.assertEqual(deaf.close_code(), 1013)
