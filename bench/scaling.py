"""
How cost grows with size and company. Shoal is its own peer here, under protocol 2 with `everysec`.

Sizes are compared by the cost of one unit of work, so a ratio well above 1 shows cost that grows faster than the work.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import servers
from harness import Harness, Report, rate
from processes import CheckFailed
from results import Row
from targets import microseconds

DRIVER = "protocol2"
DURABILITY = "everysec"
DEEP = 100_000
FLOOD_LEAD_S = 0.2


def growth(work: str, unit: str, sizes: Sequence[int], costs: Sequence[Sequence[float]]) -> list[Row]:
    """A row for each size but the smallest, which is the peer. `work` has a place for the size."""
    return [
        Row(work.format(f"{size:,}"), unit, samples, f"with {sizes[0]:,}", costs[0])
        for size, samples in zip(sizes[1:], costs[1:], strict=True)
    ]


def microseconds_each(report: Report) -> float:
    return 1e6 / rate(report)


def broadcast(harness: Harness) -> list[Row]:
    def cost(recipients: int) -> float:
        with harness.shoal(DURABILITY) as broker:
            return microseconds_each(harness.load(broker, "broadcast", DRIVER, recipients=recipients)) / recipients

    sizes = (10, 100, 1000)
    costs = harness.interleave(*(partial(cost, size) for size in sizes))
    return growth("Broadcast to {} agents, 16 in flight", "µs/delivery", sizes, costs)


def mailbox(harness: Harness) -> list[Row]:
    def fill_and_drain(depth: int) -> dict[str, float]:
        with harness.shoal(DURABILITY) as broker:
            return {
                step: microseconds_each(harness.load(broker, step, DRIVER, session="deep", pairs=1, count=depth))
                for step in ("fill", "drain")
            }

    sizes = (10_000, DEEP)
    samples = harness.interleave(*(partial(fill_and_drain, size) for size in sizes))
    rows = []
    for step in ("fill", "drain"):
        costs = [[sample[step] for sample in side] for side in samples]
        rows += growth(step.capitalize() + " a mailbox {} deep", "µs/msg", sizes, costs)
    return rows


def sessions(harness: Harness) -> list[Row]:
    def cost(count: int) -> tuple[float, float]:
        # By count: one turn through all the sessions is too large a part of a short duration.
        with harness.shoal(DURABILITY) as broker:
            report = harness.load(broker, "sessions", DRIVER, sessions=count, count=30_000 // count)
        return report["connectNs"] / count / 1e3, microseconds_each(report)

    sizes = (1000, 10_000)
    samples = harness.interleave(*(partial(cost, size) for size in sizes))
    creating = [[creation for creation, _ in side] for side in samples]
    carrying = [[message for _, message in side] for side in samples]
    return [
        *growth("Connect and create {} sessions", "µs/session", sizes, creating),
        *growth("{} busy sessions, 1 in flight each", "µs/msg", sizes, carrying),
    ]


def recovery(harness: Harness) -> list[Row]:
    """From starting the broker, and so Redis, until it is ready. Draining then shows that everything came back."""

    def move_mail(step: str, directory: Path, size: int) -> None:
        with servers.shoal_in(directory, harness.program("shoal"), DURABILITY) as broker:
            harness.load(broker, step, DRIVER, session="stored", pairs=10, count=size // 10)

    def restart(directory: Path, size: int) -> float:
        with servers.shoal_in(directory, harness.program("shoal"), DURABILITY) as broker:
            stored = servers.call(broker, "stored", "session.get").get("mailCount")
            if stored != size:
                raise CheckFailed(f"{size} messages were stored, and {stored} recovered")
            return broker.start_seconds * 1e3

    with servers.scratch_directory() as small, servers.scratch_directory() as large:
        stores = ((small, 100_000), (large, 1_000_000))
        for store in stores:
            move_mail("fill", *store)
        durations = harness.interleave(*(partial(restart, *store) for store in stores))
        for store in stores:
            move_mail("drain", *store)
    sizes = [size for _, size in stores]
    costs = [[duration * 1e3 / size for duration in side] for size, side in zip(sizes, durations, strict=True)]
    return [
        *(
            Row(f"Restart with {size:,} stored messages", "ms", side)
            for size, side in zip(sizes, durations, strict=True)
        ),
        *growth("Recover {} stored messages", "µs/msg", sizes, costs),
    ]


def snapshot(harness: Harness) -> list[Row]:
    """The same traffic beside a deep mailbox, with snapshots as frequent as the broker allows and with none."""

    def carry(has_snapshots: bool) -> Report:
        with harness.shoal(DURABILITY, "--snapshot-bytes", "1K" if has_snapshots else "100G") as broker:
            harness.load(broker, "fill", DRIVER, session="deep", prefix="absent", pairs=1, count=DEEP)
            before = servers.snapshots_written(broker)
            # Four times the mailbox in all, which takes the journal past twice the state more than once.
            report = harness.load(broker, "pairs", DRIVER, session="deep", backlog=DEEP, pairs=8, count=DEEP // 2)
            written = servers.snapshots_written(broker) - before
            if bool(written) != has_snapshots:
                raise CheckFailed(
                    f"{written} snapshots were written where {'some' if has_snapshots else 'none'} were due"
                )
            return report

    during, without = harness.interleave(partial(carry, True), partial(carry, False))
    work = f"of 8 pairs, 64 in flight, while snapshots of {DEEP:,} messages are written"
    return [
        Row(f"{label} {work}", "µs", microseconds(during, key), "no snapshots", microseconds(without, key))
        for label, key in (("p99", "p99Ns"), ("Worst latency", "maxNs"))
    ]


def neighbour(harness: Harness) -> list[Row]:
    def alone() -> Report:
        with harness.shoal(DURABILITY) as broker:
            return harness.load(broker, "ping-pong", DRIVER)

    def beside_flood(shares_broker: bool) -> Report:
        """A flood on a broker of its own competes only for the cores."""
        duration = f"{harness.seconds + 2 * FLOOD_LEAD_S:.3f}"
        with (
            harness.shoal(DURABILITY) as broker,
            nullcontext(broker) if shares_broker else harness.shoal(DURABILITY) as flooded,
            harness.start_load(flooded, "pairs", DRIVER, session="flood", duration=duration) as finish_flood,
        ):
            time.sleep(FLOOD_LEAD_S)
            report = harness.load(broker, "ping-pong", DRIVER)
            finish_flood()
            return report

    together, apart, quiet = harness.interleave(partial(beside_flood, True), partial(beside_flood, False), alone)
    return [
        Row(
            f"A quiet session's ping-pong {label} beside {flood}",
            "µs",
            microseconds(beside, key),
            "alone",
            microseconds(quiet, key),
        )
        for flood, beside in (("8 pairs, 64 in flight", together), ("the same flood on another broker", apart))
        for label, key in (("p50", "p50Ns"), ("p99", "p99Ns"))
    ]


MEASUREMENTS: dict[str, Callable[[Harness], list[Row]]] = {
    "broadcast": broadcast,
    "mailbox": mailbox,
    "sessions": sessions,
    "recovery": recovery,
    "snapshot": snapshot,
    "neighbour": neighbour,
}
