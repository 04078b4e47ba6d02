"""A broker with db9's stand-in, and one PostgreSQL for a class of tests."""

import secrets
import unittest
from urllib.parse import quote

from harness import Case
from standins.db9 import Db9
from standins.postgres import PROGRAMS, Postgres

PASSWORD = "p@ss/wörd:42"
PSQL = PROGRAMS + "psql -XAt"


class ServiceCase(Case):
    @classmethod
    def setUpClass(cls):
        if not PROGRAMS:
            raise unittest.SkipTest("it needs postgresql-15")
        cls.postgres = cls.enterClassContext(Postgres())

    def setUp(self):
        super().setUp()
        self.db9 = self.enterContext(Db9(postgres=self.postgres))

    def start(self, environment=None):
        self.serve(environment={**self.db9.environment, **(environment or {})})
        self.broker.call("session.create", {"sessionId": "s"}, protocol=2)

    def call(self, method, **params):
        return self.broker.call(method, params, protocol=2)

    def new_url(self, host="127.0.0.1", query=""):
        self.database = f"d{secrets.token_hex(4)}"
        self.postgres.add_database(self.database, self.database, PASSWORD)
        return (
            f"postgres://{self.database}:{quote(PASSWORD, safe='')}@{host}:{self.postgres.port}/{self.database}{query}"
        )

    def add(self, name="main", **how):
        return self.call("service.add", name=name, url=self.new_url(**how))

    def sql(self, sql, name="main", **more):
        return self.call("service.sql", name=name, sql=sql, **more)

    def run_agent(self, *flags, script, **options):
        return self.shoal("run", *flags, "--", "sh", "-c", script, **options)

    def sleepers(self):
        return int(self.postgres.run("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
