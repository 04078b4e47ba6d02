"""What agents and orchestrators can both do. A `timeout` of None waits for as long as it takes."""

from __future__ import annotations

import base64
import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .records import Completion, Entry, Message, Output, Publication, ShoalError, Task
from .transport import Transport


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else math.ceil(1000 * seconds)


def _priority(steer: bool) -> str | None:
    return "steer" if steer else None


def _message(wire: dict[str, Any]) -> Message:
    same = {key: wire[key] for key in ("id", "to", "type", "payload", "timestamp", "deliveries")}
    is_steer, expects_reply = wire["priority"] == "steer", wire.get("expectsReply", False)
    return Message(sender=wire["from"], is_steer=is_steer, expects_reply=expects_reply, **same)


def _completion(wire: dict[str, Any]) -> Completion:
    optional = (wire.get(key) for key in ("exitCode", "signal", "branch"))
    return Completion(wire["status"], wire["reason"], wire["summary"], *optional)


class Member:
    def __init__(self, transport: Transport, session: str, name: str) -> None:
        self._transport, self.session, self.name = transport, session, name

    def call(self, method: str, /, **params: Any) -> Any:
        """Any method, with the protocol's own names and units. A parameter that is None is left out."""
        return self._transport.call(method, params)

    def send(self, to: str, type: str, payload: Any = None, *, steer: bool = False, key: str | None = None) -> int:
        """Returns the message's id once it is stored. A `key` makes it once only even if this program runs again."""
        return int(
            self.call("message.send", to=to, type=type, payload=payload, priority=_priority(steer), key=key)["id"]
        )

    def broadcast(self, type: str, payload: Any = None, *, steer: bool = False, key: str | None = None) -> int:
        return int(self.call("message.broadcast", type=type, payload=payload, priority=_priority(steer), key=key)["id"])

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, which comes again unless it is acknowledged. None at the timeout, or if none can come."""
        # One at a time, so that a steer overtakes the backlog and no message waits out its time for an ack in here.
        messages = self._transport.poll("message.recv", {"limit": 1}, timeout, lambda got: got["messages"])["messages"]
        if not messages:
            return None
        self.call("message.seen", ids=[messages[0]["id"]])
        return _message(messages[0])

    def ack(self, message: Message) -> None:
        self.call("message.ack", ids=[message.id])

    def messages(self, timeout: float | None = None) -> Iterator[Message]:
        """Acknowledges each message when the loop comes back for the next, so not the one at which it is left."""
        while message := self.receive(timeout):
            yield message
            self.ack(message)

    def ask(self, to: str, payload: Any = None, *, timeout: float | None = None, key: str | None = None) -> Any:
        """Returns the answer. After `timed_out`, asking with the same `key` goes on waiting for the same question."""
        question = {"id": self.call("question.ask", to=to, payload=payload, key=key)["id"]}
        answer = self._transport.poll("question.wait", question, timeout, lambda got: got["answer"])["answer"]
        if not answer:
            raise ShoalError("timed_out", f"question {question['id']} has no answer yet", question)
        return answer["payload"]

    def reply(self, question: Message, payload: Any = None) -> None:
        self.call("question.reply", id=question.id, payload=payload)

    def get(self, key: str) -> Entry:
        entry = self.call("context.get", key=key)
        return Entry(entry["value"], entry["version"])

    def set(self, key: str, value: Any, *, if_version: int | None = None, ttl: float | None = None) -> int:
        """Returns the new version. An `if_version` of 0 means that the key must be absent."""
        return int(
            self.call("context.set", key=key, value=value, ifVersion=if_version, ttlMs=_milliseconds(ttl))["version"]
        )

    def delete(self, key: str, *, if_version: int | None = None) -> None:
        self.call("context.delete", key=key, ifVersion=if_version)

    def push(
        self,
        queue: str,
        payload: Any = None,
        *,
        key: str | None = None,
        after: Sequence[str | int] | None = None,
        max_attempts: int | None = None,
    ) -> int:
        return int(
            self.call("queue.push", queue=queue, payload=payload, key=key, after=after, maxAttempts=max_attempts)["id"]
        )

    def work(
        self, queue: str, handler: Callable[[Task], Any], *, lease: float = 30, until_drained: bool = True
    ) -> None:
        """Runs `handler` on task after task. What it returns is the result, and an exception fails the attempt."""
        params = {"queue": queue, "leaseMs": _milliseconds(lease), "untilDrained": until_drained}
        while not (claim := self._transport.call("queue.claim", params, math.inf)).get("drained"):
            if not (task := claim["task"]):
                continue
            try:
                with self._renewing(task["lease"], lease):
                    result = handler(Task(task["id"], task.get("key", ""), task["payload"], task["attempt"]))
                    self.call("queue.finish", lease=task["lease"], result=result)
            except Exception as error:
                self._fail(task["lease"], f"{type(error).__name__}: {error}")

    @contextlib.contextmanager
    def _renewing(self, lease: str, seconds: float) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(seconds / 3):
                # If the lease is lost, finishing finds that out.
                with contextlib.suppress(ShoalError):
                    self.call("queue.renew", lease=lease, leaseMs=_milliseconds(seconds))

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _fail(self, lease: str, text: str) -> None:
        try:
            self.call("queue.fail", lease=lease, error=text[:4096].encode(errors="replace").decode())
        except ShoalError as error:
            # Either way the attempt is over, or will be when its lease expires.
            if error.reason not in ("lease_lost", "outcome_unknown"):
                raise

    def publish(self, topic: str, payload: Any = None, *, key: str | None = None) -> int:
        return int(self.call("topic.publish", topic=topic, payload=payload, key=key)["seq"])

    def subscribe(
        self, pattern: str, *, after: int | None = None, timeout: float | None = None
    ) -> Iterator[Publication]:
        """From the oldest kept or from `after`, until the session ends or nothing comes for `timeout`."""
        for wire in self._follow("topic.read", "messages", {"pattern": pattern, "after": after}, timeout):
            yield Publication(wire["seq"], wire["topic"], wire["from"], wire["payload"], wire["timestamp"])

    def events(
        self, types: str | None = None, *, after: int | None = None, timeout: float | None = None
    ) -> Iterator[dict[str, Any]]:
        """Like `subscribe`, for the session's events."""
        return self._follow("events.read", "events", {"types": types, "after": after}, timeout)

    def _follow(self, method: str, key: str, params: dict[str, Any], timeout: float | None) -> Iterator[dict[str, Any]]:
        while (page := self._transport.poll(method, params, timeout, lambda got: got[key]))[key]:
            yield from page[key]
            params["after"] = page["cursor"]

    def spawn(self, name: str, command: str | Sequence[str], **params: Any) -> list[str]:
        """Takes the protocol's spawn parameters. Returns the agents' names, several with `count`, once they run."""
        spawned = self.call("session.spawn", name=name, command=command, **params)
        return [agent["name"] for agent in spawned.get("agents", [spawned])]

    def wait(self, *names: str, timeout: float | None = None) -> dict[str, Completion]:
        """How these agents ended, or all the others. `timed_out` has `completions` and `pending` in its data."""
        waited = self._transport.poll("session.wait", {"names": names or None}, timeout, lambda got: not got["pending"])
        if waited["pending"]:
            raise ShoalError("timed_out", f"still waiting for {', '.join(waited['pending'])}", waited)
        return {wire["sandboxName"]: _completion(wire) for wire in waited["completions"]}

    def logs(self, name: str, *, follow: bool = False) -> Iterator[Output]:
        """What the agent has written so far, or with `follow` until it ends."""
        offset = 0
        while True:
            page = self._transport.call("sandbox.logs", {"name": name, "offset": offset}, math.inf if follow else None)
            for piece in page["pieces"]:
                data = base64.b64decode(piece.get("data", ""))
                yield Output(piece.get("stream", "omitted"), data, piece.get("omittedBytes", 0))
            if page["ended"] or not (follow or page["pieces"]):
                return
            offset = page["offset"]

    def kill(self, name: str) -> None:
        """Returns once the agent has ended."""
        self.call("sandbox.kill", name=name)
