"""The gateway on its own, started with the descriptors that the broker gives it."""

import contextlib
import gzip
import http.client
import json
import os
import random
import select
import shutil
import socket
import subprocess
import threading
import urllib.parse
import urllib.request
from pathlib import Path

from clients import PATIENCE
from harness import CLEAN_ENVIRONMENT, IS_SANITIZED, SHOAL, Case, eventually
from network import PRIVATE, PUBLIC, Resolver, isolated
from origin import Origin, make_certificate

SECRET, PLACEHOLDER, REDACTED = "sk-Real/Key+0123456789", "a-placeholder", b"***REDACTED***"
CREDENTIAL = {"Authorization": f"Bearer {PLACEHOLDER}"}
BOUND_HEAD = f"POST /KEY/ HTTP/1.1\r\nx-api-key: {PLACEHOLDER}\r\n"
CHUNKED = {"Transfer-Encoding": "chunked"}
BODY = random.Random(1).randbytes(3_000_000)
FETCH = """
const response = await fetch(process.argv[1], {
    method: "POST", headers: {"x-api-key": process.argv[2]}, body: new Blob(["from node"]).stream(), duplex: "half"});
console.log(await response.text());
"""


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


class GatewayCase(Case):
    def origin(self, *address, **options):
        origin = Origin(*address, **options)
        self.addCleanup(origin.close)
        return origin

    def start(self, *hosts, upstream=None, value=SECRET, secrets=(), environment=None, listener=None, code=0):
        bindings = [{"name": "KEY", "value": value, "placeholder": PLACEHOLDER, "upstream": upstream}]
        plan = {"hosts": hosts, "secrets": secrets, "bindings": bindings if upstream else []}
        lifeline, held = os.pipe()
        self.lifeline = self.enterContext(os.fdopen(held, "wb"))
        with listener or socket.create_server(("127.0.0.1", 0), backlog=512) as listening:
            listening.setblocking(False)
            self.address = listening.getsockname()
            self.url = f"http://127.0.0.1:{self.address[1]}"
            place = f'exec "$0" gateway 900<&{lifeline} 3<&{listening.fileno()} 4<&900'
            options = {"pass_fds": [lifeline, listening.fileno()], "stdin": subprocess.PIPE}
            options["env"] = {**CLEAN_ENVIRONMENT, **(environment or {})}
            self.process = self.launch("bash", "-c", place, SHOAL, start_new_session=True, **options)
        os.close(lifeline)
        with self.process.stdin as plan_pipe:
            json.dump(plan, plan_pipe)
        self.process.stdin = None
        self.assertEqual(self.process.wait(PATIENCE), code)
        self.addCleanup(self.stop, self.process, self.lifeline)

    def stop(self, process, lifeline):
        """The gateway still holds the first process's pipes, so their end is its own."""
        if not lifeline.closed:
            lifeline.close()
            self.assertEqual(process.communicate(timeout=PATIENCE)[1], "")

    def bind(self, **options):
        """Starts a gateway with KEY bound to a TLS server, which it returns."""
        certificate = make_certificate(self.directory)
        origin = self.origin(certificate=certificate, **options)
        self.start(upstream=f"{origin.url}/base/", environment={"SSL_CERT_FILE": str(certificate)})
        return origin

    def connect(self, text=""):
        connection = self.enterContext(socket.create_connection(self.address, PATIENCE))
        connection.sendall(text.encode())
        return connection

    def client(self):
        return self.enterContext(contextlib.closing(http.client.HTTPConnection(*self.address, timeout=PATIENCE)))

    def ask(self, target, method="GET", body=None, headers=CREDENTIAL, client=None):
        client = client or self.client()
        client.request(method, target, body, headers)
        return client.getresponse()

    def status_of(self, text):
        with self.connect(text) as connection:
            return int(connection.recv(4096).split()[1])

    def tunnel_status(self, host):
        return self.status_of(f"CONNECT {host} HTTP/1.1\r\n\r\n")

    def curl(self, *words, **options):
        environment = {**CLEAN_ENVIRONMENT, "http_proxy": self.url, "HTTPS_PROXY": self.url}
        return self.execute("curl", "-q", "-sS", *words, env=environment, **options)

    def refusals(self):
        path = self.directory / "refusals"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def await_activity(self):
        (self.directory / "activity").unlink(missing_ok=True)
        eventually((self.directory / "activity").exists, "activity")


class Proxy(GatewayCase):
    @isolated({"site.test": PUBLIC, "a.wild.test": PUBLIC})
    def test_tools_reach_allowed_hosts(self):
        certificate = make_certificate(self.directory, "site.test", "a.wild.test")
        self.origin((PUBLIC, 443), certificate=certificate)
        plain = self.origin((PUBLIC, 80))
        self.start("Site.Test.", "*.wild.test")
        self.write("body", BODY)
        for url in ["https://site.test", "https://a.wild.test", "http://SITE.test./a?b"]:
            self.curl("--cacert", certificate, "--data-binary", "@body", "-o", "echo", url)
            self.assertTrue((self.directory / "echo").read_bytes() == BODY, url)
        self.assertEqual(plain.requests[0].path, "/a?b")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": self.url}))
        with opener.open("http://site.test") as response:
            self.assertEqual((response.read(), response.headers["Content-Length"]), (b"hello", "5"))
        self.assertEqual(self.refusals(), [])

    @isolated()
    def test_a_refusal_names_the_flag_and_resolves_nothing(self):
        resolver = Resolver({})
        self.start("site.test", secrets=["Top-Secret"])
        self.assertIn("add --allow-host other.test\n", self.curl("http://other.test/").stdout)
        self.assertIn("403", self.curl("https://site.test:8443/", code=56).stderr)
        self.assertEqual(self.tunnel_status("Top-Secret.other.test:443"), 403)
        self.assertEqual(resolver.asked, [])
        refused = [(line["host"], line["port"], line["reason"].split("--allow-host ")[1]) for line in self.refusals()]
        hidden = "***REDACTED***.other.test"
        expected = [("other.test", 80, "other.test"), ("site.test", 8443, "site.test:8443"), (hidden, 443, hidden)]
        self.assertEqual(refused, expected)
        self.assertEqual(self.tunnel_status("site.test:443"), 502)
        self.assertIn("site.test", resolver.asked)

    @isolated(
        {
            "loopback.test": "127.0.0.1",
            "private.test": PRIVATE,
            "six.test": "::1",
            "mapped.test": "::ffff:127.0.0.1",
            "nat.test": "64:ff9b::a00:1",
            "link.test": "169.254.7.7",
            "nowhere.test": "0.0.0.0",
        }
    )
    def test_an_address_that_is_not_public_needs_its_own_rule(self):
        origin = self.origin(("0.0.0.0", 80))
        self.start("*.test", f"{PRIVATE}:81")
        names = [f"{name}.test" for name in ["loopback", "private", "six", "mapped", "nat", "link", "nowhere"]]
        for host in [*names, "2130706433", "0x7f.1", "[::ffff:7f00:1]", "0"]:
            self.assertEqual(self.tunnel_status(f"{host}:80"), 403, host)
        self.assertIn(f"add --allow-host {PRIVATE}\n", self.curl("http://private.test").stdout)
        self.assertEqual(origin.requests, [])
        self.start("*.test", PRIVATE)
        self.assertEqual(self.curl("http://private.test").stdout, "hello")
        self.assertEqual(self.tunnel_status("loopback.test:80"), 403)

    @isolated({"both.test": f"127.0.0.1 {PUBLIC}", "spare.test": f"{PRIVATE} {PUBLIC}"})
    def test_only_a_checked_address_is_connected_to(self):
        resolver = Resolver({"shifty.test": [PUBLIC, "127.0.0.1"]})
        public, local = self.origin((PUBLIC, 80)), self.origin(("127.0.0.1", 80))
        self.start("*.test", PRIVATE)
        for name in ["shifty", "both", "spare"]:
            self.assertEqual(self.curl(f"http://{name}.test").stdout, "hello")
        self.assertEqual(resolver.answers, {"shifty.test": ["127.0.0.1"]})
        self.assertEqual(self.tunnel_status("shifty.test:80"), 403)
        self.assertEqual((len(public.requests), local.requests), (3, []))

    def test_a_plain_connection_carries_one_request_to_one_host(self):
        origin = self.origin()
        self.start(origin.host)
        second = f"GET {origin.url}/second HTTP/1.1\r\nHost: other\r\n\r\n"
        headers = "Host: other\r\nProxy-Authorization: x\r\nConnection: hop\r\nHop: x\r\nEmpty:\r\nContent-Length: 2"
        answer = read_to_end(self.connect(f"POST {origin.url}/first HTTP/1.1\r\n{headers}\r\n\r\nhi{second}"))
        self.assertTrue(answer.endswith(b"Connection: close\r\n\r\nhi"), answer)
        seen = [(request.path, sorted(request.headers.items())) for request in origin.requests]
        self.assertEqual(seen, [("/first", [("Content-Length", "2"), ("Empty", ""), ("Host", origin.host)])])

    def test_a_tunnel_keeps_early_bytes_passes_on_a_half_close_and_is_activity(self):
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        host, path = f"127.0.0.1:{server.getsockname()[1]}", str(self.directory / "socket")
        self.start(host, listener=socket.create_server(path, family=socket.AF_UNIX))
        near = self.enterContext(socket.socket(socket.AF_UNIX))
        near.connect(path)
        near.sendall(f"CONNECT {host} HTTP/1.0\r\n\r\nearly".encode())
        near.shutdown(socket.SHUT_WR)
        with server.accept()[0] as far:
            self.assertEqual(read_to_end(far), b"early")
            activity = self.directory / "activity"
            activity.unlink()
            eventually(lambda: far.send(b".") and activity.exists(), "activity")
            far.sendall(b"late")
        self.assertRegex(read_to_end(near), rb"^HTTP/1.1 200 .*\r\n\r\n\.+late$")

    def test_refusals_past_the_rate_are_counted(self):
        self.start()
        host = self.origin().host
        for connection in [self.connect(f"CONNECT {host} HTTP/1.1\r\n\r\n") for _ in range(200)]:
            self.assertIn(b" 403 ", read_to_end(connection))
        eventually(lambda: sum(line.get("omitted", 1) for line in self.refusals()) == 200, "the count")
        self.assertLess(len(self.refusals()), 200)

    def test_a_full_refusals_file_takes_only_counts(self):
        self.write("refusals", "{}\n" * 100_000)
        self.start()
        host = self.origin().host
        self.assertEqual([self.tunnel_status(host) for _ in range(5)], [403] * 5)
        self.stop(self.process, self.lifeline)
        added = self.refusals()[100_001:]
        self.assertEqual(({line["host"] for line in added}, sum(line["omitted"] for line in added)), ({""}, 4))


class BoundSecrets(GatewayCase):
    def test_curl_and_urllib_get_the_key_added(self):
        origin = self.bind()
        self.write("body", BODY)
        for more in [[], ["--noproxy", "*", "-H", "Transfer-Encoding: chunked"]]:
            self.curl(*more, "-H", f"X-Api-Key: {PLACEHOLDER}", "-T", "body", "-o", "echo", f"{self.url}/KEY/v1?a=b")
            self.assertTrue((self.directory / "echo").read_bytes() == BODY)
            seen = origin.requests.pop()
            self.assertEqual((seen.command, seen.path, seen.headers["x-api-key"]), ("PUT", "/base/v1?a=b", SECRET))
            self.assertEqual(seen.headers.get_all("Host"), [origin.host])
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(f"{self.url}/KEY", BODY, CREDENTIAL)) as response:
            self.assertTrue(response.read() == BODY)
        self.assertEqual(origin.requests[0].headers["Authorization"], f"Bearer {SECRET}")

    def test_fetch_gets_the_key_added(self):
        node = shutil.which("node") or self.skipTest("Node is not installed")
        origin = self.bind()
        done = self.execute(node, "--input-type=module", "-e", FETCH, f"{self.url}/KEY/v1", PLACEHOLDER)
        self.assertEqual((done.stdout, origin.requests[0].headers["x-api-key"]), ("from node\n", SECRET))

    def test_requests_share_both_connections(self):
        origin, client = self.bind(), self.client()
        dialogue = [("POST", iter([b"a", b"b"]), b"ab"), ("HEAD", None, b""), ("POST", b"", b"hello")]
        for method, body, expected in [*dialogue, ("DELETE", None, b"hello"), ("GET", b"c", b"c")]:
            self.assertEqual(self.ask("/KEY/", method, body, client=client).read(), expected)
            self.assertEqual(origin.requests[-1].command, method)
        self.assertEqual(len({request.client_address for request in origin.requests}), 1)

    def test_only_a_credential_header_takes_the_key(self):
        origin = self.bind()
        padded = {"Authorization": f"Padding {PLACEHOLDER}"}
        for headers in [{}, {"x-api-key": "wrong"}, {"User-Agent": PLACEHOLDER}, padded]:
            self.assertEqual(self.ask(f"/KEY/?key={PLACEHOLDER}", "POST", BODY, headers).status, 401)
        self.assertEqual(origin.requests, [])
        response = self.ask(f"/KEY/{PLACEHOLDER}", "POST", PLACEHOLDER, {**CREDENTIAL, "Note": PLACEHOLDER})
        seen = (response.read().decode(), origin.requests[0].path, origin.requests[0].headers["Note"])
        self.assertEqual(seen, (PLACEHOLDER, f"/base/{PLACEHOLDER}", PLACEHOLDER))

    def test_a_request_stays_below_the_base(self):
        other = self.origin()
        origin = self.bind(answer=lambda request: request.reply(b"", {"Location": other.url}, 307))
        for rest in ["/../a", "/%2E%2e/a", "/a/..%2f..", "/..;/a", f"//{other.host}/"]:
            self.assertEqual(self.ask(f"/KEY{rest}").status, 400, rest)
        for target in [f"/KEY@{other.host}/", "/KEYS/", "/"]:
            self.assertEqual(self.ask(target).status, 404, target)
        response = self.ask(f"/KEY/@{other.host}", headers={**CREDENTIAL, "Host": other.host})
        self.assertEqual((response.status, response.headers["Location"], other.requests), (307, other.url, []))
        seen = [(request.path, request.headers["Host"]) for request in origin.requests]
        self.assertEqual(seen, [(f"/base/@{other.host}", origin.host)])

    def test_an_echo_of_the_key_is_removed(self):
        def bytewise(request):
            request.begin({**CHUNKED, "Echo": f"is {SECRET}", "Folded": f"a\r\n {SECRET}"})
            for byte in f"<{SECRET}>sk-".encode():
                request.chunk(bytes([byte]))
            request.wfile.write(f"0\r\nTrailer-Echo: {SECRET}\r\n\r\n".encode())

        origin = self.bind(answer=bytewise)
        answer = read_to_end(self.connect(f"{BOUND_HEAD}Connection: close\r\nRange: bytes=0-3\r\n\r\n"))
        self.assertEqual((answer.count(REDACTED), SECRET.encode() in answer), (3, False))
        self.assertNotIn("Range", origin.requests[0].headers)
        self.assertEqual(self.ask("/KEY").read(), b"<" + REDACTED + b">sk-")
        spellings = " ".join([SECRET, SECRET.replace("/", "\\/"), urllib.parse.quote(SECRET, safe="")]).encode()
        origin.answer = lambda request: request.reply(gzip.compress(spellings), {"Content-Encoding": "gzip"})
        response = self.ask("/KEY", headers={**CREDENTIAL, "Accept-Encoding": "gzip"})
        self.assertEqual((response.read().split(), response.headers["Content-Encoding"]), ([REDACTED] * 3, None))
        self.assertEqual(origin.requests[-1].headers["Accept-Encoding"], "identity")
        origin.answer = lambda request: request.reply(spellings[::-1], {"Content-Encoding": "backwards"})
        self.assertEqual(self.ask("/KEY").status, 502)

    def test_both_bodies_stream_and_silence_is_activity(self):
        def converse(request):
            request.begin({**CHUNKED, "Content-Type": "text/event-stream"})
            for piece in request.pieces():
                request.chunk(b"data: %s\n\n" % piece)
            request.chunk(b"")

        self.bind(answer=converse)
        connection = self.connect(f"{BOUND_HEAD}Transfer-Encoding: chunked\r\n\r\n")
        response = self.enterContext(http.client.HTTPResponse(connection))
        response.begin()
        for word in [b"one", b"two"]:
            self.await_activity()
            connection.sendall(b"3\r\n%s\r\n" % word)
            self.assertEqual(response.read(11), b"data: %s\n\n" % word)
        connection.sendall(b"0\r\n\r\n")
        self.assertEqual(response.read(), b"")

    def test_a_cut_stream_looks_cut(self):
        def cut(request):
            request.begin(CHUNKED if "chunked" in request.path else {"Content-Length": 100})
            request.chunk(f"start {SECRET[:-1]}".encode()) if "chunked" in request.path else request.wfile.write(b"x")
            request.close_connection = True

        self.bind(answer=cut)
        for path, arrived in [("chunked", b"start "), ("sized", b"x")]:
            with self.assertRaises(http.client.IncompleteRead) as caught:
                self.ask(f"/KEY/{path}").read()
            self.assertEqual(caught.exception.partial, arrived)

    def test_a_client_that_leaves_ends_the_upstream_request(self):
        ended = threading.Event()
        origin = self.bind(answer=lambda request: (request.rfile.read(1), ended.set()))
        with self.connect(f"{BOUND_HEAD}\r\n"):
            eventually(lambda: origin.requests)
        self.assertTrue(ended.wait(PATIENCE))

    def test_an_early_answer_arrives(self):
        self.bind(answer=lambda request: (request.reply(b"too large", status=413), request.rfile.read()))
        response = self.ask("/KEY", "POST", BODY * 8)
        self.assertEqual((response.status, response.read()), (413, b"too large"))

    @isolated({"other.test": "127.0.0.1"})
    def test_the_upstream_must_prove_its_name(self):
        certificate = make_certificate(self.directory)
        origin = self.origin(("127.0.0.1", 443), certificate=certificate)
        for upstream, environment in [(origin.url, {}), ("https://other.test", {"SSL_CERT_FILE": str(certificate)})]:
            self.start(upstream=upstream, environment=environment)
            response = self.ask("/KEY")
            self.assertEqual((response.status, origin.requests), (502, []))
            self.assertIn(b"certificate", response.read())

    @isolated({"site.test": PUBLIC})
    def test_the_brokers_proxy_serves_only_remote_tls_upstreams(self):
        proxy = self.origin(answer=lambda request: request.reply(b"", status=403))
        certificate = make_certificate(self.directory)
        local = self.origin(certificate=certificate)
        self.origin((PUBLIC, 80))
        environment = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": str(certificate)}
        for upstream, status in [("https://site.test", 502), ("http://site.test", 200), (local.url, 200)]:
            self.start("site.test", upstream=upstream, environment=environment)
            self.assertEqual((self.ask("/KEY").status, self.tunnel_status("site.test:80")), (status, 200))
        self.assertEqual(
            [(request.command, request.path) for request in proxy.requests], [("CONNECT", "site.test:443")]
        )


class Limits(GatewayCase):
    def pid(self):
        def is_gateway(process):
            with contextlib.suppress(OSError):
                fields = (process / "stat").read_text().split()
                return fields[1] == "(shoal-gateway)" and int(fields[5]) == self.process.pid

        return next(process for process in Path("/proc").glob("[0-9]*") if is_gateway(process))

    def test_bad_requests_are_refused(self):
        origin = self.bind()
        for text, status in [
            ("nonsense\r\n\r\n", 400),
            ("GET /KEY/a#b HTTP/1.1\r\n\r\n", 400),
            ("GET /KEY HTTP/1.0\r\n\r\n", 505),
            (f"GET {origin.url} HTTP/1.1\r\n\r\n", 400),
            (f"GET http://user@{origin.host} HTTP/1.1\r\n\r\n", 400),
            (f"{BOUND_HEAD}Name : value\r\n\r\n", 400),
            (f"{BOUND_HEAD}Name: a\rb\r\n\r\n", 400),
            (f"{BOUND_HEAD}Content-Length: -1\r\n\r\n", 400),
            (f"{BOUND_HEAD}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
            (f"{BOUND_HEAD}Name: {'x' * 65536}\r\n\r\n", 431),
            (BOUND_HEAD + "Name: x\r\n" * 256 + "\r\n", 431),
        ]:
            self.assertEqual(self.status_of(text), status, text[:100])
        self.assertEqual(origin.requests, [])
        origin.answer = lambda request: request.rfile.read()
        self.assertEqual(self.status_of(f"{BOUND_HEAD}Transfer-Encoding: chunked\r\n\r\nz\r\n"), 400)

    def test_connections_past_the_limit_are_refused_until_one_closes(self):
        self.start()
        connections = [self.connect() for _ in range(256)]
        self.assertIn(b" 503 ", read_to_end(self.connect()))
        self.assertEqual(select.select(connections, [], [], 0)[0], [])
        connections[0].close()
        eventually(lambda: self.status_of("GET / HTTP/1.1\r\n\r\n") == 404)

    def test_large_bodies_take_little_memory_and_the_process_is_private(self):
        def peak():
            return int((self.pid() / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024

        origin = self.origin()
        self.start(upstream=origin.url)
        self.ask("/KEY").read()
        before = peak()
        self.assertEqual(len(self.ask("/KEY", "POST", BODY * 20).read()), len(BODY) * 20)
        if not IS_SANITIZED:  # AddressSanitizer holds on to freed memory.
            self.assertLess(peak() - before, 4 << 20)
        if os.geteuid():
            self.assertRaises(PermissionError, (self.pid() / "environ").read_bytes)

    def test_it_ends_with_its_lifeline_even_while_busy(self):
        origin = self.bind(answer=lambda request: request.rfile.read())
        connection = self.connect(f"{BOUND_HEAD}\r\n")
        eventually(lambda: origin.requests)
        self.stop(self.process, self.lifeline)
        self.assertEqual(read_to_end(connection), b"")

    def test_a_key_must_fit_in_a_header(self):
        origin = self.origin()
        self.start(upstream=origin.url, value="one\r\nInjected: two", code=1)
        self.assertEqual(
            self.process.stderr.read(), "the secret KEY goes into a header, so it must be one line of text\n"
        )
        self.start(upstream=origin.url, value=f"{SECRET}\r\n")
        self.ask("/KEY").read()
        self.assertEqual(origin.requests[0].headers["Authorization"], f"Bearer {SECRET}")
