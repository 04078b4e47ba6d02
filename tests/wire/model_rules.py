"""What the Responses API and Chat Completions refuse in a request, as DeepSeek and OpenAI word it."""

import json
import re

REASONING_MISSING = "The `{}` in the thinking mode must be passed back to the API."


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def check_common(body, functions):
    require(isinstance(body.get("model"), str), "Missing required parameter: 'model'.")
    require(re.fullmatch(r"[\w-]{1,512}", body.get("user", "x"), re.ASCII), "Invalid 'user'.")
    names = [function.get("name") or "" for function in functions]
    require(all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names), "Invalid 'tools[].name'.")
    require(len(set(names)) == len(names), "Tool names must be unique.")
    require(all(each.get("parameters", {}).get("type") == "object" for each in functions), "Invalid schema.")
    require(all("properties" in each["parameters"] for each in functions), "Object schema missing properties.")
    require(not re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)), "Lone surrogate in hex escape.")


def check_responses(body, issued):
    """`issued` has, for each call's id, all the items of the response that made it."""
    items = body.get("input", [])
    require(items or body.get("instructions"), "One of 'input' and 'instructions' must be present.")
    check_common(body, [tool for tool in body.get("tools", []) if tool["type"] == "function"])
    waiting = []
    items = [] if isinstance(items, str) else items
    for index, item in enumerate(items):
        kind = item.get("type", "message")
        if kind == "function_call_output":
            require(item["call_id"] in waiting, f"No tool call found for output with call_id {item['call_id']}.")
            require(isinstance(item["output"], (str, list)), "Invalid type for 'output'.")
            waiting.remove(item["call_id"])
        elif kind == "function_call":
            require(isinstance(item["arguments"], str), "Invalid type for 'arguments'.")
            whole = issued.get(item["call_id"], [item])
            start = index - [each.get("call_id") for each in whole].index(item["call_id"])
            require(items[start : start + len(whole)] == whole, REASONING_MISSING.format("reasoning_text"))
            waiting.append(item["call_id"])
        else:
            require(not waiting, f"No tool output found for tool call {waiting and waiting[0]}.")
            following = items[index + 1] if index + 1 < len(items) else {"role": "user"}
            require(kind != "reasoning" or following.get("role") != "user", "Reasoning without its following item.")
    require(not waiting, f"No tool output found for tool call {waiting and waiting[0]}.")


def check_chat(body, issued):
    unanswered = "An assistant message with 'tool_calls' must be followed by tool messages responding to each."
    require(body.get("messages"), "Missing required parameter: 'messages'.")
    require(body.get("tools") != [], "Invalid 'tools': empty array.")
    require(all("function" in tool for tool in body.get("tools", [])), "Missing 'tools[].function'.")
    check_common(body, [tool["function"] for tool in body.get("tools", [])])
    waiting = []
    for message in body["messages"]:
        require(message["role"] in ("system", "user", "assistant", "tool"), "Unknown role.")
        require(isinstance(message.get("content"), (str, list)) or message.get("tool_calls"), "Missing content.")
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "A 'tool' message must answer a preceding 'tool_calls'.")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, unanswered)
        waiting = [call["id"] for call in message.get("tool_calls", [])]
        for item in issued.get(waiting[0], []) if waiting else []:
            is_kept = item["type"] != "reasoning" or message.get("reasoning_content") == item["content"][0]["text"]
            require(is_kept, REASONING_MISSING.format("reasoning_content"))
    require(not waiting, unanswered)
