"""The measurements that have a target."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import servers
from harness import Harness, Report, rate
from processes import CheckFailed, capture
from results import Goal, Row, at_least, at_most

PEERS = {"nats": "NATS core", "jetstream": "JetStream"}
PROTOCOLS = {"protocol1": "protocol 1", "protocol2": "protocol 2 with acks"}
IDLE_AGENTS = 10_000
ROOM_FOR_IDLE_AGENTS = ("--max-agents", 2 * IDLE_AGENTS)
SENDS = 200
SPAWNS = 15


def microseconds(reports: Sequence[Report], key: str = "p50Ns") -> list[float]:
    return [report[key] / 1e3 for report in reports]


@dataclass(frozen=True)
class Throughput:
    driver: str
    durability: str
    peer: str
    goal: Goal
    pairs: int = 8
    in_flight: int = 64
    payload: int = 128

    def carry(self, harness: Harness, driver: str) -> float:
        with servers.nats(driver == "jetstream") if driver in PEERS else harness.shoal(self.durability) as server:
            shape = {"pairs": self.pairs, "in_flight": self.in_flight, "payload": self.payload}
            return rate(harness.load(server, "pairs", driver, **shape))

    def __call__(self, harness: Harness) -> list[Row]:
        ours, theirs = harness.interleave(*(partial(self.carry, harness, side) for side in (self.driver, self.peer)))
        size = f"{self.payload // 1024} KiB" if self.payload >= 1024 else f"{self.payload} B"
        work = f"{self.pairs} pairs, {self.in_flight} in flight, {size}, {PROTOCOLS[self.driver]}, {self.durability}"
        return [Row(work, "msg/s", ours, PEERS[self.peer], theirs, self.goal)]


def shoal_ping_pong(harness: Harness, idle: int = 0) -> Report:
    with harness.shoal("off", *(ROOM_FOR_IDLE_AGENTS if idle else ())) as broker:
        return harness.load(broker, "ping-pong", "protocol1", idle=idle)


def ping_pong(harness: Harness) -> list[Row]:
    def peer() -> Report:
        with servers.nats(jetstream=False) as server:
            return harness.load(server, "ping-pong", "nats")

    ours, theirs = harness.interleave(partial(shoal_ping_pong, harness), peer)
    return [
        Row("Ping-pong p50, off", "µs", microseconds(ours), PEERS["nats"], microseconds(theirs), at_most(1, 0.6)),
        Row("Ping-pong p99, off", "µs", microseconds(ours, "p99Ns"), PEERS["nats"], microseconds(theirs, "p99Ns")),
    ]


def idle_agents(harness: Harness) -> list[Row]:
    crowded, alone = harness.interleave(*(partial(shoal_ping_pong, harness, idle) for idle in (IDLE_AGENTS, 0)))
    work = f"Ping-pong p50 with {IDLE_AGENTS:,} idle agents, off"
    return [Row(work, "µs", microseconds(crowded), "none idle", microseconds(alone), at_most(1.25, 1.05))]


def memory(harness: Harness) -> list[Row]:
    def weigh() -> Report:
        with harness.shoal("always", *ROOM_FOR_IDLE_AGENTS) as broker:
            time.sleep(0.2)  # The actors attach after the broker is ready.
            return harness.load(broker, "ping-pong", "protocol2", idle=IDLE_AGENTS, count=1, watch=broker.pid)

    (reports,) = harness.interleave(weigh)
    idle = [report["residentBytesBefore"] / 1e6 for report in reports]
    added = [report["residentBytesConnected"] - report["residentBytesBefore"] for report in reports]
    each = [size / IDLE_AGENTS / 1e3 for size in added]
    return [
        Row("Broker's resident memory, idle, without Redis", "MB", idle, goal=at_most(20, 10)),
        Row(f"The same for each of {IDLE_AGENTS:,} registered and connected agents", "KB", each, goal=at_most(8, 4)),
    ]


def agent_send(harness: Harness) -> list[Row]:
    def send() -> Report:
        with harness.shoal("off") as broker:
            token = servers.call(broker, "send", "session.register", name="sender", sandboxId="sender")["token"]
            command = [harness.program("shoal-agent"), "send", "orchestrator", "load", '"' + "x" * 126 + '"']
            report = harness.time_command(
                SENDS, command, SHOAL_URL=broker.url, SHOAL_SESSION="send", SHOAL_AGENT="sender", SHOAL_TOKEN=token
            )
            stored = servers.call(broker, "send", "session.get")["mailCount"]
            if stored != SENDS:
                raise CheckFailed(f"shoal-agent sent {SENDS} messages, and the broker holds {stored}")
            return report

    ours, theirs = harness.interleave(send, partial(harness.time_command, SENDS, ["/bin/true"]))
    work = "shoal-agent send, start to exit, off"
    return [Row(work, "µs", microseconds(ours), "/bin/true", microseconds(theirs), at_most(3, 1.5))]


def spawn(harness: Harness) -> list[Row]:
    def first_message() -> Report:
        with harness.shoal("always") as broker:
            try:
                return harness.load(broker, "spawn", "protocol2", session="spawn", count=SPAWNS)
            finally:
                # Sandboxes outlive their broker, so one that is caught half way must be ended first.
                with suppress(CheckFailed, OSError):
                    servers.call(broker, "spawn", "session.close")
                    servers.call(broker, "spawn", "session.wait", timeoutMs=5000)

    # The least that gives a command its own namespaces and something to run.
    bare = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "/bin/true"]
    ours, theirs = harness.interleave(first_message, partial(harness.time_command, SPAWNS, bare))
    work = "session.spawn to the agent's first message, always"
    return [Row(work, "µs", microseconds(ours), "bwrap true", microseconds(theirs), at_most(4, 2))]


def stripped_kilobytes(directory: Path, *link_options: object) -> float:
    source, program = directory / "empty.c", directory / "empty"
    source.write_text("int main(void) { return 0; }\n")
    capture("cc", "-O2", "-s", source, *link_options, "-o", program)
    return program.stat().st_size / 1e3


def sizes(harness: Harness) -> list[Row]:
    # A sanitized build is a folder inside the plain one, and shares its library.
    folder = harness.build if (harness.build / "lib").is_dir() else harness.build.parent
    whole_library = ["-Wl,--whole-archive", folder / "lib" / "libshoal.a", "-Wl,--no-whole-archive"]
    with servers.scratch_directory() as directory:
        added = stripped_kilobytes(directory, *whole_library) - stripped_kilobytes(directory)
    agent = harness.program("shoal-agent").stat().st_size / 1e3
    return [
        Row("Size of shoal-agent, stripped", "KB", [agent], goal=at_most(300)),
        Row("What all of libshoal.a adds to a stripped program", "KB", [added], goal=at_most(60)),
    ]


MEASUREMENTS: dict[str, Callable[[Harness], list[Row]]] = {
    "acks-everysec": Throughput("protocol2", "everysec", "jetstream", at_least(3, 5)),
    "acks-always": Throughput("protocol2", "always", "jetstream", at_least(1.5, 3)),
    "protocol1-everysec": Throughput("protocol1", "everysec", "jetstream", at_least(2)),
    "protocol1-off": Throughput("protocol1", "off", "nats", at_least(0.7, 1.2)),
    "unpipelined": Throughput("protocol2", "everysec", "jetstream", at_least(2, 3), pairs=64, in_flight=1),
    "large": Throughput("protocol1", "off", "nats", at_least(1.2, 2), payload=16 * 1024),
    "ping-pong": ping_pong,
    "idle-agents": idle_agents,
    "memory": memory,
    "agent-send": agent_send,
    "spawn": spawn,
    "sizes": sizes,
}
