"""The tool sandbox.python, in real sandboxes."""

from tool_case import EVERYTHING, ToolCase

PYTHON = [{"kind": "sandbox.provider", "id": "local"}, {"kind": "runtime.python"}]


class Python(ToolCase):
    def test_a_script_runs_and_is_merged_only_if_it_succeeds(self):
        self.serve_tools(policy=EVERYTHING, python={"providers": [{"provider": "process", "priority": 1}, "local"]})
        self.put(
            "/work.py", "import sys\nopen('out', 'w').write(sys.argv[1])\nprint('héllo')\nsys.exit(int(sys.argv[2]))"
        )
        done = self.use("sandbox.python", {"path": "/work.py", "args": ["a 'b' \x7f\u2028 😀", "0"]}, workspace="app")
        self.assertEqual((done["ok"], done["exec"]["stdout"], done["merge"]["merged"]), (True, "héllo\n", True))
        self.assertEqual([each["verdict"] for each in done["providers"]], ["rejected", "chosen"])
        failed = self.use("sandbox.python", {"path": "work.py", "args": ["", "3"]}, workspace="app")
        self.assertEqual((failed["ok"], failed["exec"]["exitCode"]), (False, 3))
        self.assertEqual(self.file("/out", "app"), "a 'b' \x7f\u2028 😀")
        self.refused("not_found", "sandbox.python", {"path": "none.py"}, workspace="app")
        self.assertEqual(self.lead.call("broker.status")["sandboxes"], 0)

    def test_it_needs_a_grant_of_its_files_and_cannot_override_the_operator(self):
        paths = {"readablePaths": "/", "writablePaths": "/jobs"}
        python = {"providers": ["process", "local"], "timeout": "2s"}
        self.serve_tools(policy={"resources": PYTHON}, agents={"ann": paths}, python=python)
        self.put(
            "/jobs/look.py",
            "import os, time\nprint(os.path.exists('secret'), os.path.exists('look.py'))\ntime.sleep(600)",
        )
        self.put("/secret", "")
        script = {"path": "look.py", "directory": "/jobs"}
        self.assertIn(
            "workspace.path", self.refused("forbidden", "sandbox.python", script, workspace="app", agent="bob")
        )
        for more in ({"directory": "/"}, {"provider": "process"}, {"image": "/"}):
            self.refused("forbidden", "sandbox.python", {**script, **more}, workspace="app")
        for key in ("mount", "python", "createConfig", "consistency"):
            self.assertIn(f"takes no {key}", self.refused("invalid_params", "sandbox.python", {**script, key: {}}))
        late = self.use("sandbox.python", {**script, "timeoutMs": 600000}, workspace="app")
        self.assertEqual((late["providerName"], late["exec"]["reason"]), ("local", "timed_out"))
        self.assertIn(late["exec"]["stdout"], ("", "False True\n"))

    def test_without_a_project_it_gets_none_of_the_runs_files(self):
        self.serve_tools(policy=EVERYTHING)
        self.put("/workspace/look.py", "import os\nprint(sorted(set(os.listdir()) - {'.git'}))", "harness")
        self.assertEqual(self.use("sandbox.python", {"path": "/workspace/look.py"})["exec"]["stdout"], "['look.py']\n")
        self.refused("forbidden", "sandbox.python", {"path": "a.py", "directory": "/agents"})
