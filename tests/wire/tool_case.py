"""What the tests of tools share: a broker with a policy, calls in the background, and a host of tools."""

import json
from concurrent.futures import ThreadPoolExecutor

from clients import PATIENCE
from harness import Case, eventually

EVERYTHING = {"resources": [{"kind": "*"}]}


class ToolCase(Case):
    def serve_tools(self, *options, environment=None, **tools):
        config = self.write("shoal.yaml", json.dumps({"harness": {"tools": tools}}))
        self.lead = self.serve("--config", config, *options, environment=environment).join(push=False)
        self.background = self.enterContext(ThreadPoolExecutor())
        return self.lead

    def use(self, tool, input=None, **more):
        params = {"tool": tool, "input": input, "agent": "ann", "sessionId": "s", **more}
        return self.broker.call("tool.use", params, protocol=2)["output"]

    def start_using(self, *arguments, **more):
        return self.background.submit(self.use, *arguments, **more)

    def refused(self, reason, *arguments, **more):
        return str(self.refusal(reason, self.use, *arguments, **more))

    def names(self, **who):
        return [tool["name"] for tool in self.lead.call("tool.list", **who)["tools"]]

    def trail(self, **filters):
        return self.lead.call("audit.read", **filters)["entries"]

    def actions(self, **filters):
        return [entry["action"] for entry in self.trail(**filters)]

    def file(self, path, workspace="harness"):
        return self.lead.call("workspace.read", workspace=workspace, path=path)["text"]

    def put(self, path, text, workspace="app"):
        self.lead.call("workspace.write", workspace=workspace, path=path, text=text)

    def approval(self):
        return eventually(lambda: self.lead.call("question.inbox", wait=1000)["questions"], "an approval")[0]

    def host(self, *tools, name="host"):
        socket = self.broker.join(push=False)
        socket.call("tool.attach", name=name, tools=tools)
        return socket

    def next_call(self, host, name="host"):
        (job,) = host.call("tool.next", name=name, wait=int(PATIENCE * 1000))["jobs"]
        return job

    def through(self, host, *arguments, **more):
        """Uses a tool, and has the host answer with what it was given."""
        using = self.start_using(*arguments, **more)
        job = self.next_call(host)
        host.call("tool.reply", id=job["id"], result=job["params"]["input"])
        return using.result()
