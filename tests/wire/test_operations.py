"""Settings from three sources, logs, probes and metrics."""

import json
import signal
import socket

from clients import PATIENCE, http_request
from harness import KEY, SHOAL, Case, eventually


def scrape(broker, token=KEY):
    status, text = http_request(broker.address, "GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
    return status, text.decode() if isinstance(text, bytes) else text


def samples(broker):
    status, text = scrape(broker)
    assert status == 200, text
    return {name: float(value) for name, value in (line.split() for line in text.splitlines() if line[0] != "#")}


class Settings(Case):
    def test_a_flag_wins_over_a_variable_and_that_over_the_file(self):
        config = self.write("shoal.yaml", "durability: off\nmax-sessions: 7\nmax-agents: 1\nopen-sessions: true\n")
        variables = {"SHOAL_CONFIG": str(config), "SHOAL_DURABILITY": "always", "SHOAL_MAX_SESSIONS": "9"}
        broker = self.serve("--durability", "everysec", "--open-sessions=false", environment=variables)
        self.assertEqual(self.shoal_json("status")["durability"], "everysec")
        self.assertEqual(samples(broker)["shoal_sessions_limit"], 9)
        self.refusal("limit_reached", broker.team("only").call, "session.register", name="second", sandboxId="x")
        self.refusal("unauthorized", broker.join, session="other", token="anything")

    def test_the_files_data_directory_wins_over_the_variable(self):
        named = self.directory / "named"
        config = self.write("shoal.yaml", f"data-dir: {named}\nlisten: 127.0.0.1:0\n")
        self.environment["SHOAL_DATA_DIR"] = str(self.directory / "usual")
        broker = self.launch(SHOAL, "serve", "--config", config)
        self.assertIn("listening", broker.stdout.readline())
        broker.terminate()
        self.assertIn(f"data in {named}\n", self.conclude(broker).stderr)

    def test_a_bad_variable_is_named(self):
        for name, value, said in [
            ("SHOAL_RETENTION", "soon", "SHOAL_RETENTION: "),
            ("SHOAL_EVENT_STREAM", "perhaps", "SHOAL_EVENT_STREAM: 'perhaps' is neither"),
            ("SHOAL_LOG_FORMAT", "xml", "text or json"),
        ]:
            self.assertIn(said, self.shoal("serve", env={**self.environment, name: value}, code=2).stderr)


class Logs(Case):
    def test_every_line_is_json_and_systemd_is_told_of_readiness(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(str(self.directory / "notify"))
            systemd.settimeout(PATIENCE)
            data = self.directory / 'a "quoted" \\ name'
            self.environment |= {"SHOAL_LOG_FORMAT": "json", "SHOAL_DATA_DIR": str(data)}
            environment = {**self.environment, "NOTIFY_SOCKET": systemd.getsockname()}
            broker = self.launch(SHOAL, "serve", "--listen", "127.0.0.1:0", env=environment)
            self.assertEqual(systemd.recv(100), b"READY=1")
        refusal = json.loads(self.shoal("serve", code=1).stderr)
        self.assertEqual((refusal["level"], "in use" in refusal["message"]), ("error", True))
        broker.terminate()
        ended = self.conclude(broker)
        lines = [json.loads(line) for line in (ended.stdout + ended.stderr).splitlines()]
        self.assertEqual({tuple(line) for line in lines}, {("time", "level", "message")})
        self.assertTrue(any(line["message"].endswith(f"data in {data}") for line in lines))


class Monitoring(Case):
    def probes(self):
        return [http_request(self.broker.address, "GET", path)[0] for path in ("/live", "/ready", "/health")]

    def test_a_broker_without_its_store_is_live_but_not_ready(self):
        redis = self.operator_redis()
        self.serve("--redis", redis.url, "--store-timeout", "1s")
        eventually(lambda: self.probes() == [200, 200, 200])
        redis.process.send_signal(signal.SIGSTOP)
        self.assertEqual(self.probes(), [200, 503, 503])
        self.assertEqual(samples(self.broker)["shoal_store_up"], 0)
        redis.process.send_signal(signal.SIGCONT)
        eventually(lambda: self.probes() == [200, 200, 200])
        redis.command("config", "set", "maxmemory", "1")
        eventually(lambda: self.probes() == [200, 200, 503], "a full store to be ready, so that it can be drained")

    def test_metrics_take_the_api_key_or_a_key_that_opens_nothing_else(self):
        broker = self.serve(environment={"SHOAL_METRICS_KEY": "only-metrics"})
        lead = broker.team("ann")
        tokens = [KEY, "only-metrics", "", "only", lead.auth["token"], lead.tokens["ann"]]
        self.assertEqual([scrape(broker, token)[0] for token in tokens], [200, 200, 401, 401, 401, 401])
        self.refusal("unauthorized", broker.join, token="only-metrics")

    def test_metrics_count_what_happened_and_no_name_becomes_a_series(self):
        broker = self.serve()
        before = samples(broker)
        lead = broker.team("ann", "bob")
        for _ in range(3):
            lead.call("message.send", to="ann", type="note")
        self.refusal("unknown_recipient", lead.call, "message.send", to="nobody", type="note")
        lead.call("session.spawn", name="brief", command=["true"])
        lead.call("session.wait", names=["brief"])
        after = samples(broker)
        self.assertEqual(list(before), list(after))
        expected = {
            "shoal_messages_total": 3,
            "shoal_mailbox_messages": 3,
            "shoal_agents": 3,
            'shoal_sessions{state="open"}': 1,
            'shoal_errors_total{reason="unknown_recipient"}': 1,
            "shoal_sandboxes_spawned_total": 1,
            'shoal_sandboxes_ended_total{reason="exited"}': 1,
            'shoal_actor_up{kind="provider"}': 1,
        }
        self.assertEqual({name: after[name] for name in expected}, expected)
        self.assertGreater(after["process_resident_memory_bytes"], 1 << 20)
        self.assertGreater(after["shoal_store_rounds_total"], before["shoal_store_rounds_total"])
