"""A web server for the gateway to reach, with or without TLS."""

import contextlib
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


def make_certificate(directory, *names):
    """A self-signed one for 127.0.0.1 and the names. The file holds the key too, and serves both ends."""
    path = directory / "certificate.pem"
    subjects = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -addext"
    made = subprocess.run([*command.split(), f"subjectAltName={subjects}"], capture_output=True, check=True)
    path.write_bytes(made.stdout)
    return path


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(self)
        self.server.answer(self)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def begin(self, headers, status=200):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, headers=None, status=200):
        self.begin({"Content-Length": len(body), **(headers or {})}, status)
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def echo(request):
    request.reply(b"".join(request.pieces()) or b"hello")


class Origin(ThreadingTCPServer):
    """Keeps every request in `requests`, and gives it to `answer`."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 512

    def __init__(self, address=("127.0.0.1", 0), answer=echo, certificate=None):
        super().__init__(address, Request)
        self.answer, self.certificate, self.requests = answer, certificate, []
        self.host = "{}:{}".format(*self.server_address)
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, connection, client):
        with contextlib.suppress(OSError):
            if self.certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate)
                connection = context.wrap_socket(connection, server_side=True)
            with connection:
                super().finish_request(connection, client)

    def close(self):
        self.shutdown()
        self.server_close()
