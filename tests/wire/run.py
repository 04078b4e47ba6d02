"""Runs the wire tests, several at a time. Arguments are words that a test's name must hold one of.

With `--in FOLDER` first, it runs that folder's tests instead, which can use the modules here.
"""

import os
import sys
import time
import unittest
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def names_in(suite):
    for test in suite:
        yield from names_in(test) if isinstance(test, unittest.TestSuite) else [test.id()]


def run_one(name):
    result = unittest.TestResult()
    started = time.monotonic()
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    problems = "".join(f"{test}\n{trace}" for test, trace in result.errors + result.failures)
    outcome = "failed" if problems else "skipped" if result.skipped else "passed"
    return outcome, time.monotonic() - started, problems or "".join(f"  {why}\n" for _, why in result.skipped)


def main():
    folder, words = (sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["--in"] else (Path(__file__).parent, sys.argv[1:])
    sys.path.insert(0, os.path.abspath(folder))
    sys.path.append(str(Path(__file__).resolve().parents[1]))  # For the package of stand-ins.
    modules = sorted(path.stem for path in Path(folder).glob("test_*.py"))
    names = list(names_in(unittest.defaultTestLoader.loadTestsFromNames(modules)))
    names = [name for name in names if any(word in name for word in words or [""])]
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    failures = []
    # A test spends most of its time waiting.
    with ProcessPoolExecutor(min(3 * len(os.sched_getaffinity(0)), 12)) as pool:
        for name, (outcome, seconds, details) in zip(names, pool.map(run_one, names), strict=True):
            counts[outcome] += 1
            print(f"{outcome:8}{seconds:5.1f}s  {name}\n{details}", end="", flush=True)
            if outcome == "failed":
                failures.append(name)
    for name in failures:
        print(f"failed: {name}")
    print("wire: {passed} passed, {failed} failed, {skipped} skipped".format(**counts))
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
