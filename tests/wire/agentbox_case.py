"""A broker's AgentBox routes, with a script in place of Claude Code."""

import http.client
import json
from dataclasses import dataclass

from clients import PATIENCE, Socket
from harness import CLEAN_ENVIRONMENT, KEY, Case
from skill_case import named, zip_of

# It runs its prompt as a shell script, in which `say` prints a message and `result` ends the query.
SCRIPTED_CLAUDE = r"""
say() { printf '{"type":"assistant","message":{"content":[{"type":"text","text":"%s"}]}}\n' "$*"; }
result() {
    echo '{"type":"result","subtype":"success","duration_ms":1,"is_error":false,"num_turns":1,"session_id":"s"}'
}
eval "$(cat)"
"""


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def next_event(stream):
    """Reads as strictly as AgentBox's SDK. None at the end."""
    while (line := stream.readline()) in (b"\n", b": keep-alive\n"):
        pass
    if not line:
        return None
    data = stream.readline()
    message = json.loads(data.removeprefix(b"data: "))
    assert (line, stream.readline()) == (f"event: {message['type']}\n".encode(), b"\n")
    return message


def texts(messages):
    blocks = [
        block for message in messages if message["type"] == "assistant" for block in message["message"]["content"]
    ]
    return [block["text"] for block in blocks if "text" in block]


def skill_archive(name, **files):
    return zip_of({"top/skill.md": named(name, f"About {name}"), **{f"top/{path}": files[path] for path in files}})


def form(**fields):
    parts = []
    for name, value in fields.items():
        file_name = 'filename="a;name=b.zip"; ' if name == "file" else ""
        parts += [
            f'--edge\r\nContent-Disposition: form-data; {file_name}name="{name}"\r\n\r\n'.encode(),
            value,
            b"\r\n",
        ]
    return b"".join(parts) + b"--edge--\r\n", {"Content-Type": 'multipart/form-data; boundary="edge"'}


class AgentBoxCase(Case):
    def model_environment(self):
        self.write_program("bin/claude", SCRIPTED_CLAUDE)
        # No test may lead to the model's real service.
        return {
            "PATH": f"{self.directory}/bin:{CLEAN_ENVIRONMENT['PATH']}",
            "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        }

    def serve(self, *options, **environment):
        return super().serve(*options, environment={**self.model_environment(), **environment})

    def open(self, verb, path, body=None, headers=None, key=KEY, address=None):
        connection = http.client.HTTPConnection(*(address or self.broker.address), timeout=PATIENCE)
        self.addCleanup(connection.close)
        usual = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
        body = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(verb, path, body, {**usual, **(headers or {})})
        response = connection.getresponse()
        self.addCleanup(response.close)
        return response

    def api(self, verb, path, body=None, headers=None, status=200, **more):
        with self.open(verb, path, body, headers, **more) as response:
            reply = Reply(response.status, response.headers, response.read().decode())
        self.assertEqual(reply.status, status, reply.text)
        return reply

    def create(self, task="a task", **body):
        return "/api/containers/" + self.api("POST", "/api/containers", {"task": task, **body}, status=201).json["id"]

    def stream(self, box, prompt, options=None, **more):
        response = self.open("POST", f"{box}/query", {"prompt": prompt, "options": options}, **more)
        self.assertEqual(response.status, 200, response.status == 200 or response.read())
        return response

    def query(self, box, prompt, **options):
        stream = self.stream(box, prompt, options)
        return list(iter(lambda: next_event(stream), None))

    def log(self, box, key=KEY):
        socket = Socket(self.broker.address, f"{box}/logs?token={key}")
        self.addCleanup(socket.close)
        return socket

    def status(self, box):
        return self.api("GET", box).json["status"]
