"""The vendors' own SDKs against the stand-ins, to show that those speak the vendors' protocols."""

import os
import subprocess
import unittest
from pathlib import Path

from standins.daytona import Daytona
from standins.e2b import E2B


class VendorSdks(unittest.TestCase):
    def run_sdk(self, script, service):
        environment = {"PATH": os.environ["PATH"], "HOME": str(service.directory), **service.environment}
        command = ["node", Path(__file__).with_name(script)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        self.assertEqual(result.returncode, 0, f"{result.stderr[-3000:]}\nThe last requests: {service.requests[-3:]}")

    def test_e2b(self):
        service = self.enterContext(E2B(page_size=2, empty_pages=True))
        self.run_sdk("e2b_sdk.js", service)
        self.assertEqual((service.created, service.alive), (4, 0))
        self.assertTrue(service.seen("nextToken="))

    def test_daytona(self):
        service = self.enterContext(Daytona(page_size=2, empty_pages=True, sandbox_class="linux-vm"))
        self.run_sdk("daytona_sdk.js", service)
        self.assertEqual((service.created, service.alive), (4, 0))
        self.assertTrue(service.seen("cursor="))
