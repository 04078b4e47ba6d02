"""What calls return and raise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple


class ShoalError(Exception):
    """`reason` is one of the protocol's, and `data` has what came with it, such as the `version` of a conflict."""

    def __init__(self, reason: str, message: str, data: dict[str, Any] | None = None) -> None:
        super().__init__(reason, message, data)
        self.reason, self.message, self.data = reason, message, data or {}

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


@dataclass(frozen=True)
class Message:
    id: int
    sender: str
    to: str | None  # None in a broadcast.
    type: str
    payload: Any
    timestamp: str
    deliveries: int  # Above 1 if it may have been handled before.
    is_steer: bool
    expects_reply: bool


class Entry(NamedTuple):
    value: Any
    version: int  # 0 if the key is absent.


@dataclass(frozen=True)
class Task:
    id: int
    key: str
    payload: Any
    attempt: int


@dataclass(frozen=True)
class Publication:
    seq: int
    topic: str
    sender: str
    payload: Any
    timestamp: str


@dataclass(frozen=True)
class Completion:
    status: str
    reason: str
    summary: str
    exit_code: int | None
    signal: int | None
    branch: str | None


@dataclass(frozen=True)
class Output:
    stream: str  # "stdout", "stderr", or "omitted" where the log has a hole.
    data: bytes
    omitted_bytes: int
