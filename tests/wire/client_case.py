"""What the tests of the Python and the TypeScript client share."""

import json
import re
import select
import socket
import socketserver
import threading

from harness import CLEAN_ENVIRONMENT, ROOT, Case

HELD_SECONDS = 0.1


class Relay(socketserver.StreamRequestHandler):
    """Passes a request on. The first of each doomed method is carried out, but the broker dies instead of answering."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        body = self.rfile.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        request = json.loads(body)
        with socket.create_connection(self.server.broker.address) as upstream:
            upstream.sendall(head + b"\r\n" + body)
            if request["method"] in self.server.doomed:
                self.server.doomed.remove(request["method"])
                is_wait = request["params"].get("wait") or request["params"].get("timeoutMs")
                select.select([upstream], [], [], HELD_SECONDS if is_wait else None)
                self.server.broker.crash()
                return
            while piece := upstream.recv(65536):
                self.wfile.write(piece)


class ClientCase(Case):
    def lose_replies(self, *methods):
        """The URL of a relay that kills and restarts the broker during the first call of each method."""
        relay = socketserver.TCPServer(("127.0.0.1", 0), Relay)
        relay.broker, relay.doomed = self.broker, set(methods)
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(lambda: self.assertEqual(relay.doomed, set()))
        self.addCleanup(relay.server_close)
        self.addCleanup(relay.shutdown)
        return "http://{}:{}".format(*relay.server_address)

    def run_documented_example(self, language, suffix, program):
        """In `app`, where the package has been installed."""
        blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
        for name, text in zip(("worker", "lead"), blocks, strict=True):
            self.write(f"app/{name}.{suffix}", text)
        environment = {**CLEAN_ENVIRONMENT, "SHOAL_DATA_DIR": str(self.broker.data)}
        done = self.execute(program, f"lead.{suffix}", cwd=self.directory / "app", env=environment)
        self.assertEqual(done.stdout, "The queue is empty.\n4 9 16\n")

    def serve_with_key_file(self, *options):
        self.serve(*options, environment={"SHOAL_API_KEY": ""})
