"""What the workspace tests share: calls, trees on disk as values, and overlays."""

import base64
import os
import stat
import subprocess
import sys
from pathlib import Path

from harness import CLEAN_ENVIRONMENT, Case

GIT_ENVIRONMENT = {**CLEAN_ENVIRONMENT, "GIT_CONFIG_NOSYSTEM": "1", "GIT_OPTIONAL_LOCKS": "0", "HOME": "/nonexistent"}
GIT_SETTINGS = ("user.name=Test", "user.email=test@localhost", "protocol.file.allow=always", "init.defaultBranch=main")


def lay_out(root, files):
    """Text or bytes make a file, None a directory, and ("link", TARGET) or ("program", CONTENT) what they say."""
    root.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        kind, content = value if isinstance(value, tuple) else ("file", value)
        if content is None:
            path.mkdir(exist_ok=True)
        elif kind == "link":
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else os.fsencode(content))
            path.chmod(0o755 if kind == "program" else 0o644)
    return root


def survey(root, skipped=(".git",)):
    """The reverse of lay_out, with every content as text."""
    found = {}
    for path in (path for path in Path(root).iterdir() if path.name not in skipped):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            inner = {f"{path.name}/{name}": value for name, value in survey(path, skipped).items()}
            found.update(inner or {path.name: None})
        elif stat.S_ISLNK(mode):
            found[path.name] = ("link", os.readlink(path))
        else:
            content = os.fsdecode(path.read_bytes())
            found[path.name] = ("program", content) if mode & stat.S_IXUSR else content
    return found


def git(directory, *words, input=None):
    command = ["git", "-C", directory, *(word for setting in GIT_SETTINGS for word in ("-c", setting)), *words]
    done = subprocess.run(command, env=GIT_ENVIRONMENT, input=input, capture_output=True, check=False)
    assert done.returncode == 0, (words, done.stderr)
    return os.fsdecode(done.stdout)


def reasons(result):
    return {notice["path"]: notice["reason"] for notice in result["notices"]}


class WorkspaceCase(Case):
    def setUp(self):
        super().setUp()
        self.serve()
        self.made = 0

    def ws(self, method, token=None, **params):
        who = {"token": token} if token else {}
        return self.broker.call(f"workspace.{method}", {"workspace": "w", **params}, protocol=2, **who)

    def new_path(self):
        self.made += 1
        return self.directory / f"made-{self.made}"

    def start_with(self, files):
        self.source = lay_out(self.new_path(), files)
        return self.ws("import", directory=str(self.source))

    def exported(self, **params):
        directory = self.new_path()
        self.ws("export", directory=str(directory), **params)
        return survey(directory)

    def text(self, path, **params):
        return self.ws("read", path=path, **params)["text"]

    def begin_copy(self, branch, **params):
        directory = self.new_path()
        self.ws("begin", branch=branch, directory=str(directory), **{"as": "copy"}, **params)
        return directory

    def upload(self, content):
        transfer = os.urandom(16).hex()
        for offset in range(0, len(content) or 1, 500_000):
            data = base64.b64encode(content[offset : offset + 500_000]).decode()
            self.broker.call("transfer.write", {"transferId": transfer, "offset": offset, "data": data})
        return transfer

    def transfer_path(self, transfer):
        return self.broker.data / "transfers" / transfer

    def in_overlay(self, lower, upper, *command):
        """Runs a command in the overlay, and gives its output."""
        if b"--overlay-src" not in subprocess.run(["bwrap", "--help"], capture_output=True, check=False).stdout:
            self.skipTest("this bubblewrap has no overlays; they came with 0.11")
        work, mount = self.new_path(), self.directory / "mount"
        for directory in (upper, work, mount):
            directory.mkdir(exist_ok=True)
        sources = [word for layer in lower for word in ("--overlay-src", layer)]
        # Not all of /, where other tests' mounts come and go: one that goes at the wrong moment fails bubblewrap.
        shown = ["/usr", "/etc", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, self.directory]
        binds = [word for path in shown for word in ("--ro-bind-try", path, path)]
        sandbox = ["bwrap", "--unshare-user", *binds, "--dev", "/dev", *sources]
        try:
            overlay = ["--overlay", upper, work, mount, "--chdir", mount]
            return self.execute(*sandbox, *overlay, *command, env=GIT_ENVIRONMENT).stdout
        finally:
            if (work / "work").exists():
                (work / "work").chmod(0o700)
