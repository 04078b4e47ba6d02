"""Services: db9's and any other PostgreSQL, from the API key and from sandboxes."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from clients import Refused
from cluster_case import await_roster, new_broker
from harness import SHOAL, eventually
from service_case import PASSWORD, PSQL, ServiceCase
from standins.e2b import E2B

CREATE = r"POST /customer/databases$"


class Db9Services(ServiceCase):
    def test_a_database_is_made_branched_queried_and_destroyed(self):
        self.start()
        for self.db9.speaks_as_sandbank in (False, True):
            self.assertEqual(self.shoal_json("service create", "main")["state"], "ready")
            self.shoal("service", "sql", "main", "CREATE TABLE t AS SELECT 1 AS n, 'é' AS word")
            self.assertEqual(self.shoal_json("service branch", "main", "copy")["parent"], "main")
            self.sql("INSERT INTO t VALUES (2, 'two')", "copy")
            self.assertEqual(self.shoal("service", "sql", "main", "TABLE t").stdout, "n  word\n1  é\n")
            self.assertEqual(self.sql("TABLE t", "copy")["rows"], [[1, "é"], [2, "two"]])
            self.assertIn("nowhere", str(self.refusal("failed", self.sql, "TABLE nowhere")))
            self.assertEqual([row["name"] for row in self.call("service.list")["services"]], ["main", "copy"])
            self.assertIn("copy", self.shoal("service", "ls", "--db9").stdout)
            self.refusal("already_exists", self.call, "service.create", name="main")
            del self.db9.databases[self.call("service.get", name="copy")["databaseId"]]
            self.assertEqual(self.call("service.get", name="copy")["state"], "terminated")
            for name in ("copy", "main", "main"):
                self.shoal("service", "destroy", name)
            self.assertEqual((self.db9.alive, self.call("service.list")["services"]), (0, []))

    def test_no_fault_makes_two(self):
        self.start()
        faults = [{"status": 502, "after": True}, {"drop": True, "after": True}, {"cut": True}, {"body": b"<html>"}]
        for count, fault in enumerate([*faults, {"status": 429, "retry_after": 0}], 1):
            met = self.db9.inject(CREATE, **fault)
            self.db9.inject(r"GET /customer/databases$", status=503, retry_after=0)
            self.assertEqual(self.call("service.create", name=f"d{count}")["state"], "ready", fault)
            self.assertEqual((self.db9.created, met.times), (count, 0), fault)

    def test_a_create_that_did_not_end_is_taken_up_again(self):
        self.start()
        self.db9.inject(CREATE, status=500)
        self.refusal("outcome_unknown", self.call, "service.create", name="main")
        self.db9.settle = 1000
        self.refusal("timed_out", self.call, "service.create", name="main", timeoutMs=100)
        self.assertIn("not ready", self.run_agent("--service", "main", script="true", code=1).stderr)
        self.broker.crash()
        self.db9.advance(1000)
        self.shoal("service", "create", "main")
        self.assertEqual(self.db9.created, 1)

    def test_racing_creates_make_one(self):
        def create(_):
            try:
                return self.call("service.create", name="main")["state"]
            except Refused as refused:
                return refused.reason

        self.start()
        with ThreadPoolExecutor(6) as pool:
            self.assertIn("ready", list(pool.map(create, range(6))))
        self.assertEqual(self.db9.created, 1)

    def test_refusals_say_why_and_leave_nothing(self):
        self.start()
        self.db9.inject(CREATE, status=403)
        self.refusal("forbidden", self.call, "service.create", name="main")
        self.assertEqual(self.call("service.list")["services"], [])
        self.refusal("invalid_params", self.call, "service.create", name="../main")
        self.db9.fails_to_create = True
        self.assertIn("failed to create", self.shoal("service", "create", "main", code=1).stderr)
        self.shoal("service", "destroy", "main")
        self.assertEqual(self.db9.alive, 0)

    def test_a_statement_is_never_sent_twice(self):
        self.start()
        self.call("service.create", name="main")
        self.sql("CREATE TABLE t (n int)")
        self.db9.inject("/sql", status=502, after=True)
        self.refusal("outcome_unknown", self.sql, "INSERT INTO t VALUES (1)")
        self.assertEqual(self.sql("TABLE t")["rows"], [[1]])

    def test_an_existing_database_without_a_password_is_reached_with_a_token(self):
        self.start()
        self.db9.is_passwordless = True
        made = self.call("service.create", name="old")
        self.shoal("service", "rm", "old")
        self.assertIn("--db9 old", self.shoal("service", "create", "old", code=1).stderr)
        self.shoal("service", "add", "main", "--db9", "old")
        script = f"echo $DB9_DATABASE_ID $DB9_DATABASE_NAME $PGPASSWORD; {PSQL} -c 'SELECT 7'"
        for provider in ("local", "process"):
            printed = self.run_agent("--provider", provider, "--service", "main", script=script).stdout
            self.assertEqual(printed, f"{made['databaseId']} old ***REDACTED***\n7\n")


class UrlServices(ServiceCase):
    def test_results_are_typed_and_bounded(self):
        self.start()
        self.add()
        values = """SELECT 1; SELECT true, 9007199254740993, 'NaN'::float, '{"a":[1]}'::jsonb, NULL, '12'"""
        self.assertEqual(self.sql(values)["rows"], [[True, 9007199254740993, "NaN", {"a": [1]}, None, "12"]])
        cut = self.sql("CREATE TABLE t (n int); INSERT INTO t SELECT generate_series(1, 5000) RETURNING n", limit=2)
        self.assertEqual((cut["rows"], cut["rowCount"], cut["truncated"]), ([[1], [2]], 5000, True))
        large = self.sql("SELECT repeat('x', 1 << 20) FROM t LIMIT 6")
        self.assertEqual((len(large["rows"]), large["truncated"]), (3, True))
        self.refusal("too_large", self.sql, "SELECT repeat('x', 100 << 20)")
        self.refusal("unsupported", self.sql, "COPY t FROM STDIN")
        self.refusal("invalid_params", self.sql, "BEGIN; DELETE FROM t")
        self.assertIn("42P01", str(self.refusal("failed", self.sql, "DELETE FROM t; TABLE nowhere")))
        script = self.write("wide.sql", "\ufeffSELECT count(*)\r\n" + ", 0" * 30 + " FROM t;\r\n")
        self.assertIn("\n5000 ", self.shoal("service", "sql", "main", "--file", script).stdout)

    def test_a_statement_ends_at_its_time_limit_or_when_interrupted(self):
        self.start()
        self.add()
        self.shoal("service", "sql", "main", "--timeout", "1s", "SELECT pg_sleep(600)", code=124)
        eventually(lambda: not self.sleepers())
        command = self.launch(SHOAL, "service", "sql", "main", "--timeout", "10m", "SELECT pg_sleep(600)")
        eventually(self.sleepers)
        command.send_signal(signal.SIGINT)
        self.conclude(command, 130)
        eventually(lambda: not self.sleepers())

    def test_a_bad_url_is_refused_without_being_quoted(self):
        self.start()
        good = self.new_url()
        for reason, url in [
            ("invalid_params", good.replace("postgres:", "mysql:")),
            ("invalid_params", good.replace("%40", "%zz")),
            ("invalid_params", good.replace(quote(PASSWORD, safe=""), PASSWORD)),
            ("invalid_params", good + "?colour=blue"),
            ("unavailable", good.replace("%40", "")),
            ("unavailable", good + f"?sslmode=verify-full&sslrootcert={self.postgres.certificate}"),
        ]:
            self.assertNotIn("rd:42", str(self.refusal(reason, self.call, "service.add", name="main", url=url)))
        self.shoal("service", "add", "main", "--secret", "URL", env={**self.environment, "URL": good + "\r\n"})
        self.refusal("unsupported", self.call, "service.branch", name="copy", **{"from": "main"})

    def test_a_sandbox_with_no_network_reaches_its_database_and_no_other(self):
        self.start({"SSL_CERT_FILE": str(self.postgres.certificate)})
        self.add(host="localhost", query="?sslmode=verify-full&channel_binding=require")
        first = self.database
        self.add("other", query="?sslmode=disable")
        script = f"""
            {PSQL} -c 'SELECT current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'
            PGTZ=Asia/Tokyo {PSQL} "$B_DATABASE_URL" -c 'SELECT current_database()' -c 'SHOW TimeZone'
            {PSQL} -c 'CREATE TABLE t (line text)'; seq 300000 | {PSQL} -c 'COPY t FROM STDIN'
            {PSQL} -c 'TABLE t' | tail -n 1
            {PSQL} -d postgres -c 'SELECT 1' 2>&1 | grep -o 'may reach only the database'
            {PSQL} -p {self.postgres.port} -c 'SELECT 1' 2>&1 | grep -o 'Connection refused'
            {PSQL} -c 'SELECT pg_sleep(600)' 2>/tmp/said & sleeper=$!
            until {PSQL} -c 'SELECT wait_event FROM pg_stat_activity' | grep -q PgSleep; do sleep 0.05; done
            kill -INT $sleeper; wait; grep -o 'due to user request' /tmp/said"""
        printed = self.run_agent("--service", "main", "--service", "other:B", script=script).stdout.splitlines()
        expected = [f"{first}|t", self.database, "Asia/Tokyo", "CREATE TABLE", "COPY 300000", "300000"]
        self.assertEqual(
            printed, [*expected, "may reach only the database", "Connection refused", "due to user request"]
        )

    def test_the_password_is_nowhere_in_clear(self):
        self.start()
        self.add()
        self.call("service.create", name="hosted")
        script = 'env; shoal-agent context set leak "$DATABASE_URL $PGPASSWORD $B_DATABASE_URL"'
        self.shoal("spawn", "a", "--service", "main", "--service", "hosted:B", "--", "sh", "-c", script)
        self.shoal("wait", "a")
        commands = [
            "logs a",
            "context get leak",
            "events",
            "ps",
            "service ls",
            "service get main",
            "events -s @services",
        ]
        shown = "".join(self.shoal(*command.split(), "--json").stdout for command in commands)
        self.assertEqual(self.call("context.get", key="leak")["value"].count("***REDACTED***"), 3)
        stored = b"".join(path.read_bytes() for path in self.broker.data.rglob("*") if path.is_file())
        everything = stored + (shown + self.broker.log.read_text()).encode()
        self.assertIn(b"@services", stored)
        passwords = [row.password for row in self.db9.databases.values()]
        for secret in [PASSWORD, quote(PASSWORD, safe=""), self.db9.key, *passwords]:
            self.assertNotIn(secret.encode(), everything)

    def test_an_agent_has_only_its_own_services(self):
        self.start()
        self.add("other")
        self.add()
        script = f"""
            shoal-agent spawn greedy --service other -- true 2>&1 | grep -o 'only its own services'
            shoal-agent spawn bare -- sh -c 'test -z "$DATABASE_URL"' >/dev/null
            shoal-agent spawn child --service main:X -- sh -c '{PSQL} $X_DATABASE_URL -c "CREATE TABLE t ()"' >&2
            shoal-agent wait bare child >/dev/null"""
        printed = self.run_agent("--service", "main", "--grant", "spawn", script=script).stdout
        self.assertEqual((printed, self.sql("TABLE t")["rowCount"]), ("only its own services\n", 0))
        token = self.call("session.register", name="outsider", sandboxId="x")["token"]
        for method in ("service.sql", "service.list", "actor.unseal"):
            params = {"name": "main", "sql": "SELECT 1", "text": "x"}
            self.refusal("forbidden", self.broker.call, method, params, name="outsider", token=token, protocol=2)

    def test_a_spawn_checks_its_services(self):
        self.start()
        self.add()
        for reason, services in [
            ("not_found", ["absent"]),
            ("invalid_params", ["main", "main"]),
            ("invalid_params", ["main:1x"]),
            ("invalid_params", [{"id": "main", "url": "x"}]),
            ("limit_reached", [f"main:P{number}" for number in range(9)]),
        ]:
            self.refusal(reason, self.call, "session.spawn", name="a", command=["true"], services=services)
        wanted = {"env": {"A_PGUSER": "overridden"}, "services": [{"id": "main", "envPrefix": "A"}]}
        self.call("session.spawn", name="a", command="echo $A_PGUSER", **wanted)
        self.shoal("wait", "a")
        self.assertEqual(self.shoal("logs", "a").stdout, self.database + "\n")

    def test_a_team_file_names_services(self):
        self.start()
        self.add()
        self.sql("CREATE TABLE t (n int)")
        agent = {"services": ["main"], "count": 2, "command": f"{PSQL} -c 'INSERT INTO t VALUES (1)'"}
        self.shoal("run", self.write("team.yaml", json.dumps({"agents": {"writer": agent}})))
        self.assertEqual(self.sql("TABLE t")["rowCount"], 2)

    def test_a_task_names_services(self):
        self.start()
        self.add()
        task = {"command": f"{PSQL} -c 'SELECT 7'", "createConfig": {"services": ["main"]}}
        self.assertEqual(self.shoal("task", "run", self.write("task.json", json.dumps({"task": task}))).stdout, "7\n")
        said = self.shoal("task", "run", "--service", "main:A", "--command", "echo $A_PGUSER").stdout
        self.assertEqual(said, self.database + "\n")

    def test_the_brokers_own_password_is_not_lent_to_a_url_without_one(self):
        self.start({"PGPASSWORD": PASSWORD})
        url = self.new_url().replace(":" + quote(PASSWORD, safe=""), "")
        self.assertIn("no password", self.refusal("unavailable", self.call, "service.add", name="a", url=url).message)

    def test_every_broker_of_a_cluster_has_the_service(self):
        redis = self.operator_redis()
        first, second = brokers = [new_broker(self.directory, name, redis.url) for name in ("first", "second")]
        for broker in brokers:
            self.addCleanup(broker.dispose)
            broker.start()
        await_roster(*brokers)
        first.call("service.add", {"name": "main", "url": self.new_url()}, session=None, protocol=2)
        second.call("session.create", {"sessionId": "s"}, protocol=2)
        self.environment = {**first.environment, "SHOAL_SESSION": "s"}
        self.shoal("spawn", "a", "--service", "main", "--", *PSQL.split(), "-c", "SELECT current_database()")
        self.shoal("wait", "a")
        self.assertEqual(self.shoal("logs", "a").stdout, self.database + "\n")

    def test_a_hosted_sandbox_connects_through_the_gateway_or_directly(self):
        self.start(self.enterContext(E2B(host_ports=[self.postgres.port])).environment)
        self.add()
        flags, script = ("--provider", "e2b", "--service", "main"), f'{PSQL} -c "SELECT $PGPORT"'
        self.assertEqual(self.run_agent(*flags, script=script).stdout, "7470\n")
        self.assertEqual(self.run_agent(*flags, "--network", "host", script=script).stdout, f"{self.postgres.port}\n")
