"""The TypeScript client: built, packed and installed as a user would, then run against a real broker."""

import os
import shutil
from pathlib import Path

from agentbox_case import SCRIPTED_CLAUDE
from client_case import ClientCase
from harness import ROOT, own_address
from tls_case import serve_securely

HERE = Path(__file__).resolve().parent


class TypeScript(ClientCase):
    def install(self):
        source = self.directory / "source"
        shutil.copytree(ROOT / "agent-client/typescript", source, ignore=shutil.ignore_patterns("node_modules", "dist"))
        (source / "node_modules").symlink_to(HERE / "node_modules")
        app = self.write("app/package.json", '{"type": "module"}').parent
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.directory), "npm_config_offline": "true"}
        packed = self.execute("npm", "pack", "--silent", cwd=source, env=environment).stdout.strip()
        self.execute("npm", "install", "--no-audit", source / packed, cwd=app, env=environment)
        self.assertTrue((app / "node_modules/shoal-client/dist/index.d.ts").exists())
        return app

    def run_scenarios(self, node, app):
        relay = self.lose_replies("message.send", "message.recv", "context.set")
        # Every agent first meets a URL where nothing listens.
        urls = "http://{}:{}, unix://{}".format(*own_address(), self.broker.data / "run/broker.sock")
        self.run_script(node, shutil.copy(HERE / "typescript_client.js", app), RELAY_URL=relay, DIRECT_URL=urls)

    def run_agentbox_scenarios(self, node, app):
        self.write_program("bin/claude", SCRIPTED_CLAUDE)
        path = f"{self.directory}/bin:{self.broker.environment['PATH']}"
        self.broker.environment.update(PATH=path, API_KEY="a-second-key", ANTHROPIC_BASE_URL="http://127.0.0.1:9")
        self.broker.crash()
        self.run_script(node, shutil.copy(HERE / "agentbox_client.js", app), API_KEY="a-second-key")

    def run_over_tls(self, node, app):
        self.broker.stop()
        broker = serve_securely(self)
        script = 'import { Orchestrator } from "shoal-client"; await Orchestrator.create({ session: "secure" });'
        command, environment = (
            [node, "--input-type=module", "-e", script],
            {**self.environment, "SHOAL_URL": broker.url},
        )
        self.assertIn(
            "self-signed", self.execute(*command, cwd=app, env={**environment, "SSL_CERT_FILE": ""}, code=1).stderr
        )
        self.execute(*command, cwd=app, env={**environment, "NODE_EXTRA_CA_CERTS": str(broker.certificate)})
        self.assertIn("secure", self.shoal("session", "ls").stdout)

    def run_script(self, node, script, **variables):
        process = self.launch(node, script, env={**self.environment, "DIRECT_URL": self.broker.url, **variables})
        lines = []
        for line in process.stdout:
            lines.append(line)
            if "KILL THE BROKER" in line:
                self.broker.crash()
        self.assertEqual(process.wait(), 0, "".join(lines) + process.communicate()[1])

    def test_the_installed_package(self):
        """One test, so that the package is built once."""
        node, app = shutil.which("node"), self.install()
        self.serve_with_key_file("--ack-timeout", "500ms")
        with self.subTest("the documented example, in a sandbox"):
            self.run_documented_example("js", "mjs", node)
        with self.subTest("scenarios"):
            self.run_scenarios(node, app)
        with self.subTest("AgentBox's surface"):
            self.run_agentbox_scenarios(node, app)
        with self.subTest("TLS"):
            self.run_over_tls(node, app)
