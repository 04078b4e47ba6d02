"""The two kinds of member, and where each finds its broker and credentials."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from .member import Member
from .records import ShoalError
from .transport import Transport

PATIENCE_SECONDS = 30.0
PATIENCE_IN_SANDBOX_SECONDS = 600.0


def _require(given: str | None, variable: str) -> str:
    if value := given or os.environ.get(variable):
        return value
    raise ShoalError("invalid_params", f"Missing {variable}")


def _data_directory() -> Path:
    if named := os.environ.get("SHOAL_DATA_DIR"):
        return Path(named)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "shoal"


def _api_key() -> str:
    try:
        return os.environ.get("SHOAL_API_KEY") or (_data_directory() / "api-key").read_text("utf-8-sig").strip()
    except OSError as cause:
        raise ShoalError("invalid_params", f"Missing SHOAL_API_KEY, and {cause}") from None


def _lead(url: str | None, token: str | None, session: str | None, patience: float) -> Transport:
    url = url or os.environ.get("SHOAL_URL") or f"unix://{_data_directory()}/run/broker.sock"
    return Transport(url, token or _api_key(), session, None, patience)


class Agent(Member):
    def __init__(
        self,
        *,
        url: str | None = None,
        session: str | None = None,
        name: str | None = None,
        token: str | None = None,
        patience: float | None = None,
    ) -> None:
        """What is not given comes from the environment. `patience` is how long a call waits for a lost broker."""
        # A spawned agent has the broker's socket, and knows that a broker will be there again.
        socket = None if url else os.environ.get("SHOAL_SOCKET")
        url = f"unix://{socket}" if socket else _require(url, "SHOAL_URL")
        session, name = _require(session, "SHOAL_SESSION"), _require(name, "SHOAL_AGENT")
        if patience is None:
            patience = PATIENCE_IN_SANDBOX_SECONDS if socket else PATIENCE_SECONDS
        transport = Transport(url, _require(token, "SHOAL_TOKEN"), session, name, patience, bool(socket))
        super().__init__(transport, session, name)

    def complete(self, summary: str = "", *, status: Literal["success", "failure", "cancelled"] = "success") -> None:
        self.call("sandbox.complete", status=status, summary=summary)


class Orchestrator(Member):
    def __init__(
        self,
        session: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        patience: float = PATIENCE_SECONDS,
    ) -> None:
        """Leads a session that exists, by default with the API key and on the user's own broker."""
        session = _require(session, "SHOAL_SESSION")
        super().__init__(_lead(url, token, session, patience), session, "orchestrator")

    @classmethod
    def create(
        cls,
        session: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        patience: float = PATIENCE_SECONDS,
    ) -> Orchestrator:
        """Makes a session and leads it."""
        created = _lead(url, token, None, patience).call("session.create", {"sessionId": session})
        lead = cls(created["sessionId"], url=url, token=token, patience=patience)
        lead._transport.expects_broker = True
        return lead

    def register(self, name: str) -> str:
        """Gives a mailbox to an agent that Shoal does not run, and returns its token."""
        return str(self.call("session.register", name=name, sandboxId=name)["token"])

    def close(self) -> None:
        """Closes the session, which cancels every agent that has no result."""
        self.call("session.close")

    def __enter__(self) -> Orchestrator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
