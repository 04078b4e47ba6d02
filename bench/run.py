"""Measures Shoal beside NATS on loopback. A failed check is an error; a missed target is only reported."""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

import chart
import planners
import report
import sandboxes
import scaling
import targets
import workspaces
from harness import Harness
from processes import CheckFailed
from results import Row

MEASUREMENTS = targets.MEASUREMENTS | sandboxes.MEASUREMENTS | workspaces.MEASUREMENTS | scaling.MEASUREMENTS
MEASUREMENTS |= planners.MEASUREMENTS
EXIT_INTERRUPTED = 130


def parse_arguments() -> tuple[Harness, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Names: " + ", ".join(MEASUREMENTS))
    parser.add_argument("--build", type=Path, default=Path("build"), help="where make put the programs (build)")
    parser.add_argument("--only", metavar="NAME,...", default=",".join(MEASUREMENTS), help="what to measure (all)")
    parser.add_argument("--rounds", metavar="N", type=int, default=5, help="interleaved rounds (%(default)s)")
    parser.add_argument("--seconds", metavar="S", type=float, default=0.75, help="of each timed load (%(default)s)")
    arguments = parser.parse_args()
    names = arguments.only.split(",")
    if unknown := [name for name in names if name not in MEASUREMENTS]:
        parser.error(f"there is no '{unknown[0]}'; the names are {', '.join(MEASUREMENTS)}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    return Harness(arguments.build.resolve(), arguments.rounds, arguments.seconds), names


def measure(harness: Harness, names: list[str]) -> dict[str, list[Row]]:
    """Goes on after a failed check, and leaves that measurement out."""
    results = {}
    for name in names:
        started = time.monotonic()
        try:
            results[name] = MEASUREMENTS[name](harness)
            print(f"{name}: measured in {time.monotonic() - started:.1f} s", file=sys.stderr)
        except (CheckFailed, OSError, subprocess.TimeoutExpired) as failure:
            print(f"{name}: FAILED: {failure}", file=sys.stderr)
    return results


def publish(folder: Path, setting: dict[str, str], results: dict[str, list[Row]]) -> None:
    rows = [row for measured in results.values() for row in measured]
    table = report.as_markdown(setting, rows)
    print(table, end="")
    (folder / "results.md").write_text(table, encoding="utf-8")
    (folder / "results.json").write_text(report.as_json(setting, results), encoding="utf-8")
    (folder / "throughput.svg").write_text(chart.as_svg([row for row in rows if row.unit == "msg/s"]), encoding="utf-8")
    print(f"results.md, results.json and throughput.svg are in {folder}", file=sys.stderr)


def main() -> int:
    harness, names = parse_arguments()
    # Unwinding is what stops the servers and removes their directories.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        setting = report.describe_setting(harness)
        results = measure(harness, names)
        publish(harness.build / "bench", setting, results)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (CheckFailed, OSError) as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    if failed := [name for name in names if name not in results]:
        print(f"bench: checks failed in {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
