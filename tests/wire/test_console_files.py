"""How the console's files are served. tests/interop has the console in a browser."""

import contextlib
import http.client

from clients import PATIENCE, connect, read_to_end
from harness import ROOT, Case

TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class ConsoleFiles(Case):
    def fetch(self, path, verb="GET", **headers):
        self.connection.request(verb, path, headers=headers)
        response = self.connection.getresponse()
        return response.status, response.headers, response.read()

    def test_every_file_is_served_as_it_is_under_the_policy_and_nothing_else_is(self):
        connection = http.client.HTTPConnection(*self.serve().address, timeout=PATIENCE)
        self.connection = self.enterContext(contextlib.closing(connection))
        folder = ROOT / "broker/console"
        paths = {f"/console/{file.relative_to(folder)}": file for file in folder.rglob("*") if file.suffix in TYPES}
        for path, file in {"/": folder / "index.html", **paths}.items():
            status, headers, body = self.fetch(path)
            self.assertEqual((status, headers.get_content_type(), body), (200, TYPES[file.suffix], file.read_bytes()))
            self.assertEqual(headers["X-Content-Type-Options"], "nosniff")
            self.assertRegex(headers["Content-Security-Policy"], "^default-src 'none';.*trusted-types 'none'$")
            self.assertNotIn("unsafe", headers["Content-Security-Policy"])

        _, headers, body = self.fetch("/", "HEAD")
        self.assertEqual((int(headers["Content-Length"]), body), ((folder / "index.html").stat().st_size, b""))
        known = {"If-None-Match": f'"other", W/{headers["ETag"]}'}
        self.assertEqual([self.fetch(path, **known)[0] for path in ("/", "/console/main.js")], [304, 200])
        for path in ("/console/", "/console/core", "/console/tsconfig.json", "/console/../Makefile"):
            self.assertEqual(self.fetch(path)[0], 404, path)

    def test_head_has_no_body_and_runs_only_routes_that_take_it(self):
        address = self.serve().address
        statuses = dict.fromkeys(["/", "/console/main.js", "/live", "/health", "/ready"], 200)
        for path, status in (statuses | dict.fromkeys(["/console/absent.js", "/events", "/api/stats"], 404)).items():
            client = self.enterContext(connect(address))
            client.sendall(f"HEAD {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
            head, body = read_to_end(client).decode().split("\r\n\r\n")
            self.assertRegex(head, rf"(?s)^HTTP/1.1 {status} .*Content-Length: [1-9]", path)
            self.assertEqual(body, "", path)

    def test_up_prints_the_address_and_where_the_key_is(self):
        self.addCleanup(self.shoal, "down")
        output = self.shoal("up", "--listen", "127.0.0.1:0").stdout
        self.assertRegex(
            output, rf"console is at http://127.0.0.1:\d+/, and its key is in {self.directory}/data/api-key"
        )
        self.assertNotIn((self.directory / "data/api-key").read_text().strip(), output)
