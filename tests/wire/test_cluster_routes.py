"""AgentBox's API and A2A, asked of a broker that does not own what they are about."""

from agentbox_case import AgentBoxCase, form, next_event, skill_archive, texts
from clients import PATIENCE
from cluster_case import ClusterCase, await_roster, patiently
from harness import KEY, eventually
from test_a2a import BASE, Published, message, state_of

SECOND_KEY = "the-second-key"


class Containers(ClusterCase, AgentBoxCase):
    def test_a_container_is_made_queried_followed_and_deleted_with_either_key(self):
        self.redis = self.operator_redis()
        environment = {**self.model_environment(), "API_KEY": SECOND_KEY}
        options = self.redis.url, "--content-dir", self.directory / "shared"
        owner, self.broker = (self.add_broker(name, *options, environment=environment) for name in "ab")
        await_roster(owner, self.broker)
        self.reserve("@sandboxes", owner)
        self.reserve("@skills", self.broker)
        self.api("GET", "/api/stats", key="wrong", status=401)
        for name, key in ("pdf", KEY), ("sheets", SECOND_KEY):
            skill = self.api("POST", "/api/skills", *form(file=skill_archive(name)), status=201, key=key).json
            body = {"task": "t", "skill_ids": [skill["id"]]}
            box = "/api/containers/" + self.api("POST", "/api/containers", body, status=201, key=key).json["id"]
            log = self.log(box, key)
            self.assertIn(b"the sidecar is listening", log.read_frame()[1])
            stream = self.stream(box, "say $(ls skills) $$; sleep 600", key=key)
            said, process = texts([next_event(stream)])[0].split()
            self.assertEqual(said, name)
            stream.close()
            eventually(lambda: not texts(self.query(box, f"kill -0 {process} && say alive; result")))  # noqa: B023
            self.api("DELETE", box, status=204, key=key)
            self.assertEqual(log.close_code(), 1000)
        missing = self.api("POST", "/api/containers", {"task": "t", "skill_ids": ["absent"]}, status=500)
        self.assertIn("there is no skill 'absent'", missing.text)
        self.assertEqual(self.api("GET", "/api/stats").json["total"], 0)


class Tasks(ClusterCase, Published):
    def test_a_task_is_streamed_and_both_sides_of_it_outlive_their_broker(self):
        owner, self.broker = self.cluster(2, "--lease", "1500ms")
        self.token = owner.team("bob").call("a2a.publish", name="bob")["token"]
        owner.join(session="home").close()
        self.bob, home = self.broker.join("bob", push=False), self.broker.join(session="home", push=False)
        (interface, _) = self.rest("GET", "/.well-known/agent-card.json")["supportedInterfaces"]
        self.assertEqual(interface["url"], self.broker.url + BASE)
        self.rest("GET", "/tasks", token="wrong", status=401)
        events = self.stream("POST", "/message:stream", {"message": message("Hello")})
        self.bob.call("question.reply", id=self.take()["id"], payload="Hi")
        self.assertEqual(state_of(list(events)[-1]["statusUpdate"]), "COMPLETED")

        home.call("a2a.add", name="far", url=self.broker.url + BASE, token=self.token)
        asked = home.call("question.ask", to="far", payload="Still there?")["id"]
        question = self.take()
        owner.kill()
        self.bob = patiently(self.broker.join, "bob", push=False)
        home = patiently(self.broker.join, session="home", push=False)
        self.bob.call("question.reply", id=question["id"], payload="Yes")
        self.assertEqual(home.call("question.wait", id=asked, wait=PATIENCE * 1000)["answer"]["payload"], "Yes")
        self.assertEqual(self.rest("GET", "/tasks?pageSize=1")["totalSize"], 2)
