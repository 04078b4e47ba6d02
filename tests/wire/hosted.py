"""Cases whose provider is a hosted one, against its stand-in."""

import contextlib
import os
from pathlib import Path

from contract import Contract
from standins.boxlite import BoxLite
from standins.cloudflare import Cloudflare
from standins.daytona import Daytona
from standins.docker_sbx import DockerSbx
from standins.e2b import E2B, AgentNextSbx
from standins.fly import Fly
from standins.instabox import InstaBox
from standins.sandbank_cloud import SandbankCloud


class OnHosted(Contract):
    standin = None
    settings = {}

    def arrange(self):
        self.service = self.enterContext(self.standin(**self.settings))
        return {}, self.service.environment


class OnE2B(OnHosted):
    provider, standin = "e2b", E2B


class OnAgentNext(OnHosted):
    provider, standin = "sbx", AgentNextSbx


class OnFly(OnHosted):
    provider, standin = "fly", Fly


class OnDaytona(OnHosted):
    provider, standin = "daytona", Daytona


class OnBoxLite(OnHosted):
    provider, standin = "boxlite", BoxLite


class OnCloudflare(OnHosted):
    provider, standin = "cloudflare", Cloudflare


class OnInstaBox(OnHosted):
    provider, standin = "instabox", InstaBox


class OnSandbankCloud(OnHosted):
    provider, standin = "sandbank-cloud", SandbankCloud


class OnDockerSbx(OnHosted):
    provider, standin = "docker-sbx", DockerSbx


def bridges_of(data):
    """The process ids of the bridges of one data directory."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = path.read_bytes().split(b"\0")
            if words[1:2] == [b"bridge"] and os.fsencode(data) in words:
                found.append(int(path.parent.name))
    return found
