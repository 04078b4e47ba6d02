"""The relay's latency while a hundred of the harness's runs stream from a model on loopback."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import servers
from harness import Harness, Report
from processes import CheckFailed
from results import Row
from targets import microseconds

RUNS = 100
TOKENS_A_SECOND = 50
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
TOKEN = b'data: {"type":"response.output_text.delta","delta":"word "}\n\n'


def stream_to_all(listener: socket.socket, is_over: threading.Event) -> None:
    """One thread for every stream, so that the model takes little of the cores. No response ever ends."""
    with ExitStack() as stack:
        streams: list[socket.socket] = []
        while not is_over.wait(1 / TOKENS_A_SECOND):
            with suppress(BlockingIOError):
                while True:
                    streams.append(stack.enter_context(listener.accept()[0]))
                    streams[-1].sendall(HEAD)
            for stream in streams:
                with suppress(OSError):
                    stream.send(TOKEN, socket.MSG_DONTWAIT)


@contextmanager
def endless_model() -> Iterator[str]:
    is_over = threading.Event()
    with socket.create_server(("127.0.0.1", 0), backlog=RUNS) as listener:
        listener.setblocking(False)
        thread = threading.Thread(target=stream_to_all, args=(listener, is_over))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            is_over.set()
            thread.join()


def await_text(broker: servers.Server, run: dict[str, Any]) -> None:
    """Until there is some that came after this call began."""
    read = partial(servers.call, broker, "none", "harness.events", conversationId=run["conversationId"])
    cursor = read(limit=100_000)["cursor"]
    deadline = time.monotonic() + servers.START_PATIENCE_S
    while time.monotonic() < deadline:
        page = read(after=cursor, wait=1000)
        cursor = page["cursor"]
        if any(event["type"] == "text_delta" for event in page["events"]):
            return
    raise CheckFailed(f"a run is not streaming; its last events are {read()['events'][-2:]}")


def ping_pong_beside(harness: Harness, durability: str, count: int) -> Report:
    with endless_model() as url, servers.scratch_directory() as directory:
        config = directory / "shoal.json"
        config.write_text(json.dumps({"harness": {"base-url": url, "api-key": "none"}}))
        with harness.shoal(durability, "--config", config) as broker:
            runs = [servers.call(broker, "none", "harness.send", message="Talk.") for _ in range(count)]
            for run in runs:
                await_text(broker, run)
            report = harness.load(broker, "ping-pong", "protocol2")
            for run in runs:
                await_text(broker, run)
            return report


def planners(harness: Harness) -> list[Row]:
    rows = []
    for durability in ("everysec", "always"):
        beside, alone = harness.interleave(*(partial(ping_pong_beside, harness, durability, n) for n in (RUNS, 0)))
        rows += [
            Row(
                f"Ping-pong {label} under `{durability}` beside {RUNS} runs of {TOKENS_A_SECOND} tokens a second",
                "µs",
                microseconds(beside, key),
                "alone",
                microseconds(alone, key),
            )
            for label, key in (("p50", "p50Ns"), ("p99", "p99Ns"))
        ]
    return rows


MEASUREMENTS: dict[str, Callable[[Harness], list[Row]]] = {"planners": planners}
