"""Nodes that attach to a test's broker, each with a data directory of its own."""

import json

from cluster_case import ClusterCase, patiently
from harness import CLEAN_ENVIRONMENT, SHOAL, end_sandboxes, eventually

ECHO = "shoal-agent send orchestrator ready; shoal-agent recv --wait 120 >/dev/null; shoal-agent complete"


class NodeCase(ClusterCase):
    def node_environment(self, name):
        token = self.shoal("node", "token").stdout
        trust = self.environment.get("SSL_CERT_FILE", "")
        data = str(self.directory / name)
        return {**CLEAN_ENVIRONMENT, "SHOAL_NODE_TOKEN": token, "SHOAL_DATA_DIR": data, "SSL_CERT_FILE": trust}

    def attach(self, name, *options, urls=None, prefix=()):
        command = [*prefix, SHOAL, "actor", "provider", "--attach", urls or self.broker.url, "--name", name, *options]
        self.addCleanup(end_sandboxes, self.directory / name)
        node = self.launch(*command, env=self.node_environment(name))
        eventually(lambda: self.nodes().get(name, {}).get("state") == "up" or node.poll() is not None, name)
        self.assertIsNone(node.poll(), node.poll() and node.communicate())
        return node

    def call(self, method, **params):
        return patiently(self.broker.join(push=False).call, method, **params)

    def nodes(self):
        return {node["name"]: node for node in self.shoal_json("node ls")}

    def homes(self, name):
        return [json.loads(path.read_text())["name"] for path in self.directory.glob(f"{name}/sandboxes/*/owner*")]

    def spawn(self, name, *options, script="sleep 600", **more):
        return self.shoal("spawn", name, *options, "--", "sh", "-c", script, **more)

    def ending_of(self, name):
        completion = self.call("session.wait", names=[name], timeoutMs=25000)["completions"][0]
        return completion["status"], completion["reason"]
