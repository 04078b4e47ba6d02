"""A scripted model, behind Anthropic's Messages API and OpenAI's Responses API."""

import itertools
import json
from dataclasses import dataclass

from origin import Origin

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
serials = itertools.count(1)


@dataclass
class Shell:
    command: str


@dataclass
class Tool:
    """One of Shoal's MCP tools."""

    name: str
    arguments: dict


@dataclass
class Script:
    """JavaScript, through which Codex offers its own tools."""

    source: str


@dataclass
class Failure:
    status: int
    message: str


def anthropic_events(step, model):
    serial = next(serials)
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        name, arguments = (
            ("Bash", vars(step)) if isinstance(step, Shell) else (f"mcp__shoal__{step.name}", step.arguments)
        )
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model, "content": []}
    stop = {"stop_reason": "end_turn" if isinstance(step, str) else "tool_use"}
    return [
        {"type": "message_start", "message": {**message, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def openai_events(step, model):
    serial = next(serials)
    call = {"type": "function_call", "call_id": f"call_{serial}"}
    if isinstance(step, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    elif isinstance(step, Shell):
        item = {**call, "name": "exec_command", "arguments": json.dumps({"cmd": step.command, "yield_time_ms": 30000})}
    elif isinstance(step, Script):
        item = {**call, "type": "custom_tool_call", "name": "exec", "input": step.source}
    else:
        item = {**call, "namespace": "mcp__shoal", "name": step.name, "arguments": json.dumps(step.arguments)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    return [
        {"type": "response.created", "response": {"id": f"resp_{serial}"}},
        {"type": "response.output_item.done", "item": {"id": f"item_{serial}", **item}},
        {"type": "response.completed", "response": {"id": f"resp_{serial}", "usage": usage}},
    ]


class Model(Origin):
    """Answers each request with the next step: text, a Shell, a Tool, a Failure, or a function that returns one.

    `inputs` has the body of each request, as text.
    """

    def __init__(self, *steps):
        super().__init__(answer=self.respond)
        self.steps, self.inputs = list(steps), []

    def respond(self, request):
        body = b"".join(request.pieces()).decode()
        events_of = {"messages": anthropic_events, "responses": openai_events}.get(
            request.path.split("?")[0].split("/")[-1]
        )
        if not events_of or request.command != "POST":
            return request.reply(b"{}", status=404)
        self.inputs.append(body)
        step = self.steps[0] if self.steps else "Nothing more to do."
        if not isinstance(step, Failure):
            del self.steps[:1]
        step = step() if callable(step) else step
        if isinstance(step, Failure):
            error = {"type": "error", "error": {"type": "scripted_error", "message": step.message}}
            return request.reply(json.dumps(error).encode(), {"Content-Type": "application/json"}, step.status)
        events = events_of(step, json.loads(body)["model"])
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return request.reply(stream.encode(), {"Content-Type": "text/event-stream"})
