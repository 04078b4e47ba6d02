"""A model's service on loopback that speaks the Responses API and Chat Completions, and says what a test scripts."""

import contextlib
import itertools
import json
import re
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import model_rules
import model_streams

MODEL_KEY = model_streams.MODEL_KEY
serials = itertools.count(1)


class Call:
    """Arguments that are a string are sent as they are, so they may be malformed."""

    def __init__(self, tool, arguments=None, /, **keywords):
        self.tool, self.arguments = tool, json.dumps(keywords) if arguments is None else arguments


def shell(command):
    return Call("execute_shell_command", command=command)


@dataclass
class Say:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    searches: bool = False
    status: str = "completed"  # Or incomplete, or failed.
    is_split: bool = False  # Into single bytes, with CRLF and comments.
    numbers_calls: bool = True  # Some services give every call of a chat the index 0.
    cut: str | None = None  # Before the last event: "clean" ends the HTTP body properly, "abrupt" does not.
    pause: Callable[[], object] | None = None  # Called once the first text has gone out.

    def items(self):
        thought = {"type": "reasoning_text", "text": f"Thought {next(serials)}."}
        items = [{"type": "reasoning", "summary": [], "content": [thought]}]
        if self.searches:
            items.append({"type": "web_search_call", "action": {"type": "search", "query": "shoals"}})
        if self.text:
            part = {"type": "output_text", "text": self.text, "annotations": []}
            items.append({"type": "message", "role": "assistant", "content": [part]})
        for call in self.calls:
            names = {"call_id": f"call_{next(serials)}", "name": call.tool}
            items.append({"type": "function_call", **names, "arguments": call.arguments})
        return [{**item, "id": f"item_{next(serials)}", "status": "completed"} for item in items]


@dataclass
class Refuse:
    status: int
    message: str = "Refused."
    headers: dict[str, str] = field(default_factory=dict)


class Request:
    """The same view of either API."""

    def __init__(self, is_chat, body):
        self.is_chat, self.body, self.agent = is_chat, body, body.get("user")
        said = body["messages"] if is_chat else body.get("input", [])
        said = [{"role": "user", "content": said}] if isinstance(said, str) else said
        self.instructions = said[0]["content"] if is_chat else body.get("instructions")
        self.messages = [each["content"] for each in said if each.get("role") == "user"]
        results = [each for each in said if each.get("role") == "tool" or "output" in each]
        self.outputs = [each.get("output", each.get("content")) for each in results]
        tools = [tool.get("function", tool) for tool in body.get("tools", [])]
        self.tools = {tool.get("name") or tool["type"]: tool for tool in tools}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def setup(self):
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def send_json(self, status, value, headers):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def send_event(self, event, is_split):
        name = f"event: {event['type']}\n" if "sequence_number" in event else ""
        text = f"{name}data: {event if event == '[DONE]' else json.dumps(event, ensure_ascii=False)}\n\n"
        data = (f": keep-alive\n\n{text}".replace("\n", "\r\n") if is_split else text).encode()
        for piece in [data[at : at + 1] for at in range(len(data))] if is_split else [data]:
            self.send_chunk(piece)

    def stream(self, events, step):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        pause = step.pause
        for event in events[:-1] if step.cut else events:
            self.send_event(event, step.is_split)
            if pause and ("output_text.delta" in str(event) or "'delta': {'content'" in str(event)):
                pause()
                pause = None
        self.close_connection = step.cut == "abrupt"
        if not self.close_connection:
            self.send_chunk(b"")

    def answer(self, request, step):
        items = [item for item in step.items() if not (request.is_chat and item["type"] == "web_search_call")]
        self.server.issued.update({item["call_id"]: items for item in items if "call_id" in item})
        parts = next(serials), request.body["model"], items, step.status
        if request.body.get("stream"):
            events = model_streams.completion_events if request.is_chat else model_streams.response_events
            events = events(*parts)
            self.stream(
                events if step.numbers_calls else json.loads(re.sub(r'"index": \d+', '"index": 0', json.dumps(events))),
                step,
            )
        else:
            self.send_json(200, (model_streams.completion if request.is_chat else model_streams.response)(*parts), {})

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"]))
        request, step = self.server.decide(self.path, self.headers["Authorization"], text)
        if isinstance(step, Refuse):
            failure = {"message": step.message, "type": "invalid_request_error", "param": None, "code": None}
            self.send_json(step.status, {"error": failure}, step.headers)
        else:
            self.answer(request, step)


class ModelServer(ThreadingHTTPServer):
    """A step is a Say or a Refuse; text; a Call, or a list of them; or a function from the Request to a step."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.steps, self.otherwise = [], Refuse(400, "The script has ended.")
        self.requests, self.violations, self.issued = [], [], {}
        self.context_bytes = 64 << 20
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self.steps += steps

    def next_step(self, request):
        self.requests.append(request)
        step = self.steps.pop(0) if self.steps else self.otherwise
        step = step(request) if callable(step) else step
        step = [step] if isinstance(step, Call) else step
        return Say(step) if isinstance(step, str) else Say(calls=step) if isinstance(step, list) else step

    def decide(self, path, authorization, text):
        if path not in ("/v1/responses", "/v1/chat/completions"):
            return None, Refuse(404, "Not found.")
        if authorization != f"Bearer {MODEL_KEY}":
            return None, Refuse(401, f"Authentication Fails, Your api key: {authorization} is invalid")
        if len(text) > self.context_bytes:
            return None, Refuse(400, f"This model's maximum context length is {self.context_bytes // 4} tokens.")
        is_chat = path.endswith("completions")
        try:
            body = json.loads(text)
            (model_rules.check_chat if is_chat else model_rules.check_responses)(body, self.issued)
        except (model_rules.Invalid, ValueError, KeyError) as violation:
            self.violations.append(repr(violation))
            return None, Refuse(400, str(violation))
        request = Request(is_chat, body)
        return request, self.next_step(request)
