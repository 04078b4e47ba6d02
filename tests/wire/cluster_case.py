"""Several brokers on one Redis."""

import json
import signal

from clients import Refused
from harness import Broker, Case, eventually

MASTER_KEY = {"SHOAL_MASTER_KEY": "5e" * 32}


def patiently(function, *arguments, **keywords):
    """As a client would: it tries again while the store is unavailable."""

    def attempt():
        try:
            return [function(*arguments, **keywords)]
        except Refused as refused:
            if refused.reason != "store_unavailable":
                raise

    return eventually(attempt)[0]


def status_of(broker):
    return broker.call("broker.status", session=None, protocol=2)


def await_roster(*brokers):
    def is_whole(broker):
        return [other["reachable"] for other in status_of(broker)["brokers"]] == [True] * len(brokers)

    eventually(lambda: all(map(is_whole, brokers)), "the brokers to find each other")


def new_broker(directory, name, url, *options, **more):
    (directory / name).mkdir()
    more["environment"] = {**MASTER_KEY, **(more.get("environment") or {})}
    return Broker(directory / name, "--redis", url, "--no-busy-poll", *options, **more)


class ClusterCase(Case):
    def add_broker(self, name, url, *options, **more):
        broker = new_broker(self.directory, name, url, *options, **more)
        self.addCleanup(broker.dispose)
        self.addCleanup(lambda: broker.process and broker.process.send_signal(signal.SIGCONT))
        return broker.start()

    def cluster(self, count, *options, url=None):
        if not url:
            self.redis = self.operator_redis("--appendonly", "yes")
        brokers = [self.add_broker(f"node{n}", url or self.redis.url, *options) for n in range(count)]
        await_roster(*brokers)
        return brokers

    def owner_of(self, session):
        return self.redis.command("get", f"shoal:default:{{{session}}}:owner").split(" ")[0]

    def reserve(self, session, broker):
        """So that the session is made there, whichever broker is asked."""
        node = status_of(broker)["node"]
        term = json.loads(self.redis.command("get", "shoal:default:brokers"))["brokers"][node]["term"]
        self.redis.command("set", f"shoal:default:{{{session}}}:owner", f"{node} {term}")

    def aim_commands_at(self, broker):
        self.broker, self.environment = broker, {**broker.environment, "SHOAL_SESSION": "s"}
