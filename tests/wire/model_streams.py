"""A response's items as each API sends them: whole, or as the events of a stream."""

import time

MODEL_KEY = "sk-for-the-scripted-model"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 200, 100


def pieces(text):
    size = max(5, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]


def text_of(items, kind):
    return "".join(item["content"][0]["text"] for item in items if item["type"] == kind)


def response(serial, model, items, status):
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    return {
        "id": f"resp_{serial}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": status,
        "error": {"code": "server_error", "message": f"{MODEL_KEY} broke."} if status == "failed" else None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": items,
        "usage": None if status == "in_progress" else usage,
    }


def item_events(index, item):
    place = {"item_id": item["id"], "output_index": index}
    empty = {"arguments": ""} if "arguments" in item else {"content": []} if "content" in item else {}
    yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
    if item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {**place, "delta": text}) for text in pieces(item["arguments"]))
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "web_search_call":
        yield from ((f"web_search_call.{stage}", place) for stage in ("in_progress", "searching", "completed"))
    else:
        (part,), place = item["content"], {**place, "content_index": 0}
        yield "content_part.added", {**place, "part": {**part, "text": ""}}
        yield from ((f"{part['type']}.delta", {**place, "delta": text}) for text in pieces(part["text"]))
        yield f"{part['type']}.done", {**place, "text": part["text"]}
        yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"output_index": index, "item": item}


def response_events(serial, model, items, status):
    begun = {"response": response(serial, model, [], "in_progress")}
    events = [("created", begun), ("in_progress", begun)]
    events += [event for index, item in enumerate(items) for event in item_events(index, item)]
    events.append((status, {"response": response(serial, model, items, status)}))
    return [{"type": f"response.{name}", "sequence_number": at, **data} for at, (name, data) in enumerate(events)]


def completion(serial, model, items, status):
    calls = [
        {"id": item["call_id"], "type": "function", "function": {"name": item["name"], "arguments": item["arguments"]}}
        for item in items
        if item["type"] == "function_call"
    ]
    message = {"role": "assistant", "content": text_of(items, "message") or None}
    message |= {"reasoning_content": text_of(items, "reasoning")} | ({"tool_calls": calls} if calls else {})
    reasons = {"incomplete": "length", "failed": "insufficient_system_resource"}
    choice = {"index": 0, "message": message, "finish_reason": reasons.get(status, "tool_calls" if calls else "stop")}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_cache_hit_tokens": CACHED_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    head = {"id": f"chatcmpl-{serial}", "object": "chat.completion", "created": int(time.time()), "model": model}
    return {**head, "choices": [choice], "usage": usage}


def completion_events(serial, model, items, status):
    whole = completion(serial, model, items, status)
    (choice,), usage = whole.pop("choices"), whole.pop("usage")
    message, head = choice["message"], {**whole, "object": "chat.completion.chunk"}
    deltas = [{"role": "assistant", "content": None}]
    deltas += [{key: text} for key in ("reasoning_content", "content") for text in pieces(message[key] or "")]
    for index, call in enumerate(message.get("tool_calls", [])):
        function = call["function"]
        fragments = [{**call, "function": {**function, "arguments": ""}}]
        fragments += [{"function": {"arguments": text}} for text in pieces(function["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **fragment}]} for fragment in fragments]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
    return [*({**head, "choices": [each]} for each in choices), {**head, "choices": [], "usage": usage}, "[DONE]"]
