"""Child processes that never outlive the block that started them."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

STOP_PATIENCE_S = 20
RUN_PATIENCE_S = 120


class CheckFailed(Exception):
    """Something went wrong, so no figure can be trusted. A missed target is not this."""


@contextmanager
def running(
    command: Sequence[object], environment: Mapping[str, str] | None = None, log: IO[str] | None = None
) -> Iterator["subprocess.Popen[str]"]:
    # Its own session keeps Ctrl-C from it, so that clients are stopped before their servers.
    with subprocess.Popen(
        [str(word) for word in command],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=log or subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(STOP_PATIENCE_S)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                process.kill()
                process.wait()
                raise


def output_of(process: "subprocess.Popen[str]", seconds: float = 0) -> str:
    """Waits for a process that is expected to take `seconds`, and to succeed."""
    output, errors = process.communicate(timeout=2 * seconds + RUN_PATIENCE_S)
    if process.returncode:
        raise CheckFailed(errors.strip() or f"{process.args!r} ended with status {process.returncode}")
    return output


def capture(*command: object) -> str:
    with running(command) as process:
        return output_of(process)
