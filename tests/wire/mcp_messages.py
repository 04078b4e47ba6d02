"""What the tests of both MCP transports say and read."""

from clients import request

META = "io.modelcontextprotocol/"
NEWER = {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}


def tool_request(name, request_id=1, meta=None, **arguments):
    return request("tools/call", {"name": name, "arguments": arguments, "_meta": meta or {}}, request_id)


def text_of(reply, is_error=False):
    assert reply["result"].get("isError", False) == is_error, reply
    return reply["result"]["content"][0]["text"]
