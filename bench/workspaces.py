"""Workspaces beside git, on a tree of 50,000 files, with the default durability."""

import os
import random
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import servers
from harness import Harness, Report
from processes import CheckFailed, capture
from results import Row, at_most
from servers import Server
from targets import microseconds

DURABILITY = "always"
FILES = 50_000
FEW_FILES = 500
EDITED = "d0/d0/f0.c"
REPEATS = 20
GIT = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")


@contextmanager
def project(size: int) -> Iterator[Path]:
    """Files of about a kilobyte of text, fifty to a directory."""
    chooser = random.Random(size)
    lines = [f"    total_{number} += weigh(item_{chooser.randrange(999)}, {number});\n" for number in range(2000)]
    with servers.scratch_directory() as scratch:
        for number in range(size):
            path = scratch / "project" / f"d{number // 1600}/d{number // 50 % 32}/f{number}.c"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(chooser.choices(lines, k=chooser.randint(5, 45))))
        yield scratch / "project"


def call(broker: Server, method: str, **params: object) -> Any:
    return servers.call(broker, "bench", f"workspace.{method}", workspace="bench", **params)


def milliseconds(work: Callable[[], object]) -> float:
    # So that neither side pays for writing out what the other left behind.
    os.sync()
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1e3


def commit_all(root: Path) -> None:
    capture(*GIT, "-C", root, "add", "-A")
    capture(*GIT, "-C", root, "commit", "-qm", "All")


def start_repository(root: Path) -> None:
    shutil.rmtree(root / ".git", ignore_errors=True)
    capture(*GIT, "init", "-q", root)


def take_in(broker: Server, root: Path, size: int) -> None:
    if (applied := call(broker, "import", directory=str(root))["applied"]) != size:
        raise CheckFailed(f"{applied} of {size} files were imported")


def importing(harness: Harness) -> list[Row]:
    def ours(root: Path) -> float:
        start_repository(root)
        with harness.shoal(DURABILITY) as broker:
            return milliseconds(partial(take_in, broker, root, FILES))

    def theirs(root: Path) -> float:
        start_repository(root)
        return milliseconds(partial(commit_all, root))

    with project(FILES) as root:
        shoal, git = harness.interleave(partial(ours, root), partial(theirs, root))
    return [Row(f"Import {FILES:,} files", "ms", shoal, "git add -A && git commit", git, at_most(1.5))]


def second_run(harness: Harness) -> list[Row]:
    """From the spawn to the end of the wait, which covers the merge. Each sandbox starts from the last one's merge."""
    numbers = count()

    def edit_and_merge(broker: Server) -> None:
        name = f"run-{next(numbers)}"
        command = ["sed", "-i", f"1i {name}", EDITED]
        servers.call(broker, "bench", "session.spawn", name=name, command=command, workspace="bench")
        servers.call(broker, "bench", "session.wait", names=[name], timeoutMs=300_000)
        if not call(broker, "read", path=EDITED)["text"].startswith(f"{name}\n"):
            raise CheckFailed("the edit was not merged")

    def add_worktree(root: Path) -> float:
        tree = root.parent / "worktree"
        duration = milliseconds(partial(capture, *GIT, "-C", root, "worktree", "add", "-q", "--detach", tree))
        capture(*GIT, "-C", root, "worktree", "remove", "--force", tree)
        return duration

    with project(FILES) as root, harness.shoal(DURABILITY) as broker:
        start_repository(root)
        commit_all(root)
        take_in(broker, root, FILES)
        servers.call(broker, "bench", "session.create", sessionId="bench")
        run = partial(milliseconds, partial(edit_and_merge, broker))
        first = run()
        shoal, git = harness.interleave(run, partial(add_worktree, root))
    work = f"sandbox on {FILES:,} files: start, edit a line, merge"
    return [
        Row(f"First {work}", "ms", [first]),
        Row(f"Second {work}", "ms", shoal, "git worktree add", git, at_most(0.2)),
    ]


def history(harness: Harness) -> list[Row]:
    steps = ("Checkpoint", "Change a file", "Roll back")

    def cycle(broker: Server) -> list[float]:
        totals = [0.0] * len(steps)
        for _ in range(REPEATS):
            times = [time.perf_counter()]
            ref = call(broker, "checkpoint")["ref"]
            times.append(time.perf_counter())
            call(broker, "append", path=EDITED, text=f"/* {ref} */\n")
            times.append(time.perf_counter())
            call(broker, "rollback", ref=ref)
            times.append(time.perf_counter())
            totals = [total + (times[at + 1] - times[at]) * 1e3 / REPEATS for at, total in enumerate(totals)]
        return totals

    with harness.shoal(DURABILITY) as small, harness.shoal(DURABILITY) as large:
        for broker, size in ((small, FEW_FILES), (large, FILES)):
            with project(size) as root:
                take_in(broker, root, size)
        os.sync()
        few, many = harness.interleave(partial(cycle, small), partial(cycle, large))
    return [
        Row(
            f"{step} in {FILES:,} files",
            "ms",
            [s[at] for s in many],
            f"in {FEW_FILES}",
            [s[at] for s in few],
            at_most(1.5),
        )
        for at, step in enumerate(steps)
    ]


def large_file(harness: Harness) -> list[Row]:
    with project(FILES) as root, harness.shoal(DURABILITY) as broker:
        with (root / "large").open("wb") as file:
            for _ in range(1024):
                file.write(os.urandom(1 << 20))
        take_in(broker, root, FILES + 1)
        lower = call(broker, "begin", branch="run")["lower"]
        if subprocess.run(["cmp", "-s", root / "large", Path(lower[0]) / "large"], check=False).returncode:
            raise CheckFailed("the large file came back changed")
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{broker.pid}/status").read_text())[0]
    work = f"Peak memory to import and check out {FILES:,} files and one of 1 GiB"
    return [Row(work, "MB", [int(peak) * 1024 / 1e6], goal=at_most(200))]


def latency(harness: Harness) -> list[Row]:
    def ping_pong(root: Path | None) -> Report:
        with harness.shoal("everysec") as broker, ThreadPoolExecutor(1) as pool:
            work = pool.submit(take_in, broker, root, FILES) if root else None
            report = harness.load(broker, "ping-pong", "protocol2")
            if work:
                work.result()
            return report

    with project(FILES) as root:
        os.sync()
        busy, quiet = harness.interleave(partial(ping_pong, root), partial(ping_pong, None))
    return [
        Row("Ping-pong p99 during an import", "µs", microseconds(busy, "p99Ns"), "alone", microseconds(quiet, "p99Ns"))
    ]


MEASUREMENTS: dict[str, Callable[[Harness], list[Row]]] = {
    "workspace-import": importing,
    "workspace-run": second_run,
    "workspace-history": history,
    "workspace-memory": large_file,
    "workspace-latency": latency,
}
