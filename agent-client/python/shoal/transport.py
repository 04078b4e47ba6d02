"""JSON-RPC over HTTP, and the rules for trying again.

Each call has a connection of its own. So threads share nothing, and a broken connection always belongs to the call
that finds it broken: one that could not connect was certainly not carried out.
"""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import math
import random
import re
import socket
import ssl
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from .records import ShoalError

# The broker stores these once for each key.
KEYED = re.compile(r"message\.(send|broadcast)|question\.ask|queue\.push|topic\.publish")
# A second one of these changes nothing, or takes only what the broker offers again.
REPEATABLE = re.compile(
    r"\w+\.(get|list|read|status|wait)|message\.(recv|seen|ack|receipt|parked)|question\.(reply|inbox)"
    r"|context\.(keys|claim)|queue\.(claim|renew|finish|tasks)|sandbox\.(complete|kill|logs)|session\.close"
)
# These may pull an image, run a command or copy a tree before they answer.
SLOW = re.compile(r"session\.spawn\w*|sandbox\.(?!complete|logs)\w+|(workspace|skill|snapshot|volume)\.\w+")
SLOW_SECONDS = 3600.0
WAIT_AT_ONCE_SECONDS = 25.0
ANSWER_SECONDS = 10.0
PAUSE_FIRST_SECONDS, PAUSE_MAX_SECONDS = 0.02, 1.0


class Interruption(Exception):
    """An attempt failed for a cause that may pass."""

    def __init__(self, error: ShoalError, *, is_in_doubt: bool, was_cut: bool = False) -> None:
        self.error, self.is_in_doubt, self.was_cut = error, is_in_doubt, was_cut


def _parse_address(url: str) -> str | tuple[str, int]:
    if url.startswith("unix://"):
        return url.removeprefix("unix://")
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.path in ("", "/"):
            return parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    raise ShoalError("invalid_params", f"'{url}' is not a URL such as http://127.0.0.1:7462 or unix:///path")


def _split_urls(urls: str) -> list[str]:
    """A socket's path may have commas, so it ends the list."""
    first, _, rest = (urls.strip(), "", "") if urls.lstrip().startswith("unix:") else urls.partition(",")
    return [first.strip(), *(_split_urls(rest) if rest.strip() else [])]


@functools.cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context()


def _connect(address: str | tuple[str, int], *, is_secure: bool) -> socket.socket:
    if isinstance(address, tuple):
        plain = socket.create_connection(address, ANSWER_SECONDS)
        return _trust().wrap_socket(plain, server_hostname=address[0]) if is_secure else plain
    with contextlib.ExitStack() as on_failure:
        opened = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        opened.settimeout(ANSWER_SECONDS)
        opened.connect(address)
        on_failure.pop_all()
    return opened


def _wait_key(method: str) -> str:
    return "timeoutMs" if method == "session.wait" else "wait"


def _result_of(reply: dict[str, Any]) -> Any:
    if "result" in reply:
        return reply["result"]
    data = reply["error"].get("data") or {}
    error = ShoalError(data.get("reason", "failed"), reply["error"]["message"], data)
    if error.reason in ("unavailable", "store_unavailable"):
        raise Interruption(error, is_in_doubt=True)
    raise error


class Transport:
    def __init__(
        self, url: str, token: str, session: str | None, name: str | None, patience: float, expects_broker: bool = False
    ) -> None:
        """Without `expects_broker`, a broker that has never answered is not waited for: the URL is probably wrong."""
        self.url, self.patience, self.expects_broker = url, patience, expects_broker
        self._urls, self._current = _split_urls(url), 0
        self._addresses = [_parse_address(each) for each in self._urls]
        headers = {"X-Shoal-Protocol": "2", "X-Auth-Token": token, "X-Session-Id": session, "X-Sandbox-Name": name}
        headers.update({"Content-Type": "application/json", "Connection": "close"})
        # http.client writes a byte for each character, and the broker reads UTF-8.
        self._headers = {key: value.encode().decode("latin-1") for key, value in headers.items() if value}

    def call(self, method: str, params: Mapping[str, Any], until: float | None = None) -> Any:
        """With `until`, on the monotonic clock, each attempt asks the broker to wait for the time that is left."""
        given = {key: value for key, value in params.items() if value is not None}
        if KEYED.fullmatch(method):
            given["key"] = given.get("key") or uuid.uuid4().hex
        give_up, pause, untried = math.inf, PAUSE_FIRST_SECONDS, len(self._urls)
        while True:
            started, index, untried = time.monotonic(), self._current, untried - 1
            if until is not None:
                given[_wait_key(method)] = math.ceil(1000 * min(max(until - started, 0), WAIT_AT_ONCE_SECONDS))
            try:
                return _result_of(self._exchange(index, method, given))
            except Interruption as interruption:
                self._current = (index + 1) % len(self._urls)
                # A wait that the broker held for a while shows that the last outage had ended.
                if interruption.was_cut and time.monotonic() - started > PAUSE_MAX_SECONDS:
                    give_up = math.inf
                give_up = min(give_up, time.monotonic() + self.patience)
                self._check_retry(method, interruption, give_up, has_untried=untried > 0)
            # With jitter, so that a thousand agents do not all return in the same instant.
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, PAUSE_MAX_SECONDS)

    def poll(self, method: str, params: Mapping[str, Any], timeout: float | None, ready: Callable[[Any], Any]) -> Any:
        """The first result that is `ready` or has ended, or else the last within the time."""
        until = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            result = self.call(method, params, until)
            if ready(result) or result.get("ended") or time.monotonic() >= until:
                return result
            if "cursor" in result:
                params = {**params, "after": result["cursor"]}

    def _check_retry(self, method: str, interruption: Interruption, give_up: float, *, has_untried: bool) -> None:
        error = interruption.error
        if interruption.is_in_doubt and not (KEYED.fullmatch(method) or REPEATABLE.fullmatch(method)):
            raise ShoalError("outcome_unknown", f"{method} may or may not have been done: {error.message}") from None
        if not has_untried and (not self.expects_broker or time.monotonic() >= give_up):
            raise error from None

    def _exchange(self, index: int, method: str, params: dict[str, Any]) -> dict[str, Any]:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        body = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        waited = params.get(_wait_key(method), 30000 if method == "session.wait" else 0) / 1000
        url, is_connected = self._urls[index], False
        headers = {**self._headers, "Host": "localhost" if url.startswith("unix:") else urlsplit(url).netloc}
        try:
            with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
                connection.sock = _connect(self._addresses[index], is_secure=url.lower().startswith("https:"))
                is_connected = self.expects_broker = True
                connection.sock.settimeout(waited + (SLOW_SECONDS if SLOW.fullmatch(method) else ANSWER_SECONDS))
                # The broker may refuse a request that is too large before it has all been written.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request("POST", "/rpc", body, headers)
                response = connection.getresponse()
                return self._parse_reply(response.status, response.read())
        except (OSError, http.client.HTTPException) as cause:
            error = ShoalError("unavailable", f"cannot reach the broker at {url}: {cause}")
            was_cut = is_connected and isinstance(cause, ConnectionError)
            raise Interruption(error, is_in_doubt=is_connected, was_cut=was_cut) from None

    def _parse_reply(self, status: int, body: bytes) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            reply = json.loads(body)
            if isinstance(reply, dict) and reply.get("jsonrpc") == "2.0":
                return reply
        message = f"{self.url} answered with status {status}, and not with JSON-RPC"
        # That is how a proxy says that the broker is away.
        if status >= 500:
            raise Interruption(ShoalError("unavailable", message), is_in_doubt=True)
        raise ShoalError("failed", message)
