"""`shoal provider check` against the real services. Each runs only if its key is set, and costs a little money."""

import os
import subprocess

from harness import SHOAL, Case

# By provider: the variable that turns its test on, and the start of the names of its other settings.
SERVICES = {
    "e2b": ("E2B_API_KEY", "E2B_"),
    "sbx": ("SBX_API_KEY", "SBX_"),
    "fly": ("FLY_API_TOKEN", "FLY_"),
    "daytona": ("DAYTONA_API_KEY", "DAYTONA_"),
    "boxlite": ("BOXLITE_API_KEY", "BOXLITE_"),
    "cloudflare": ("SANDBOX_API_URL", "SANDBOX_API_"),
    "instabox": ("INSTABOX_API_KEY", "INSTABOX_"),
    "sandbank-cloud": ("SANDBANK_API_KEY", "SANDBANK_API_"),
    "docker-sbx": ("SHOAL_TEST_DOCKER_SBX", ("PATH", "HOME", "XDG_", "DBUS_", "DOCKER_")),
}


class Live(Case):
    def check(self, provider):
        key, prefix = SERVICES[provider]
        if not os.environ.get(key):
            self.skipTest(f"{key} is not set")
        settings = {name: value for name, value in os.environ.items() if name.startswith(prefix)}
        command = [SHOAL, "provider", "check", provider]
        done = subprocess.run(
            command, env={**self.environment, **settings}, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)


for each in SERVICES:
    setattr(Live, f"test_{each.replace('-', '_')}", lambda case, provider=each: case.check(provider))
