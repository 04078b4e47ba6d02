"""Skills from git repositories."""

import base64
import contextlib
import http.server
import socket
import subprocess
import threading

from harness import CLEAN_ENVIRONMENT, PATIENCE
from skill_case import FILES, STORED, SkillCase, named

USER, PASSWORD, ESCAPED_PASSWORD = "the-user", "pa/ss@w$rd'x", "pa%2Fss%40w$rd'x"


class GitHandler(http.server.BaseHTTPRequestHandler):
    """git http-backend behind a password. It repeats a wrong one, as a careless server might."""

    def do_GET(self):
        given = base64.b64decode(self.headers.get("Authorization", "Basic ").split(" ")[1])
        if given == f"{USER}:{PASSWORD}".encode():
            status, answer = 200, self.ask_backend()
        else:
            status = 403 if given else 401
            answer = b'WWW-Authenticate: Basic realm="r"\r\nContent-Type: text/plain\r\n\r\nrefused ' + given
        self.wfile.write(b"HTTP/1.0 %d Answer\r\n%s" % (status, answer))

    do_POST = do_GET

    def ask_backend(self):
        path, _, query = self.path.partition("?")
        request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        request |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "GIT_HTTP_EXPORT_ALL": "1"}
        environment = CLEAN_ENVIRONMENT | request | {"GIT_PROJECT_ROOT": str(self.server.root)}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return subprocess.run(
            ["git", "http-backend"], input=body, env=environment, capture_output=True, check=True
        ).stdout


class Git(SkillCase):
    def setUp(self):
        super().setUp()
        self.repository = self.folder("repository", {f"skills/pdf/{path}": content for path, content in FILES.items()})
        self.url = self.repository.as_uri()
        self.git("init", "-b", "trunk")
        self.commit({".gitattributes": "scripts export-ignore\n*.md export-subst\n"})

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return self.execute("git", *identity, *words, cwd=self.repository).stdout.strip()

    def commit(self, files):
        self.folder("repository", files)
        self.git("add", "-A")
        self.git("commit", "-m", "Change")

    def serve_over_http(self):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), GitHandler)
        server.root = self.directory
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"127.0.0.1:{server.server_port}/repository/.git"

    def test_the_default_branch_or_a_named_one_gives_its_skills_as_committed(self):
        self.git("switch", "-c", "next/two")
        self.commit({"skills/two/SKILL.md": named("two")})
        self.git("switch", "trunk")
        self.assertEqual([(skill["name"], skill["url"]) for skill in self.add(self.url)], [("pdf", self.url)])
        self.assertEqual(self.stored("pdf"), STORED)
        added = self.add(self.url, "--branch", "next/two", "--replace")
        self.assertEqual(
            [(skill["name"], skill["branch"]) for skill in added], [("pdf", "next/two"), ("two", "next/two")]
        )
        self.assert_refused(self.url, "couldn't find remote ref absent", "--branch", "absent", code=1)
        self.assert_refused(self.url, "not the name of a branch", "--branch", "+trunk:other")
        self.assert_refused(self.repository, "only with a git URL", "--branch", "trunk")
        self.assert_refused(f"ftp://{self.serve_over_http()}", "not allowed", code=1)

    def test_submodules_are_left_out_and_a_link_may_not_escape(self):
        self.git("-c", "protocol.file.allow=always", "submodule", "add", self.url, "skills/pdf/module")
        self.commit({})
        self.add(self.url)
        self.assertEqual(self.stored("pdf"), STORED)
        (self.repository / "skills/pdf/link").symlink_to(self.write("outside", "mine"))
        self.commit({})
        self.assert_refused(self.url, "leads outside", "--replace")

    def test_credentials_are_used_but_never_kept_or_shown(self):
        place = self.serve_over_http()
        shown = self.assert_refused(f"http://{place}", "could not read Username", code=1)
        shown += self.assert_refused(f"http://{USER}:wrong-word@{place}", "refused ***REDACTED***", code=1)
        shown += self.assert_refused(f"http://{USER}:{PASSWORD}@{place}", "%2F")
        (skill,) = self.add(f"http://{USER}:{ESCAPED_PASSWORD}@{place}")
        self.assertEqual((skill["url"], self.stored("pdf")), (f"http://{place}", STORED))
        kept = b"".join(path.read_bytes() for path in self.broker.data.rglob("*") if path.is_file())
        self.assertIn(place.encode(), kept)
        for secret in (USER, PASSWORD, ESCAPED_PASSWORD, "wrong-word"):
            self.assertNotIn(secret.encode(), shown.encode() + kept + self.broker.log.read_bytes())

    def test_a_server_that_never_answers_is_given_up_on(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = "http://{}:{}/x.git".format(*server.getsockname())
            self.assert_refused(url, "not fetched within", "--timeout", "1s", code=124)
            server.setblocking(False)
            # Git may not have got as far as connecting. If it did, its helper has ended too.
            with contextlib.suppress(BlockingIOError), server.accept()[0] as connection:
                connection.settimeout(PATIENCE)
                while connection.recv(4096):
                    pass
