"""Spawned agents: what they can see, how they end, and that they outlive the broker."""

import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

from harness import BUILD, KEY, SHOAL, Case, eventually, is_running

NOBODY = 65534
LOOK_AROUND = r"""
import json, os, socket, sys, urllib.request

def works(action, *arguments):
    try:
        action(*arguments)
        return True
    except OSError:
        return False

status = dict(line.split(":\t", 1) for line in open("/proc/self/status") if ":\t" in line)
print(json.dumps({
    "capabilities": {int(status[name], 16) for name in ["CapEff", "CapPrm", "CapBnd", "CapAmb"]} != {0},
    "may_gain": status["NoNewPrivs"].strip() != "1",
    "namespaces": {name: os.readlink(f"/proc/self/ns/{name}") for name in ["user", "pid", "net", "mnt", "ipc", "uts"]},
    "interfaces": [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e"))],
    "reaches_host": works(lambda: socket.create_connection((sys.argv[1], int(sys.argv[2])), 2)),
    "visible": [path for path in sys.argv[3:] if os.path.exists(path)],
    "writable": [path for path in ["/", "/usr", "/etc", "/run/shoal/socket", "/tmp", "/workspace"]
                 if works(open, path + "/x", "w")],
    "changes_devices": works(os.chmod, "/dev/null", 0o666),
    "reads_supervisor": works(open, "/proc/1/environ"),
    "processes": len([name for name in os.listdir("/proc") if name.isdigit()]),
    "sockets": os.listdir("/run/shoal/socket"),
    "environment": dict(os.environ),
    "health": urllib.request.urlopen(os.environ["SANDBANK_RELAY_URL"] + "/health").status,
}))
"""


def processes_in(directory):
    """Monitors and their wrappers, which run in their sandbox's directory."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if Path(os.readlink(process / "cwd")).is_relative_to(directory):
                yield int(process.name), (process / "cmdline").read_bytes()
        except OSError:
            continue


class Agents(Case):
    def spawn(self, name, script, *flags):
        self.shoal("spawn", name, *flags, "--", "sh", "-c", script)

    def ends(self, *words, code=0):
        completions = self.shoal_json("wait", *words, code=code)["completions"]
        return {
            end["sandboxName"]: (end["status"], end["reason"], end.get("exitCode"), end.get("signal"))
            for end in completions
        }


class Isolation(Agents):
    def look_around(self):
        self.broker.join(push=False)
        self.spawn(
            "other",
            "echo secret >/workspace/other; echo secret >/tmp/other; shoal-agent send orchestrator up; sleep 60",
        )
        self.assertIn("up", self.shoal("recv", "--wait", 30).stdout)
        hidden = [
            self.broker.data,
            "/root",
            "/home",
            "/etc/shadow",
            "/workspace/other",
            "/tmp/other",
            "/sys",
            "/var/lib",
        ]
        self.shoal(
            "spawn", "looker", "--env", "MINE=a b", "--", "python3", "-c", LOOK_AROUND, *self.broker.address, *hidden
        )
        self.shoal("wait", "looker")
        seen = json.loads(self.shoal("logs", "looker").stdout)
        environment = seen.pop("environment")
        for name, namespace in seen.pop("namespaces").items():
            self.assertNotEqual(namespace, os.readlink(f"/proc/self/ns/{name}"))
        self.assertEqual(
            seen,
            {
                "capabilities": False,
                "may_gain": False,
                "interfaces": ["lo"],
                "reaches_host": False,
                "visible": [],
                "writable": ["/tmp", "/workspace"],
                "changes_devices": False,
                "reads_supervisor": False,
                "processes": 2,
                "sockets": ["broker.sock"],
                "health": 200,
            },
        )
        self.assertEqual((environment["MINE"], environment["SANDBANK_SANDBOX_NAME"]), ("a b", "looker"))
        self.assertFalse({KEY, "the broker's"} & set(environment.values()))
        self.refusal(-32600, self.broker.join, token=environment["SHOAL_TOKEN"])
        self.assertFalse([command for _, command in processes_in(self.broker.data) if b"shoal_agent_" in command])

    def test_a_sandbox_sees_only_what_it_was_granted(self):
        self.serve(environment={"PRIVATE": "the broker's"})
        self.look_around()

    def test_the_same_holds_for_an_ordinary_user(self):
        if os.geteuid() != 0:
            self.skipTest("every other test already runs as an ordinary user")
        shutil.copytree(BUILD / "bin", self.directory / "bin")
        os.chown(self.directory, NOBODY, NOBODY)
        self.serve(program=self.directory / "bin/shoal", user=NOBODY)
        self.look_around()

    def test_mounts_are_writable_unless_read_only_and_never_show_the_data_directory(self):
        self.write("in/file", "given")
        self.serve("--data-dir", self.directory / "deep/data").join()
        self.environment["SHOAL_DATA_DIR"] = str(self.directory / "deep/data")
        script = "cat /in/file >/all/copy; ! touch /in/x && ! mv /all/deep /all/moved && ls -A /all/deep/data"
        self.spawn("a", script, "--mount", "in:/in:ro", "--mount", ".:/all")
        self.shoal("wait")
        self.assertEqual(((self.directory / "copy").read_text(), self.shoal("logs", "a").stdout), ("given", ""))
        for mount, cause in [
            ("deep/data/redis:/x", "data directory"),
            ("/:/x", "processes"),
            ("in:/run", "needs for itself"),
        ]:
            self.assertIn(cause, self.shoal("spawn", "b", "--mount", mount, "--", "true", code=1).stderr)

    def test_s1_a_bubblewrap_that_cannot_isolate_is_named_and_nothing_runs(self):
        self.write_program("bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
        self.serve(environment={"PATH": f"{self.directory}/bin:/usr/bin:/bin"}).join()
        marker = self.directory / "ran"
        for said in [
            self.shoal("doctor", code=1).stdout,
            self.shoal("spawn", "a", "--", "touch", marker, code=1).stderr,
        ]:
            self.assertRegex(said, "uid map: Permission denied.*AppArmor.*/etc/apparmor.d/bwrap.*--provider process")
        self.assertEqual(self.ends(code=1), {"a": ("failure", "spawn_failed", None, None)})
        self.assertFalse(marker.exists())
        self.shoal("spawn", "a", "--provider", "process", "--", "touch", marker)
        self.shoal("wait")
        self.assertTrue(marker.exists())

    def test_what_no_provider_can_honour_is_refused(self):
        lead = self.serve().join()
        mounts = [{"host": "/usr", "guest": "/x"}]
        for extra in [
            {"resources": {"disk": 1}},
            {"image": "x"},
            {"provider": "x"},
            {"provider": "process", "mounts": mounts},
        ]:
            self.refusal("unsupported", lead.call, "session.spawn", name="a", command=["true"], **extra)
        self.assertIn(
            "no-such", self.refusal("spawn_failed", lead.call, "session.spawn", name="a", command=["no-such"]).message
        )

    def test_a_sub_agent_gets_no_more_than_its_parent(self):
        self.serve().join()
        self.write("in/file", "given")
        self.spawn("bystander", "! shoal-agent spawn x -- true && sleep 60")
        script = """set -x
            shoal-agent spawn x --provider process -- true && exit 1
            shoal-agent spawn x --mount /usr:/x:ro -- true && exit 1
            shoal-agent spawn x --mount /in:/x -- true && exit 1
            shoal-agent kill bystander && exit 1
            shoal-agent spawn child --mount /in:/x:ro -- sh -c '! shoal-agent spawn y -- true && cat /x/file' &&
            shoal-agent wait && shoal-agent logs child | grep given &&
            shoal-agent spawn sleeper --timeout 1h -- sleep 600"""
        self.spawn("parent", script, "--grant", "spawn", "--mount", "in:/in:ro", "--timeout", "4s")
        self.assertEqual(self.ends("parent")["parent"][0], "success")
        self.assertEqual(self.ends("sleeper", code=1)["sleeper"][1], "timed_out")
        agents = {agent["name"]: agent.get("parent") for agent in self.shoal_json("ps")}
        self.assertEqual(agents, {"bystander": None, "parent": None, "child": "parent", "sleeper": "parent"})


class LifeCycle(Agents):
    def setUp(self):
        super().setUp()
        self.lead = self.serve("--max-log-bytes", "1M").join()

    def test_l1_killed_silent_and_frozen_agents_end_differently(self):
        self.spawn("killed", "sleep 60")
        self.spawn("frozen", "trap '' TERM; kill -STOP $$; sleep 60", "--timeout", "2s")
        self.spawn("silent", "exit 0")
        self.spawn("crashed", "kill -SEGV $$")
        self.spawn("exit137", "exit 137")
        self.spawn("reported", "shoal-agent complete --summary first; shoal-agent complete --status failure; exit 3")
        self.assertEqual(self.shoal_json("wait", "killed", "--timeout", "50ms", code=124)["pending"], ["killed"])
        waiter = self.launch(SHOAL, "wait", "--json")
        self.shoal("kill", "killed")
        self.conclude(waiter, 1)
        eventually(lambda: not self.lead.call("session.get")["sandboxCount"])
        self.broker.crash()
        self.assertEqual(
            self.ends(code=1),
            {
                "killed": ("failure", "killed", None, 9),
                "frozen": ("failure", "timed_out", None, 9),
                "silent": ("success", "exited", 0, None),
                "crashed": ("failure", "killed", None, 11),
                "exit137": ("failure", "exited", 137, None),
                "reported": ("success", "reported", 3, None),
            },
        )

    def test_w5_a_name_is_spawned_once(self):
        self.spawn("writer", "sleep 60")
        self.assertIn("writer", self.shoal("spawn", "writer", "--", "true", code=1).stderr)
        self.assertEqual([agent["state"] for agent in self.shoal_json("ps")], ["running"])

    def test_wait_returns_on_a_report_with_the_output_so_far_and_mail_still_arrives(self):
        self.spawn("a", "echo before; shoal-agent complete >/dev/null; shoal-agent recv --wait 60")
        self.assertEqual(self.ends(), {"a": ("success", "reported", None, None)})
        self.assertEqual(self.shoal("logs", "a").stdout, "before\n")
        self.shoal("send", "a", "t", "afterwards")
        self.assertIn("afterwards", self.shoal("logs", "-f", "a").stdout)

    def is_waiting(self, process):
        """Whether it sleeps on while a command that began later connects and is answered."""

        def progress():
            return re.findall(
                r"(?m)^(?:State|\w+_ctxt_switches):\s+(\w+)", Path(f"/proc/{process.pid}/status").read_text()
            )

        before = progress()
        self.shoal("ps")
        return before[0] == "S" and progress() == before

    def test_sandboxes_outlive_a_killed_broker_with_their_mail_context_and_results(self):
        self.write("gate/.keep", "")
        self.lead.call("context.set", key="plan", value="the plan")
        pause = "until [ -e /gate/open ]; do sleep 0.02; done"
        self.spawn("listener", "shoal-agent recv --wait 60; shoal-agent context get plan; exit 5")
        self.spawn(
            "busy", f"{pause}; shoal-agent recv; shoal-agent complete --summary survived", "--mount", "gate:/gate"
        )
        self.spawn("quitter", f"{pause}; echo last words; touch /gate/quit; exit 7", "--mount", "gate:/gate")
        self.lead.send("busy", "mail from before")
        before = [agent["sandboxId"] for agent in self.shoal_json("ps")]
        waiter = self.launch(SHOAL, "wait")
        eventually(lambda: self.is_waiting(waiter))
        self.broker.kill()
        self.write("gate/open", "")
        eventually((self.directory / "gate/quit").exists)
        self.broker.start()
        eventually(lambda: self.shoal_json("ps")[0]["connected"])
        self.shoal("send", "listener", "t", "mail from after")
        self.assertRegex(self.conclude(waiter, 1).stdout, r"(?s)listener.*code 5.*busy.*survived.*quitter.*code 7")
        self.assertEqual([agent["sandboxId"] for agent in self.shoal_json("ps")], before)
        self.assertRegex(self.shoal("logs", "listener").stdout, "(?s)mail from after.*the plan")
        self.assertIn("mail from before", self.shoal("logs", "busy").stdout)
        self.assertEqual(self.shoal("logs", "quitter").stdout, "last words\n")

    def test_an_agent_whose_monitor_is_killed_is_lost_and_leaves_nothing(self):
        self.spawn("a", "sleep 60")
        processes = dict(processes_in(self.broker.data / "sandboxes"))
        [monitor] = [pid for pid, command in processes.items() if b"\0monitor\0" in command]
        os.kill(monitor, signal.SIGKILL)
        self.assertEqual(self.ends(code=1), {"a": ("failure", "lost", None, None)})
        eventually(lambda: not any(map(is_running, processes)))

    def test_the_deadline_holds_with_no_broker(self):
        self.spawn("a", "sleep 60", "--timeout", "1s")
        self.broker.kill()
        eventually(lambda: not list(processes_in(self.broker.data / "sandboxes")))
        self.broker.start()
        self.assertEqual(self.ends(code=1), {"a": ("failure", "timed_out", None, 15)})

    def test_killing_an_agent_kills_its_sub_agents(self):
        self.spawn(
            "parent",
            "shoal-agent spawn child -- sleep 60; shoal-agent send orchestrator up; sleep 60",
            "--grant",
            "spawn",
        )
        self.lead.notification()
        self.shoal("kill", "parent")
        self.assertEqual(self.ends(code=1), dict.fromkeys(["parent", "child"], ("failure", "killed", None, 9)))

    def test_count_and_restart(self):
        self.spawn("w", 'echo try $SHOAL_ATTEMPT; [ "$SHOAL_ATTEMPT" = 3 ]', "--count", 2, "--restart", "on-failure")
        self.spawn("bad", "shoal-agent complete --status failure", "--restart", "on-failure", "--max-restarts", 1)
        success = ("success", "exited", 0, None)
        self.assertEqual(self.ends("w-1", "w-2"), {"w-1": success, "w-2": success})
        self.assertEqual(self.shoal("logs", "w-2").stdout, "try 1\ntry 2\ntry 3\n")
        self.assertEqual(self.ends("bad", code=1)["bad"][:2], ("failure", "reported"))
        self.assertEqual([agent["attempt"] for agent in self.shoal_json("ps")], [3, 3, 2])

    def test_output_past_the_limit_is_counted_and_its_end_is_kept(self):
        self.spawn("a", "head -c 5000000 /dev/zero; printf end")
        logs = self.shoal("logs", "-f", "a")
        self.assertTrue(logs.stdout.endswith("end"))
        self.assertEqual(len(logs.stdout) + int(logs.stderr.split()[1]), 5000003)

    def test_an_unisolated_agent_takes_its_stray_children_with_it(self):
        self.spawn("a", "setsid sleep 60 & echo $!", "--provider", "process")
        self.assertFalse(is_running(int(self.shoal("logs", "-f", "a").stdout)))


class Actors(Agents):
    def attach(self):
        actor = self.launch(SHOAL, "actor", "provider")
        eventually(lambda: self.shoal_json("status")["actors"])
        return actor

    def test_calls_fail_at_once_when_the_actor_dies_and_its_successor_reconciles(self):
        lead = self.serve("--actors", "none").join()
        self.refusal("unavailable", lead.call, "session.spawn", name="a", command=["true"])
        actor = self.attach()
        self.spawn("a", "shoal-agent recv --wait 60 >/dev/null; exit 4")
        following = lead.start("sandbox.logs", name="a", wait=60000)
        lead.pending()
        actor.kill()
        self.refusal("unavailable", lead.finish, following)
        lead.send("a")
        orphan = self.write("data/sandboxes/00000000000000ff/owner", '{"sessionId":"s","name":"forgotten"}')
        foreign = self.write("data/sandboxes/not-ours/owner", '{"sessionId":"s","name":"forgotten"}')
        actor = self.attach()
        self.assertEqual(self.ends(code=1), {"a": ("failure", "exited", 4, None)})
        eventually(lambda: not orphan.parent.exists())
        self.assertTrue(foreign.exists())
        actor.terminate()
        self.conclude(actor)

    def test_a_data_directory_too_deep_for_a_socket_path_works(self):
        deep = self.directory / ("d" * 120)
        with self.assertRaises(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.bind(str(deep))
        for provider in ["local", "process"]:
            run = self.shoal("run", "--data-dir", deep, "--provider", provider, "--", "shoal-agent", "context", "keys")
            self.assertEqual(run.stdout, "[]\n")
