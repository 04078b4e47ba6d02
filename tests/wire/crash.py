"""SIGKILLs the broker, Redis and libshoal clients under load, and counts what became of each confirmed message."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from harness import BUILD, Broker, eventually

PAIRS = 3


class Client:
    """One role, played by a succession of processes that all append to one file."""

    def __init__(self, environment, directory, name, recipient=None):
        self.environment = {**environment, "SHOAL_AGENT": name}
        self.name, self.recipient, self.path = name, recipient, directory / name
        self.generation = 0
        self.start()

    def start(self):
        self.generation += 1
        words = ["send", self.recipient, f"{self.name}.{self.generation}", "1000000"] if self.recipient else ["receive"]
        with self.path.open("ab") as output:
            self.process = subprocess.Popen([BUILD / "tests/host", *words], env=self.environment, stdout=output)

    def kill(self):
        self.process.kill()
        assert self.process.wait() == -signal.SIGKILL, f"{self.name} had failed by itself"

    def lines(self):
        return self.path.read_text().splitlines()


def await_progress(senders):
    before = sum(sender.path.stat().st_size for sender in senders)
    eventually(lambda: sum(sender.path.stat().st_size for sender in senders) > before, "a confirmed message")


def wreak_havoc(broker, senders, receivers, kill_count, chooser):
    kills = Counter()
    for _ in range(kill_count):
        await_progress(senders)
        time.sleep(chooser.uniform(0, 0.1))
        victim = chooser.choice(["broker", "redis", "broker and redis", "sender", "receiver"])
        kills[victim] += 1
        if victim == "redis":
            os.kill(broker.redis_pid(), signal.SIGKILL)
            eventually(lambda: broker.health() == 200)
        elif victim.startswith("broker"):
            broker.crash(redis_too=victim != "broker")
        else:
            client = chooser.choice(senders if victim == "sender" else receivers)
            client.kill()
            client.start()
    return kills


def tally(senders, receivers):
    confirmed = {line for sender in senders for line in sender.lines()}
    arrivals, last_number = defaultdict(list), {}
    counts = Counter(confirmed=len(confirmed))
    for payload, id, deliveries in (line.split() for receiver in receivers for line in receiver.lines()):
        stream, number = payload.split(":")
        if arrivals[payload]:
            counts["repeated"] += 1
            counts["stored twice"] += id != arrivals[payload][0]
            counts["unmarked repeats"] += deliveries == "1"
        else:
            # One that is marked as a repeat was first offered to a connection that the reader had already left.
            is_late = int(number) < last_number.get(stream, -1)
            counts["out of order" if deliveries == "1" else "overtaken"] += is_late
            last_number[stream] = max(int(number), last_number.get(stream, -1))
        arrivals[payload].append(id)
    counts.update(delivered=len(arrivals), lost=len(confirmed - arrivals.keys()))
    return counts


def crash_test(directory, kill_count, seed):
    broker = Broker(directory, "--snapshot-bytes", "1K", "--max-events", 20, "--max-deliveries", 9999)
    clients = []
    try:
        broker.start().team(*(f"{role}{pair}" for role in ["from", "to"] for pair in range(PAIRS)), push=False)
        # With the socket's path a client waits for a broker that is down, as it does in a sandbox.
        environment = {**broker.agent_environment(""), "SHOAL_SOCKET": broker.data / "run/broker.sock"}
        clients += (Client(environment, directory, f"from{pair}", f"to{pair}") for pair in range(PAIRS))
        clients += (Client(environment, directory, f"to{pair}") for pair in range(PAIRS))
        senders, receivers = clients[:PAIRS], clients[PAIRS:]
        kills = wreak_havoc(broker, senders, receivers, kill_count, random.Random(seed))
        for sender in senders:
            sender.kill()
        eventually(lambda: broker.health() == 200 and not broker.call("session.get")["mailCount"], "empty mailboxes")
        oldest = broker.redis("xrange", "shoal:default:{s}:journal", "-", "+", "count", 1).split()[0]
        assert oldest != "1-1", "no snapshot was written, so recovery from one was not tested"
        return kills, tally(senders, receivers)
    finally:
        for client in clients:
            client.process.kill()
            client.process.wait()
        broker.dispose()


FAULTS = ["lost", "stored twice", "unmarked repeats", "out of order"]


def main():
    seed = int(os.environ.get("SHOAL_SEED", random.randrange(1 << 32)))
    print(f"seed {seed}", flush=True)
    with tempfile.TemporaryDirectory(prefix="shoal-crash-") as directory:
        kills, counts = crash_test(Path(directory), int(sys.argv[1]) if sys.argv[1:] else 120, seed)
    print(f"{kills.total()} kills:", ", ".join(f"{victim} {count}" for victim, count in sorted(kills.items())))
    print(", ".join(f"{name} {counts[name]}" for name in ["confirmed", "delivered", "repeated", "overtaken", *FAULTS]))
    return any(counts[fault] for fault in [*FAULTS, "overtaken"])


if __name__ == "__main__":
    sys.exit(main())
