"""Tenants over nng, in webhooks, in a backup, on a container engine and at a hosted provider."""

import json
import queue

from clients import PATIENCE, request
from engine import IMAGE, Engine
from every_store import EveryStore
from harness import eventually, own_address
from origin import Origin
from standins.e2b import E2B
from tenant_case import TenantCase, add_tenant, archive_of, operator_of, upload


class Doors(TenantCase):
    def over_nng(self, method, params=None, **auth):
        text = json.dumps({**request(method, params), "auth": {"sessionId": "s", **auth}})
        reply = json.loads(self.execute("nngcat", "--req", "--dial", self.url, "--data", text, "--raw").stdout)
        return reply.get("result") or reply["error"]["data"]["reason"]

    def test_nng_keeps_tenants_apart_and_counts_guesses(self):
        self.url = "tcp://{}:{}".format(*own_address())
        operator, acme, _ = self.three("--nng", self.url, "--max-login-failures", 2)
        leads = {"s ": operator.team(), "@acme:s ": acme.team()}
        for topic, lead in leads.items():
            events = f"ipc://{self.broker.data}/events.sock"
            listener = self.launch("nngcat", "--sub", "--dial", events, "--subscribe", topic, "--raw", "--count", 1)
            while listener.poll() is None:
                for name, other in leads.items():
                    other.call("context.set", key=name, value=name)
            self.assertEqual(json.loads(self.conclude(listener).stdout.removeprefix(topic))["key"], topic)
            lead.call("context.set", key="whose", value=topic)
        self.assertEqual(self.over_nng("context.get", {"key": "whose"}, token=acme.key)["value"], "@acme:s ")
        self.assertEqual(self.over_nng("context.keys", token=acme.key, tenant="default"), "forbidden")
        reasons = [self.over_nng("context.keys", token=token) for token in ["first", "second", operator.key]]
        self.assertEqual(reasons, ["unauthorized", "unauthorized", "rate_limited"])

    def test_a_webhook_has_only_its_own_tenants_events(self):
        operator, acme, _ = self.three()
        posts = queue.Queue()
        origin = Origin(answer=lambda post: (posts.put(json.loads(b"".join(post.pieces()))), post.reply(b"")))
        self.addCleanup(origin.close)
        operator.call("tenant.set", tenant="acme", grants=["host-network"])
        lead, operators = acme.team("a"), operator.team("a")
        lead.call("webhook.add", url=origin.url, types="message.*")
        for number in range(2):
            operators.send("a", "the operator's")
            lead.send("a", number)
            event = posts.get(timeout=PATIENCE)
            self.assertEqual(event["payload"], number)
        eventually(lambda: lead.call("webhook.list")["webhooks"][0]["cursor"] >= event["seq"])


class OnDocker(TenantCase):
    def test_volumes_and_snapshots_of_one_name_stay_apart_in_the_engine(self):
        self.serve(environment={"DOCKER_HOST": Engine(self).host})
        both = [operator_of(self.broker), add_tenant(self.broker, "acme", grants=["docker"])]
        volumes = [{"id": "data", "mountPath": "/data"}]
        for number, who in enumerate(both):
            who.call("volume.create", id="data", provider="docker")
            who.call("sandbox.create", name="box", provider="docker", image=IMAGE, volumes=volumes)
            who.exec("box", f"echo {number} >/data/v; echo {number} >/workspace/kept")
            who.call("sandbox.snapshot", name="box", snapshotId="first")
            who.call("sandbox.destroy", name="box")
        for number, who in enumerate(both):
            seen = who.run("cat /data/v /workspace/kept", provider="docker", snapshot="first", volumes=volumes)
            self.assertEqual(seen, f"{number}\n" * 2)


class OnHosted(TenantCase):
    def test_a_hosted_agent_reaches_its_own_tenant_and_no_sweep_takes_it(self):
        self.serve(environment=self.enterContext(E2B()).environment)
        operator, acme = operator_of(self.broker), add_tenant(self.broker, "acme", grants=["hosted"])
        operators, lead = operator.team(), acme.team()
        acme.call("workspace.write", workspace="app", path="f", text="file\n")
        command = ["sh", "-c", "shoal-agent recv --wait 60000 && cp f g && shoal-agent context set k 1"]
        lead.call("session.spawn", name="a", command=command, provider="e2b", workspace={"name": "app"})
        self.assertEqual(operator.call("sandbox.gc")["removed"], [])
        lead.send("a")
        self.assertEqual(lead.call("session.wait")["completions"][0]["status"], "success")
        self.assertEqual([who.call("context.keys")["keys"] for who in (operators, lead)], [[], ["k"]])
        self.assertEqual(acme.call("workspace.read", workspace="app", path="g")["text"], "file\n")

    def test_a_hosted_volume_is_the_tenants_and_the_node_and_its_ledger_stay_the_brokers(self):
        self.serve(environment=self.enterContext(E2B()).environment)
        acme = add_tenant(self.broker, "acme", grants=["hosted"])
        acme.call("volume.create", id="v", provider="e2b")
        self.assertEqual([volume["id"] for volume in acme.call("volume.list")["volumes"]], ["v"])
        self.assertEqual(operator_of(self.broker).call("volume.list")["volumes"], [])
        acme.call("volume.delete", id="v")
        self.assertEqual([path.name for path in self.broker.data.glob("tenants/acme/**/*")], ["volumes"])


class Backups(EveryStore):
    def test_a_tenants_key_sessions_workspaces_and_skills_are_restored(self):
        acme = add_tenant(self.serve(), "acme")
        acme.team().call("context.set", key="k", value="kept")
        acme.call("workspace.write", workspace="app", path="f", text="file\n")
        skill = "---\nname: craft\ndescription: d\n---\n"
        acme.call("skill.add", transferId=upload(acme, archive_of("SKILL.md", skill)))
        acme = acme.at(self.restored(self.back_up()))
        self.assertEqual(acme.call("context.get", sessionId="s", key="k")["value"], "kept")
        seen = acme.run("cat f skills/craft/SKILL.md", workspace={"name": "app"}, skills=["craft"])
        self.assertRegex(seen, "(?s)file.*craft")
