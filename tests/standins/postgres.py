"""Debian's PostgreSQL, in a directory of its own. It takes passwords on 127.0.0.1, and offers TLS as "localhost"."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAMS = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="").removesuffix("initdb")
# It refuses to run as root.
AS_OWNER = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.getuid() == 0 else {}


class Postgres:
    """A context manager. `certificate` is the server's own, which is also the authority to trust."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="postgres-"))
        self.certificate = self.directory / "data/server.crt"
        if AS_OWNER:
            shutil.chown(self.directory, AS_OWNER["user"])
        self.prepare(PROGRAMS + "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync",
                     "--auth-local=trust", "--auth-host=scram-sha-256")  # fmt: skip
        self.prepare("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                     "-subj", "/CN=localhost", "-keyout", "data/server.key", "-out", "data/server.crt")  # fmt: skip
        while not self.start():
            assert "already in use" in (log := (self.directory / "log").read_text()), log

    def prepare(self, *command):
        subprocess.run(command, cwd=self.directory, capture_output=True, check=True, **AS_OWNER)

    def start(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        command = [PROGRAMS + "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", self.directory]
        with (self.directory / "log").open("wb") as log:
            self.process = subprocess.Popen([*command, "-F", "-l"], cwd=self.directory, stderr=log, **AS_OWNER)
        while self.process.poll() is None and self.psql("postgres", "-c", "").returncode:
            time.sleep(0.02)
        return self.process.poll() is None

    def __enter__(self):
        return self

    def __exit__(self, *problem):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.directory)

    def psql(self, database, *options, user="postgres", script=None):
        command = [PROGRAMS + "psql", "-X", "-h", self.directory, "-p", str(self.port), "-U", user, "-d", database]
        command += ["-v", "ON_ERROR_STOP=1", *options]
        return subprocess.run(command, input=script, capture_output=True, text=True, env={"PGCLIENTENCODING": "UTF8"})

    def run(self, script, database="postgres"):
        """As the superuser. Gives what psql prints of the rows."""
        done = self.psql(database, "-Atq", script=script)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def add_database(self, name, user, password, template="template1"):
        self.run(f"""CREATE ROLE "{user}" LOGIN PASSWORD $password${password}$password$;
                     CREATE DATABASE "{name}" OWNER "{user}" TEMPLATE "{template}";""")
