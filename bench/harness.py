"""What every measurement needs: the built programs, the load generator and interleaved rounds."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import servers
from processes import output_of, running
from servers import Server

Sample = TypeVar("Sample")
Report = Mapping[str, int]


def read_report(text: str) -> Report:
    report: Report = json.loads(text)
    return report


def rate(report: Report) -> float:
    return report["messages"] / report["elapsedNs"] * 1e9


@dataclass(frozen=True)
class Harness:
    build: Path
    rounds: int
    seconds: float

    def program(self, name: str) -> Path:
        return self.build / "bin" / name

    @contextmanager
    def shoal(self, durability: str, *options: object) -> Iterator[Server]:
        """A new broker with an empty store, so that no round inherits another's state."""
        with (
            servers.scratch_directory() as directory,
            servers.shoal_in(directory, self.program("shoal"), durability, *options) as broker,
        ):
            yield broker

    @contextmanager
    def start_load(
        self, server: Server, scenario: str, driver: str, **options: object
    ) -> Iterator[Callable[[], Report]]:
        """Yields the function that waits for its report. Options are the generator's, with _ for -."""
        command: list[object] = [self.build / "bench" / "load", scenario, "--url", server.url, "--driver", driver]
        options.setdefault("duration", f"{self.seconds:.3f}")
        for name, value in options.items():
            command += ["--" + name.replace("_", "-"), value]
        with running(command, servers.environment(SHOAL_API_KEY=servers.API_KEY)) as process:
            yield lambda: read_report(output_of(process, self.seconds))

    def load(self, server: Server, scenario: str, driver: str, **options: object) -> Report:
        with self.start_load(server, scenario, driver, **options) as finish:
            return finish()

    def time_command(self, count: int, command: Sequence[object], **variables: str) -> Report:
        timer = [self.build / "bench" / "load", "command", "--count", count, "--", *command]
        with running(timer, servers.environment(**variables)) as process:
            return read_report(output_of(process))

    def interleave(self, *sides: Callable[[], Sample]) -> list[list[Sample]]:
        """Each side's samples. The order turns round every time, so that a machine that drifts favours none."""
        samples: list[list[Sample]] = [[] for _ in sides]
        order = list(range(len(sides)))
        for _ in range(self.rounds):
            for index in order:
                samples[index].append(sides[index]())
            order.reverse()
        return samples
