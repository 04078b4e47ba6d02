"""Shoal and NATS on loopback, each with a directory of its own."""

import http.client
import json
import os
import re
import secrets
import select
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from processes import CheckFailed, running

START_PATIENCE_S = 60
API_KEY = secrets.token_hex(24)
# Debian installs it outside an ordinary user's PATH.
NATS_SERVER = shutil.which("nats-server") or "/usr/sbin/nats-server"


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    directory: Path
    start_seconds: float


def environment(**variables: str) -> dict[str, str]:
    """Without the caller's own settings, which could point a client at a broker that is in use."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SHOAL_", "SANDBANK_"))}
    return inherited | variables


@contextmanager
def scratch_directory() -> Iterator[Path]:
    # /tmp is often in memory, where fsync costs nothing.
    with tempfile.TemporaryDirectory(prefix="shoal-bench-", dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        yield Path(name)


@contextmanager
def shoal_in(directory: Path, program: Path, durability: str, *options: object) -> Iterator[Server]:
    """Serves from `directory`, recovering whatever an earlier broker left there."""
    data, log_path = directory / "data", directory / "shoal.log"
    command = [program, "serve", "--listen", "127.0.0.1:0", "--data-dir", data, "--durability", durability, *options]
    started = time.perf_counter()
    with log_path.open("w") as log, running(command, environment(SHOAL_API_KEY=API_KEY), log) as process:
        assert process.stdout
        has_spoken = select.select([process.stdout], [], [], START_PATIENCE_S)[0]
        ready = re.match(r"shoal is listening on (\S+)", process.stdout.readline() if has_spoken else "")
        if not ready:
            raise CheckFailed(f"shoal did not start:\n{log_path.read_text()}")
        try:
            yield Server(ready[1], process.pid, data, time.perf_counter() - started)
        except CheckFailed as failure:
            raise CheckFailed(f"{failure}\nThe broker's log:\n{log_path.read_text()[-2000:]}") from None
    if process.returncode:
        raise CheckFailed(f"shoal ended with status {process.returncode}:\n{log_path.read_text()[-2000:]}")


@contextmanager
def nats(jetstream: bool) -> Iterator[Server]:
    with scratch_directory() as directory:
        config, log_path = directory / "nats.conf", directory / "nats.log"
        config.write_text(
            'listen: "127.0.0.1:-1"\nwebsocket { listen: "127.0.0.1:-1", no_tls: true, compression: false }\n'
            + (f'jetstream {{ store_dir: "{directory}" }}\n' if jetstream else "")
        )
        started = time.perf_counter()
        with log_path.open("w") as log, running([NATS_SERVER, "--config", config], log=log) as process:
            while not (ready := re.search(r"(ws://[\d.:]+).*Server is ready", log_path.read_text(), re.DOTALL)):
                if process.poll() is not None or time.perf_counter() - started > START_PATIENCE_S:
                    raise CheckFailed(f"nats-server did not start:\n{log_path.read_text()}")
                time.sleep(0.005)
            yield Server(ready[1], process.pid, directory, time.perf_counter() - started)


def call(broker: Server, session: str, method: str, **params: object) -> Any:
    connection = http.client.HTTPConnection(urlsplit(broker.url).netloc, timeout=30)
    try:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = {"X-Session-Id": session, "X-Auth-Token": API_KEY, "X-Shoal-Protocol": "2"}
        connection.request("POST", "/rpc", body, headers)
        reply = json.load(connection.getresponse())
    finally:
        connection.close()
    if "result" not in reply:
        raise CheckFailed(f"{method} failed: {reply}")
    return reply["result"]


def snapshots_written(broker: Server) -> int:
    """The broker trims a journal once after each snapshot, and its private Redis counts commands."""
    with socket.socket(socket.AF_UNIX) as redis:
        redis.settimeout(30)
        redis.connect(str(broker.directory / "redis" / "redis.sock"))
        redis.sendall(b"INFO commandstats\r\nQUIT\r\n")
        with redis.makefile() as replies:
            trims = re.search(r"cmdstat_xtrim:calls=(\d+)", replies.read())
    return int(trims[1]) if trims else 0
