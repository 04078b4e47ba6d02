"""A container engine of a test's own, and a root file system for either provider."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path

from clients import PATIENCE
from harness import CLEAN_ENVIRONMENT, eventually

IMAGE = "localhost/tiny:latest"
SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
runtime = "runc"
events_logger = "none"
lock_type = "file"
tmp_dir = "{directory}/tmp"
"""


def make_root(directory):
    """BusyBox, with two users."""
    for name in ["bin", "etc", "root", "tmp"]:
        (directory / name).mkdir(parents=True)
    (directory / "tmp").chmod(0o1777)
    shutil.copy("/bin/busybox", directory / "bin")
    for name in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}:
        (directory / "bin" / name).symlink_to("busybox")
    (directory / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nguest:x:500:500::/tmp:/bin/sh\n")
    (directory / "etc/group").write_text("root:x:0:\nguest:x:500:\n")
    return directory


class Engine:
    """Podman, serving the Engine API from storage that nothing else uses."""

    def __init__(self, case):
        if os.geteuid() != 0:
            raise unittest.SkipTest("Podman has to be set up for each ordinary user, so these tests run it as root")
        self.directory = directory = case.directory / "engine"
        self.socket = directory / "api.sock"
        self.host = f"unix://{self.socket}"
        registries = case.write("engine/registries.conf", '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n')
        self.environment = {
            **CLEAN_ENVIRONMENT,
            "CONTAINERS_CONF": str(case.write("engine/containers.conf", SETTINGS.format(directory=directory))),
            "CONTAINERS_REGISTRIES_CONF": str(registries),
        }
        self.command = [
            "podman",
            "--root",
            directory / "root",
            "--runroot",
            directory / "run",
            "--storage-driver",
            "vfs",
        ]
        self.root = make_root(directory / "image")
        archive = subprocess.check_output(["tar", "-C", self.root, "-c", "."])
        self.run("import", "-", IMAGE, input=archive)
        self.service = subprocess.Popen(
            [*self.command, "system", "service", "--time", "0", self.host],
            env=self.environment,
            cwd=self.directory,
            stderr=subprocess.DEVNULL,
        )
        case.addCleanup(self.dispose)
        eventually(self.socket.exists, "the engine")

    def run(self, *words, input=None):
        done = subprocess.run(
            [*self.command, *words],
            env=self.environment,
            cwd=self.directory,
            input=input,
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def other_archive(self):
        """A layer that the engine does not have yet."""
        (self.root / "other").touch()
        return subprocess.check_output(["tar", "-C", self.root, "-c", "."])

    def containers(self):
        return sorted(self.run("ps", "--all", "--format", "{{.Names}}").split())

    def dispose(self):
        self.service.terminate()
        self.service.wait(PATIENCE)
        self.run("rm", "--all", "--force", "--time", "0")
        eventually(
            lambda: not any(self.is_ours(process) for process in Path("/proc").glob("[0-9]*")), "Podman's helpers"
        )

    def is_ours(self, process):
        try:
            return bytes(self.directory) in (process / "cmdline").read_bytes()
        except OSError:
            return False
