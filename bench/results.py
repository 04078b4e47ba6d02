"""One row of results, and whether it meets its target."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Goal:
    """Bounds on the ratio, or on the figure itself in a row without a peer."""

    target: float
    aim: float | None = None
    is_ceiling: bool = False

    def admits(self, value: float, bound: float) -> bool:
        return value <= bound if self.is_ceiling else value >= bound


def at_least(target: float, aim: float | None = None) -> Goal:
    return Goal(target, aim)


def at_most(target: float, aim: float | None = None) -> Goal:
    return Goal(target, aim, is_ceiling=True)


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    samples: Sequence[float]
    peer: str = ""
    peer_samples: Sequence[float] = ()
    goal: Goal | None = None

    @property
    def figure(self) -> float:
        return median(self.samples)

    @property
    def peer_figure(self) -> float | None:
        return median(self.peer_samples) if self.peer else None

    @property
    def ratios(self) -> list[float]:
        return (
            [ours / theirs for ours, theirs in zip(self.samples, self.peer_samples, strict=True)] if self.peer else []
        )

    @property
    def ratio(self) -> float | None:
        """The median of each round's ratio, in which noise that struck both sides cancels."""
        return median(self.ratios) if self.peer else None

    @property
    def verdict(self) -> str:
        if not self.goal:
            return ""
        value = self.figure if self.ratio is None else self.ratio
        if self.goal.aim is not None and self.goal.admits(value, self.goal.aim):
            return "aim met"
        return "met" if self.goal.admits(value, self.goal.target) else "missed"
