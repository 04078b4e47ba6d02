"""Many local sandboxes at once: how fast each starts, beside Podman, and what each costs."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

import servers
from harness import Harness
from processes import CheckFailed, capture, output_of, running
from results import Row, at_least, at_most

CROWD = 200
CONTAINERS = 8
SETTLE_S = 1
PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
runtime = "runc"
events_logger = "none"
tmp_dir = "{directory}/tmp"
"""


def kilobytes(path: Path, *names: str) -> int:
    return sum(int(size) for size in re.findall(rf"^(?:{'|'.join(names)}): +(\d+)", path.read_text(), re.MULTILINE))


def kernel_kilobytes() -> int:
    """What the kernel cannot give back, for the whole machine."""
    return kilobytes(Path("/proc/meminfo"), "SUnreclaim", "KernelStack", "PageTables", "Percpu", "Shmem")


def descendants(process: int) -> list[int]:
    children = [
        int(child) for path in Path(f"/proc/{process}/task").glob("*/children") for child in path.read_text().split()
    ]
    return [process, *(descendant for child in children for descendant in descendants(child))]


def monitors(directory: Path) -> Iterator[int]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(directory) and b"\0monitor\0" in (
                process / "cmdline"
            ).read_bytes():
                yield int(process.name)


def proportional_kilobytes(processes: list[int]) -> int:
    return sum(kilobytes(Path(f"/proc/{process}/smaps_rollup"), "Pss") for process in processes)


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def start_crowd(harness: Harness) -> dict[str, float]:
    with harness.shoal("always") as broker:
        servers.call(broker, "crowd", "session.create", sessionId="crowd")
        before = proportional_kilobytes([broker.pid]), kernel_kilobytes()
        try:
            seconds = [
                timed(
                    partial(servers.call, broker, "crowd", "session.spawn", name=f"a{number}", command=["sleep", "600"])
                )
                for number in range(CROWD)
            ]
            time.sleep(SETTLE_S)
            running_now = list(monitors(broker.directory))
            if len(running_now) != CROWD or servers.call(broker, "crowd", "session.get")["sandboxCount"] != CROWD:
                raise CheckFailed(f"{len(running_now)} sandboxes run, and not {CROWD}")
            processes = [broker.pid, *(each for monitor in running_now for each in descendants(monitor))]
            in_processes = proportional_kilobytes(processes) - before[0]
            in_kernel = kernel_kilobytes() - before[1]
        finally:
            servers.call(broker, "crowd", "session.close")
            servers.call(broker, "crowd", "session.wait", timeoutMs=60_000)
    return {
        "rate": 1 / median(seconds),
        "processes": in_processes / CROWD / 1e3,
        "all": (in_processes + in_kernel) / CROWD / 1e3,
    }


@contextmanager
def podman() -> Iterator[Callable[..., str]]:
    """With storage of its own, and the image `tiny`."""
    with servers.scratch_directory() as directory:
        (directory / "containers.conf").write_text(PODMAN_SETTINGS.format(directory=directory))
        environment = {**os.environ, "CONTAINERS_CONF": str(directory / "containers.conf")}

        def run(*words: object) -> str:
            with running(
                [
                    "podman",
                    "--root",
                    directory / "root",
                    "--runroot",
                    directory / "run",
                    "--storage-opt",
                    "overlay.skip_mount_home=true",
                    *words,
                ],
                environment,
            ) as process:
                return output_of(process)

        (directory / "image").mkdir()
        shutil.copy("/bin/busybox", directory / "image/sleep")
        capture("tar", "-C", directory / "image", "-cf", directory / "image.tar", ".")
        run("import", directory / "image.tar", "localhost/tiny")
        try:
            yield run
        finally:
            run("rm", "--all", "--force", "--time", "0")
            time.sleep(SETTLE_S)  # Its helpers finish after it does.


def start_containers() -> dict[str, float]:
    with podman() as run:
        command = ["run", "--detach", "--pull", "never", "--network", "none", "localhost/tiny", "/sleep", "600"]
        return {"rate": 1 / median(timed(lambda: run(*command)) for _ in range(CONTAINERS))}


def crowd(harness: Harness) -> list[Row]:
    ours, theirs = harness.interleave(lambda: start_crowd(harness), start_containers)

    def column(samples: list[dict[str, float]], key: str) -> list[float]:
        return [sample[key] for sample in samples]

    return [
        Row(
            f"Start {CROWD} local sandboxes in turn, all left running, always",
            "starts/s",
            column(ours, "rate"),
            "podman run -d",
            column(theirs, "rate"),
            at_least(8),
        ),
        Row("Memory for each: its processes and its share of the broker", "MB", column(ours, "processes")),
        Row("The same with the kernel's", "MB", column(ours, "all"), goal=at_most(3)),
    ]


MEASUREMENTS: dict[str, Callable[[Harness], list[Row]]] = {"sandboxes": crowd}
