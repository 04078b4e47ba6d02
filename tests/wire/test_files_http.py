"""A workspace's files as plain HTTP bodies."""

import json
import random
from urllib.parse import urlencode

from clients import connect, http_request, read_to_end
from harness import KEY, eventually
from workspaces import WorkspaceCase

LARGE = random.Random(1).randbytes(3_000_001)


class FilesOverHttp(WorkspaceCase):
    def files(self, verb, body=None, token=KEY, **query):
        path = "/files?" + urlencode({"workspace": "w", "path": "f", **query})
        return http_request(self.broker.address, verb, path, body, {"Authorization": f"Bearer {token}"})

    def reason(self, *arguments, **query):
        status, body = self.files(*arguments, **query)
        return status, json.loads(body)["error"]["data"]["reason"]

    def start(self, verb, *headers):
        # The buffer of this socket is smaller than a piece, so the broker must wait for room.
        connection = connect(str(self.broker.data / "run/broker.sock"))
        self.addCleanup(connection.close)
        lines = [f"{verb} /files?workspace=w&path=f HTTP/1.1", f"Authorization: Bearer {KEY}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        return connection

    def transfers(self):
        return list(self.broker.data.glob("transfers/*"))

    def test_any_size_and_name_comes_back_exact(self):
        for name, content in [(b"empty", b""), (b"a/b &c=+%;?\xff#\\", b"\0\xff"), (b"../large", LARGE)]:
            status, body = self.files("PUT", content, path=name)
            self.assertEqual((status, json.loads(body)["result"]["size"]), (200, len(content)))
            self.assertEqual(self.files("GET", path=name), (200, content))
        self.assertEqual(set(self.exported()), {"empty", "a/b &c=+%;?\udcff#\\", "large"})
        eventually(lambda: not self.transfers())

    def test_versions_and_refs(self):
        version = json.loads(self.files("PUT", b"one", ifMatch=0, executable="true")[1])["result"]["version"]
        self.assertIn(b"X-Shoal-Version: %d\r\n" % version, read_to_end(self.start("GET")))
        self.assertEqual(self.exported(), {"f": ("program", "one")})
        ref = self.ws("checkpoint")["ref"]
        self.assertEqual(self.reason("PUT", LARGE, ifMatch=0), (409, "version_conflict"))
        self.assertEqual(self.transfers(), [])
        self.assertEqual(self.files("PUT", b"two", ifMatch=version)[0], 200)
        self.assertEqual(self.files("GET", ref=ref), (200, b"one"))

    def test_bad_requests_change_nothing(self):
        self.start_with({"f": "kept"})
        self.assertEqual(self.reason("GET", path="missing"), (404, "not_found"))
        self.assertEqual(self.reason("PUT", b"x", ifmatch=9), (400, "invalid_params"))
        self.assertEqual(self.reason("PUT", b"x", ifMatch="soon"), (400, "invalid_params"))
        self.assertEqual(self.reason("PUT", b"x", token="wrong"), (403, "unauthorized"))
        self.assertEqual(self.reason("GET", token=""), (403, "unauthorized"))
        self.assertIn(b" 411 ", self.start("PUT", "Transfer-Encoding: chunked").recv(99))
        self.assertIn(b" 413 ", self.start("PUT", f"Content-Length: {1 << 40}").recv(99))
        with self.start("PUT", "Content-Length: 100") as cut_short:
            cut_short.sendall(b"half")
            eventually(lambda: [path.stat().st_size for path in self.transfers()] == [4])
        self.assertEqual(self.files("GET"), (200, b"kept"))

    def test_an_agent_reaches_only_what_it_was_granted(self):
        self.start_with({"open/a": "a", "shut/b": "b"})
        agent = {"token": self.broker.team("alice").tokens["alice"], "sessionId": "s"}
        self.ws("grant", agent="alice", read=["/open"])
        self.assertEqual(self.files("GET", path="open/a", **agent), (200, b"a"))
        self.assertEqual(self.reason("GET", path="shut/b", **agent), (403, "forbidden"))
        self.assertEqual(self.reason("PUT", b"x", path="open/a", **agent), (403, "forbidden"))
        self.assertEqual(self.files("PUT", b"x", area="artifacts", **agent)[0], 200)

    def test_a_slow_reader_gets_the_file_as_it_was(self):
        self.start_with({"f": LARGE})
        reader = self.start("GET")
        first = reader.recv(1)
        self.ws("write", path="f", text="changed")
        self.assertEqual((first + read_to_end(reader)).partition(b"\r\n\r\n")[2], LARGE)
