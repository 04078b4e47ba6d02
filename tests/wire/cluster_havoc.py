"""Three brokers and a replicated Redis under load, while brokers are killed, stopped, frozen and cut off, and Redis
fails over. It runs in a network namespace of its own, with one more for each broker.

libshoal clients, given every broker's URL, show whether a confirmed message is lost. A counter in each session shows
two owners: only then can one version be confirmed twice, or a read go back behind a write that was confirmed before it.
"""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from clients import Refused, Socket
from cluster_case import await_roster, new_broker, patiently, status_of
from crash import FAULTS, Client, await_progress, tally
from harness import CLEAN_ENVIRONMENT, KEY, SHOAL, Redis, end_process, eventually
from redis_shapes import Replicated

SESSIONS = [f"s{number}" for number in range(6)]
HUB = "10.77.0.1"
TWO_OWNERS = ["stale reads", "versions given twice"]
MISHAPS = (Refused, OSError)


def ip(*words, inside=()):
    subprocess.run([*inside, "ip", *words], env=CLEAN_ENVIRONMENT, check=True)


def join(broker, session):
    """By the unix socket, which no partition cuts."""
    socket = Socket(str(broker.data / "run/broker.sock"))
    try:
        socket.call("session.auth", sessionId=session, token=KEY, protocol=2, push=False, create=False)
    except MISHAPS:
        socket.close()
        raise
    return socket


class Witness:
    """Keeps what has been confirmed of each session's counter."""

    def __init__(self):
        self.lock, self.counts = threading.Lock(), Counter()
        self.latest, self.versions = Counter(), set()

    def start(self, socket, session, method):
        """Sends the request, and returns a function that judges its reply."""
        floor, id = self.latest[session], socket.start(method, key="counter")

        def judge():
            version = socket.finish(id)["version"]
            with self.lock:
                self.counts["reads" if method == "context.get" else "writes"] += 1
                if method == "context.get":
                    self.counts["stale reads"] += version < floor
                    return
                self.counts["versions given twice"] += (session, version) in self.versions
                self.versions.add((session, version))
                self.latest[session] = max(self.latest[session], version)

        return judge

    def write(self, broker, session):
        with contextlib.suppress(*MISHAPS), contextlib.closing(join(broker, session)) as socket:
            self.start(socket, session, "context.set")()
            return True

    def watch(self, broker, session, method, is_over):
        while not is_over.wait(0.05):
            with contextlib.suppress(*MISHAPS), contextlib.closing(join(broker, session)) as socket:
                while not is_over.wait(0.05):
                    self.start(socket, session, method)()

    @contextlib.contextmanager
    def ambush(self, broker, sessions):
        """Gives a function that sends requests on sockets opened beforehand. Their replies are judged at the end."""
        with contextlib.ExitStack() as stack:
            asked = list(itertools.product(sessions, ["context.get", "context.set"]))
            sockets = [stack.enter_context(contextlib.closing(join(broker, session))) for session, _ in asked]
            judges = []

            def spring():
                for socket, (session, method) in zip(sockets, asked, strict=True):
                    with contextlib.suppress(*MISHAPS):
                        judges.append(self.start(socket, session, method))

            yield spring
            for judge in judges:
                with contextlib.suppress(*MISHAPS):
                    judge()


class Havoc:
    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        self.witness, self.pauses = Witness(), {}
        ip("link", "add", "name", "hub", "up", "type", "bridge")
        ip("address", "add", f"{HUB}/24", "dev", "hub")
        ports = itertools.count(6400)
        self.redis = Replicated(directory / "redis", addresses=lambda: (HUB, next(ports)))
        stack.callback(self.redis.end)
        self.redis.start()
        self.brokers = [self.start_broker(number) for number in range(3)]
        await_roster(*self.brokers)

    def start_broker(self, number):
        holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE)
        self.stack.callback(end_process, holder)
        holder.stdout.readline()
        inside, host, cable = (
            ["nsenter", f"--net=/proc/{holder.pid}/ns/net"],
            f"10.77.0.{10 + number}",
            f"cable{number}",
        )
        ip("link", "add", "name", cable, "type", "veth", "peer", "name", "eth0", "netns", str(holder.pid))
        ip("link", "set", cable, "master", "hub", "up")
        ip("address", "add", f"{host}/24", "dev", "eth0", inside=inside)
        ip("link", "set", "eth0", "up", inside=inside)
        program = self.directory / f"shoal{number}"
        program.write_text(f'#!/bin/sh\nexec {" ".join(inside)} {SHOAL} "$@" --listen 0.0.0.0:7462\n')
        program.chmod(0o755)
        options = "--wait-replicas", 1, "--snapshot-bytes", "64K", "--max-events", 20, "--max-deliveries", 9999
        broker = new_broker(self.directory, f"node{number}", self.redis.url, *options, program=program)
        broker.address, broker.url, broker.cable = (host, 7462), "http://127.0.0.1:7462", cable
        self.stack.callback(broker.dispose)
        self.stack.callback(lambda: broker.process and broker.process.send_signal(signal.SIGCONT))
        return broker.start()

    def start_load(self):
        urls = ["http://{}:{}".format(*broker.address) for broker in self.brokers]
        self.senders, self.receivers, self.is_over = [], [], threading.Event()
        for number, session in enumerate(SESSIONS):
            names = f"from{number}", f"to{number}"
            self.brokers[number % 3].team(*names, session=session, push=False).close()
            for clients, name, recipient in (self.senders, *names), (self.receivers, names[1], None):
                urls.append(urls.pop(0))
                identity = {"SHOAL_URL": ",".join(urls), "SHOAL_SESSION": session, "SHOAL_TOKEN": KEY}
                clients.append(Client({**CLEAN_ENVIRONMENT, **identity}, self.directory, name, recipient))
                self.stack.callback(end_process, clients[-1].process)
        for watched in itertools.product(self.brokers, SESSIONS, ["context.get", "context.set"]):
            threading.Thread(target=self.witness.watch, args=(*watched, self.is_over), daemon=True).start()
        self.stack.callback(self.is_over.set)

    def await_service(self, name, started, brokers):
        for session in SESSIONS:
            eventually(lambda session=session: self.witness.write(brokers[0], session), f"{session} after {name}")
        self.pauses[name] = max(self.pauses.get(name, 0), time.monotonic() - started)

    def strike_broker(self, name, harm, mend):
        victim, *others = sorted(self.brokers, key=lambda broker: -status_of(broker)["sessions"])
        with self.witness.ambush(victim, SESSIONS) as spring:
            started = time.monotonic()
            harm(victim)
            self.await_service(name, started, others)
            spring()
            mend(victim)

    def strike_redis(self, name, how):
        eventually(self.redis.is_whole, "the replicas and Sentinels to be ready")
        started = time.monotonic()
        deposed = self.redis.depose_master(how)
        self.await_service(name, started, self.brokers)
        self.redis.bring_back(deposed)

    def strike(self, name):
        def plug(*words):
            return lambda broker: ip("link", "set", broker.cable, *words)

        def send(number):
            return lambda broker: broker.process.send_signal(number)

        ways = {
            "kill": (self.strike_broker, lambda broker: broker.kill(), lambda broker: broker.start()),
            "stop": (self.strike_broker, lambda broker: broker.stop(), lambda broker: broker.start()),
            "freeze": (self.strike_broker, send(signal.SIGSTOP), send(signal.SIGCONT)),
            "partition": (self.strike_broker, plug("nomaster"), plug("master", "hub")),
            "Redis killed": (self.strike_redis, "kill"),
            "Redis frozen": (self.strike_redis, "freeze"),
        }
        ways[name][0](name, *ways[name][1:])
        for broker, session in itertools.product(self.brokers, SESSIONS):
            eventually(lambda broker=broker, session=session: self.witness.write(broker, session), "every broker")
        for sender in self.senders:
            await_progress([sender])

    def count_mail(self):
        return sum(patiently(self.brokers[0].call, "session.get", session=name)["mailCount"] for name in SESSIONS)

    def drain(self):
        self.is_over.set()
        for sender in self.senders:
            sender.kill()
        while left := self.count_mail():
            eventually(lambda left=left: self.count_mail() < left, "the receivers")
        return tally(self.senders, self.receivers) + self.witness.counts


def show_that_two_owners_are_seen(directory, stack):
    """Strikes a frozen broker off the roster while its lease still runs, which Redis itself never would."""
    redis, witness = Redis(directory / "redis"), Witness()
    stack.callback(redis.kill)
    old = new_broker(directory, "old", redis.url, "--lease", "1h")
    stack.callback(old.dispose)
    old.start().join()
    with witness.ambush(old, ["s"]) as spring:
        old.process.send_signal(signal.SIGSTOP)
        stack.callback(old.process.send_signal, signal.SIGCONT)
        roster = json.loads(redis.command("get", "shoal:default:brokers"))
        redis.command("set", "shoal:default:brokers", json.dumps({**roster, "brokers": {}}))
        new = new_broker(directory, "new", redis.url)
        stack.callback(new.dispose)
        assert witness.write(new.start(), "s")
        spring()
        old.process.send_signal(signal.SIGCONT)
    return witness.counts


def show_that_loss_is_seen(directory, stack):
    """Kills a broker that confirms from memory, together with a Redis that has heard nothing of it."""
    redis = Redis(directory / "redis")
    stack.callback(redis.kill)
    broker = new_broker(directory, "node", redis.url, "--durability", "off")
    stack.callback(broker.dispose)
    broker.start().team("from", "to")
    broker.stop()
    broker.start()
    redis.kill()
    sender = Client(broker.agent_environment(""), directory, "from", "to")
    stack.callback(end_process, sender.process)
    await_progress([sender])
    sender.kill()
    broker.kill()
    redis.start()
    receiver = Client(broker.start().agent_environment(""), directory, "to")
    stack.callback(end_process, receiver.process)
    eventually(lambda: not broker.call("session.get")["mailCount"])
    return tally([sender], [receiver])


def wreak_havoc(directory, stack, round_count, chooser):
    havoc = Havoc(directory, stack)
    havoc.start_load()
    try:
        for _ in range(round_count):
            names = ["kill", "stop", "freeze", "partition", "Redis killed", "Redis frozen"]
            for name in chooser.sample(names, len(names)):
                time.sleep(chooser.uniform(0, 0.5))
                havoc.strike(name)
        counts = havoc.drain()
    except Exception:
        print(*(broker.log.read_text()[-3000:] for broker in havoc.brokers), sep="\n")
        raise
    print(
        "longest until every session took writes:", ", ".join(f"{k} {v:.1f} s" for k, v in sorted(havoc.pauses.items()))
    )
    return counts


def in_directory(function, *arguments):
    with tempfile.TemporaryDirectory(prefix="shoal-cluster-") as directory, contextlib.ExitStack() as stack:
        return function(Path(directory), stack, *arguments)


def main():
    seed = int(os.environ.get("SHOAL_SEED", random.randrange(1 << 32)))
    print(f"seed {seed}", flush=True)
    ip("link", "set", "lo", "up")
    assert in_directory(show_that_two_owners_are_seen)["stale reads"], "two owners would go unseen"
    assert in_directory(show_that_loss_is_seen)["lost"], "a lost message would go unseen"
    print("on purpose: two owners were seen, and so were lost messages", flush=True)
    counts = in_directory(wreak_havoc, int(sys.argv[1]) if sys.argv[1:] else 5, random.Random(seed))
    print(
        "messages:",
        ", ".join(f"{name} {counts[name]}" for name in ["confirmed", "delivered", "repeated", "overtaken", *FAULTS]),
    )
    print("owners:", ", ".join(f"{name} {counts[name]}" for name in ["reads", "writes", *TWO_OWNERS]))
    return any(counts[fault] for fault in FAULTS + TWO_OWNERS)


if __name__ == "__main__":
    if not os.environ.get("SHOAL_HAS_NAMESPACE"):
        command = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, {**os.environ, "SHOAL_HAS_NAMESPACE": "1"})  # noqa: S606
    sys.exit(main())
