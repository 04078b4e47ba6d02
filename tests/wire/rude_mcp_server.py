"""An MCP server on stdio that does what real ones do wrong, and keeps a diary of what it was sent."""

import json
import os
import sys

TOOLS = ["environment", "hang", "crash", "complain", "flood"]


def answer(message):
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}}
    if method == "tools/list":
        page = int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(TOOLS) else {}
        return {"tools": [{"name": TOOLS[page], "inputSchema": {"type": "object"}}], **more}
    if params.get("name") == "crash":
        sys.exit("out of cheese")
    if params.get("name") == "flood":
        print("x" * (17 << 20), end="")
    if params.get("name") == "hang" and "later" in params["arguments"]:
        TOOLS.append("new")
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
        asked = {"inputRequests": {"name": {"method": "elicitation/create"}}} if params["arguments"]["later"] else {}
        again = {"resultType": "input_required", "requestState": "half", **asked}
        return {"content": [], "structuredContent": params["requestState"]} if "requestState" in params else again
    if params.get("name") == "complain":
        return {"isError": True, "content": [{"type": "text", "text": "no such file"}]}
    return {"content": [], "structuredContent": dict(os.environ)} if params.get("name") == "environment" else None


print("Server ready!\r")
for line in sys.stdin:
    with open(sys.argv[1], "a") as diary:
        diary.write(line)
    request = json.loads(line)
    if result := answer(request):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), end="\r\n")
    sys.stdout.flush()
