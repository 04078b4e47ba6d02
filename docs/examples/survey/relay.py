"""All that a Python agent needs to reach the broker."""

import json
import os
import urllib.request
from typing import Any


def call(method: str, **params: Any) -> Any:
    headers = {"X-Session-Id": os.environ["SHOAL_SESSION"], "X-Auth-Token": os.environ["SHOAL_TOKEN"]}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with urllib.request.urlopen(urllib.request.Request(os.environ["SHOAL_URL"] + "/rpc", body, headers)) as response:
        reply = json.load(response)
    if "error" in reply:
        raise RuntimeError(reply["error"]["message"])
    return reply["result"]


def receive() -> Any:
    while not (messages := call("message.recv", limit=1, wait=20000)["messages"]):
        pass
    return messages[0]
