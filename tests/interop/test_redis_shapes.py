"""Brokers on each shape of Redis that an operator may have, and on Valkey."""

import fcntl
import signal

from clients import http_request, payloads
from cluster_case import ClusterCase, patiently, status_of
from harness import OUT, SHOAL, eventually, own_address
from redis_shapes import PASSWORD, PASSWORD_IN_URL, Replicated, Shape, Sharded, find_valkey


class OnRedis(ClusterCase):
    program = "redis-server"

    def shape(self, kind):
        shape = kind(self.directory / "redis", self.program)
        self.addCleanup(shape.end)
        return shape

    def mail(self, broker, session="s"):
        return payloads(patiently(broker.join, "a", session=session, push=False).fetch(limit=1000))

    def test_an_acl_user_with_the_documented_rights(self):
        server = self.shape(Shape).add_store()
        rights = "+@read +@write +@scripting +@connection +time +wait +config|get +cluster|slots -flushall -flushdb"
        self.assertEqual(server.command("acl", "setuser", "shoal", "on", ">secret", "~shoal:*", *rights.split()), "OK")
        serve = "serve", "--listen", "127.0.0.1:0", "--redis"
        refused = self.shoal(*serve, f"redis://shoal:wrong-word@{server.name}", code=1).stderr
        self.assertRegex(refused, "cannot use Redis.*WRONGPASS")
        self.assertNotIn("wrong-word", refused)
        server.command("acl", "log", "reset")
        first, second = self.cluster(2, "--event-stream", url=f"redis://shoal:secret@{server.name}/2")
        first.team("a").send("a", 1)
        first.stop()
        self.assertEqual(self.mail(second), [1])
        self.assertEqual(server.command("acl", "log"), "")

    def broker_with_hosts(self, hosts, url):
        """It resolves names by that file alone."""
        switch = self.write("switch", "hosts: files\n")
        mounts = f"mount --bind {hosts} /etc/hosts && mount --bind {switch} /etc/nsswitch.conf"
        self.write_program("shoal", f"""exec unshare -rm sh -c '{mounts} && exec {SHOAL} "$@"' shoal "$@" """)
        return self.add_broker("node", url, "--actors", "none", program=self.directory / "shoal")

    def test_a_name_that_a_node_announces_is_looked_up_while_the_broker_goes_on_answering(self):
        redis = self.shape(Sharded).start(count=1)
        (master,), hosts = redis.masters, self.write("hosts", "")
        broker = self.broker_with_hosts(hosts, redis.url)
        broker.team("a").send("a", 1)
        master.command("config", "set", "cluster-announce-hostname", "store")
        master.command("config", "set", "cluster-preferred-endpoint-type", "hostname")
        with hosts.open("r+") as held:
            # Whoever opens a leased file waits until it is closed here. The signal that says so is a harmless one.
            fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            master.command("client", "kill", "type", "normal")
            eventually(lambda: fcntl.fcntl(held, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the lookup")
            self.assertEqual(http_request(broker.address, "GET", "/health")[0], 503)
        master.command("config", "resetstat")
        eventually(lambda: "cmdstat_cluster|slots" in master.command("info", "commandstats"), "a try after it failed")
        hosts.write_text(f"{master.address[0]} store\n")
        self.assertEqual(patiently(self.mail, broker), [1])

    def test_a_server_that_comes_back_at_another_address_is_found_by_its_name(self):
        server = self.shape(Shape).add_store("appendfsync always")
        hosts = self.write("hosts", f"{server.address[0]} store\n")
        broker = self.broker_with_hosts(hosts, f"redis://:{PASSWORD_IN_URL}@store:{server.address[1]}")
        broker.team("a").send("a", 1)
        server.kill()
        server.address = own_address()
        server.start("--bind", server.address[0])
        hosts.write_text(f"{server.address[0]} store\n")
        self.assertEqual(patiently(self.mail, broker), [1])

    def test_a_sentinel_failover_loses_nothing_that_waited_for_a_replica(self):
        redis = self.shape(Replicated).start(sentinel_count=1)
        url = redis.url.replace("@", f"@{redis.addresses()[0]}:1,")
        owner, other = self.cluster(2, "--wait-replicas", 1, url=url)
        lead = owner.team("a")
        for number in range(50):
            lead.send("a", number)
        eventually(redis.is_whole)
        lead.send("a", 50)
        owner.kill()
        redis.depose_master("kill")
        self.assertEqual(self.mail(other), list(range(51)))
        self.assertNotRegex(other.log.read_text() + str(status_of(other)), "ss(,|%2C)word")

    def test_no_reply_comes_before_the_replicas_have_it(self):
        redis = self.shape(Replicated).start(replica_count=1, sentinel_count=0)
        master, replica = redis.stores
        (broker,) = self.cluster(1, "--wait-replicas", 1, url=f"redis://:{PASSWORD}@{replica.name},{master.name}")
        lead = broker.team("a")
        replica.process.send_signal(signal.SIGSTOP)
        self.assertIn("0 of 1 replicas", self.refusal("store_unavailable", lead.send, "a", 1, key="k").message)
        self.refusal("store_unavailable", lead.send, "a", 1, key="k")
        replica.process.send_signal(signal.SIGCONT)
        patiently(lead.send, "a", 1, key="k")
        self.assertEqual(self.mail(broker), [1])

    def test_a_redis_cluster_is_resharded_under_load_without_one_refusal(self):
        redis = self.shape(Sharded).start()
        owner, other = self.cluster(2, "--event-stream", "--snapshot-bytes", "1K", url=redis.url)
        sessions = [f"s{number}" for number in range(8)]
        for session in sessions:
            owner.team("a", session=session)
        lead, count = other.join(session="s0"), 0
        for key in ["shoal:default:{s0}:journal", "shoal:default:brokers"] * 2:
            for _ in redis.move_slot(key):
                ids = [lead.start("message.send", to="a", type="t", payload=count + n) for n in range(10)]
                count += len([lead.finish(id) for id in ids])
        errors = "".join(master.command("info", "errorstats") for master in redis.masters)
        self.assertRegex(errors, "(?s)errorstat_ASK.*errorstat_MOVED|errorstat_MOVED.*errorstat_ASK")

        # While only some of a session's keys have moved, its claim has to wait.
        steps = redis.move_slot("shoal:default:{s0}:journal")
        next(steps), next(steps), next(steps)
        owner.stop()
        eventually(lambda: any("TRYAGAIN" in master.command("info", "errorstats") for master in redis.masters))
        list(steps)
        eventually(lambda: status_of(other)["sessions"] == len(sessions))
        self.assertEqual(self.mail(other, "s0"), list(range(count)))
        self.assertNotIn("unavailable", owner.log.read_text())
        self.refusal("invalid_params", other.call, "session.create", {"sessionId": "}x"}, protocol=2)

    def test_a_master_of_a_redis_cluster_fails_over_though_it_was_the_only_one_named(self):
        redis = self.shape(Sharded).start(count=2)
        replicas = [redis.add_replica(master) for master in redis.masters]
        (broker,) = self.cluster(1, url=redis.url)
        sessions = [f"s{number}" for number in range(8)]
        for session in sessions:
            broker.team("a", session=session).send("a", session)
        redis.masters[0].kill()
        replicas[0].command("cluster", "failover", "takeover")
        for session in sessions:
            patiently(broker.call, "message.send", {"to": "a", "type": "t", "key": "k"}, session=session)
        broker.options[1] = redis.url.replace(redis.masters[0].name, replicas[1].name)
        broker.crash()
        self.assertEqual(
            [self.mail(broker, session) for session in sessions], [[session, None] for session in sessions]
        )


class OnValkey(OnRedis):
    def setUp(self):
        super().setUp()
        self.program = find_valkey(OUT / "valkey")
        if not self.program:
            self.skipTest("Debian 12 has no Valkey: put valkey-server on the PATH, or micromamba to fetch it")
