"""Claims, queues and questions, through the commands that agents use."""

import json
import signal

from harness import SHOAL, Case, eventually


class Context(Case):
    def test_compare_and_set_and_expiry(self):
        lead, agent = self.serve().team("a"), self.broker.join("a")
        self.assertEqual(lead.call("context.set", key="k", value=1, ifVersion=0), {"ok": True, "version": 1})
        conflict = self.refusal("version_conflict", agent.call, "context.set", key="k", value=2, ifVersion=0)
        self.assertEqual((conflict.data["version"], conflict.data["holder"]), (1, "orchestrator"))
        agent.call("context.set", key="k", value=2, ifVersion=1, ttlMs=300)
        self.broker.crash()
        eventually(lambda: self.broker.call("context.get", {"key": "k"}, protocol=2) == {"value": None, "version": 0})

    def test_w5_one_of_twenty_claims_wins_and_it_is_released_when_the_holder_ends(self):
        lead = self.serve().join(push=False)
        script = 'said=$(shoal-agent claim file.c 2>&1); shoal-agent send orchestrator result "$said"; sleep 60'
        self.shoal("spawn", "w", "--count", 20, "--", "sh", "-c", script)
        results = []
        while len(results) < 20:
            results += lead.fetch(wait=30000)
        [winner] = [result["from"] for result in results if result["payload"] == "OK"]
        self.assertEqual(sum(f"held by '{winner}'" in result["payload"] for result in results), 19)
        self.shoal("kill", winner)
        self.shoal("claim", "file.c")


class Queues(Case):
    def setUp(self):
        super().setUp()
        self.lead = self.serve().team("a", "b")

    def results(self):
        return [json.loads(line) for line in self.shoal("queue", "results", "q").stdout.splitlines()]

    def add(self, lines, *flags, code=0):
        return self.shoal("queue", "add", "q", "--from", self.write("tasks.jsonl", lines).name, *flags, code=code)

    def test_d7_jobs_longer_than_their_lease_run_once_on_both_workers(self):
        self.add("".join(f"{number}\n" for number in range(4)))
        job = 'read n; sleep 1.5; echo "{\\"n\\": $n}"'
        for worker in [self.launch_agent(name, "work", "q", "--lease", "1s", "--", "sh", "-c", job) for name in "ab"]:
            self.conclude(worker)
        self.assertEqual(self.shoal("queue", "wait", "q").stdout, "4 done, 0 failed, 0 skipped, 0 unfinished\n")
        results = self.results()
        self.assertEqual([(task["result"], task["attempt"]) for task in results], [({"n": n}, 1) for n in range(4)])
        self.assertEqual({task["worker"] for task in results}, {"a", "b"})

    def test_d8_a_worker_frozen_past_its_lease_is_refused(self):
        self.add("1\n")
        job = "touch started; until [ -e thawed ]; do sleep 0.02; done; echo stale"
        frozen = self.launch_agent("a", "work", "q", "--lease", "300ms", "--", "sh", "-c", job)
        eventually((self.directory / "started").exists)
        frozen.send_signal(signal.SIGSTOP)
        self.agent("b", "work", "q", "--", "echo", "fresh")
        self.write("thawed", "")
        frozen.send_signal(signal.SIGCONT)
        self.assertIn("lease lost", self.conclude(frozen).stderr)
        self.refusal("lease_lost", self.broker.join("a").call, "queue.finish", lease="1.1", result="stale")
        self.assertEqual([(task["result"], task["worker"]) for task in self.results()], [("fresh", "b")])

    def test_a_failure_skips_what_comes_after_it_until_it_is_retried(self):
        self.add(
            '{"key":"link","after":["compile"],"payload":"link"}\n{"key":"compile","payload":"compile"}\n',
            "--max-attempts",
            2,
        )
        self.assertIn("exited with code 1", self.agent("a", "work", "q", "--", "false").stderr)
        self.assertIn("1 failed, 1 skipped", self.shoal("queue", "wait", "q", code=1).stdout)
        self.broker.crash()
        self.shoal("queue", "retry", "q")
        self.shoal("queue", "wait", "q", "--timeout", "20ms", code=124)
        self.agent("a", "work", "q", "--", "tee", "-a", "order")
        self.assertEqual((self.directory / "order").read_text(), '"compile"\n"link"\n')
        self.assertEqual([task["attempt"] for task in self.results()], [3, 1])

    def test_a_lease_outlives_a_restart_of_the_broker(self):
        self.lead.call("queue.push", queue="q", payload=1)
        lease = self.broker.join("a").call("queue.claim", queue="q")["task"]["lease"]
        self.broker.crash()
        other = self.broker.join("b")
        self.assertEqual(other.call("queue.claim", queue="q"), {"task": None})
        self.refusal("lease_lost", other.call, "queue.finish", lease=lease)
        self.assertEqual(self.broker.join("a").call("queue.finish", lease=lease, result=2), {"ok": True})

    def test_output_that_cannot_be_stored_fails_the_task_with_the_cause(self):
        self.add('"head -c 3000000 /dev/zero"\n"printf \'\\\\377\'"\n', "--max-attempts", 1)
        self.agent("a", "work", "q", "--", "python3", "-c", "import json, os; os.system(json.loads(input()))")
        self.assertRegex(str([task["error"] for task in self.results()]), "larger than.*not UTF-8")

    def test_a_task_list_is_checked_whole_and_read_however_it_was_saved(self):
        for lines, cause in [
            ("1\n\n{nope\n", "tasks.jsonl:3: not JSON"),
            ('{"key":"a","after":["b"]}\n{"key":"b","after":["a"]}\n', "wait for each other"),
            ('1\n{"after":["typo"]}\n', 'tasks.jsonl:2: .*"typo"'),
            ('{"key":1}\n', "tasks.jsonl:1: .*--raw"),
            ("\n", "no tasks"),
        ]:
            self.assertRegex(self.add(lines, code=2).stderr, cause)
        self.assertEqual(self.shoal_json("queue ls"), [])
        for encoding in ["utf-8-sig", "utf-16"]:
            self.add('{"file": "é🐟"}\r\n\r\n  "x"'.encode(encoding))
        self.add("0\n" * 2500)
        self.assertEqual([task["payload"] for task in self.results()], [{"file": "é🐟"}, "x"] * 2 + [0] * 2500)


class Questions(Case):
    def test_a_person_answers_through_the_inbox_even_after_a_restart(self):
        self.serve().join()
        self.shoal("spawn", "a", "--", "shoal-agent", "ask", "human", "May I?")
        [question] = self.shoal_json("inbox", "--wait", 30)
        self.broker.crash()
        del self.environment["SHOAL_SESSION"]
        self.assertIn("May I?", self.shoal("inbox").stdout)
        self.shoal("reply", question["id"], "Yes.")
        self.assertEqual(self.shoal("logs", "-f", "a").stdout, "Yes.\n")
        self.assertEqual(self.shoal_json("inbox"), [])

    def test_only_the_one_who_was_asked_may_answer_and_only_once(self):
        lead = self.serve().team("a", "b", "c")
        asker = self.launch_agent("a", "ask", "b", '{"sum":[1,2]}')
        [question] = json.loads(self.agent("b", "recv", "--wait", 30).stdout)
        self.assertEqual((question["payload"], question["expectsReply"]), ({"sum": [1, 2]}, True))
        outsider = self.broker.join(token=lead.tokens["c"])
        self.refusal("forbidden", outsider.call, "question.reply", id=question["id"], payload=4)
        self.refusal("not_found", outsider.call, "question.wait", id=question["id"])
        self.agent("b", "reply", question["id"], 3)
        self.assertIn("was answered", self.agent("b", "reply", question["id"], 5, code=1).stderr)
        self.assertEqual(self.conclude(asker).stdout, "3\n")

    def test_a_question_ends_when_its_recipient_does(self):
        self.serve().team("a")
        self.agent("a", "ask", "human", "anyone?", "--timeout", "50ms", code=124)
        self.shoal("spawn", "rude", "--", "shoal-agent", "recv", "--wait", 60)
        self.assertIn("'rude' has ended", self.conclude(self.launch(SHOAL, "ask", "rude", "well?"), 1).stderr)
