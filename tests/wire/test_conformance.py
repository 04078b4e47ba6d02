"""One suite for every provider. Each does what it declares, and refuses the rest as unsupported."""

import base64
import contextlib
import fcntl
import hashlib
import io
import os
import pty
import random
import secrets
import signal
import socket
import struct
import subprocess
import tarfile
import termios
import time
from pathlib import Path

from contract import OnDocker, OnLocal, OnLocalImage, OnProcess, encode
from harness import KEY, SHOAL, eventually

LONG_PATH = "/".join(["d" * 59] * 4) + "/" + "f" * 60


def tar_of(*members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content, facts in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            for key, value in facts.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def describe(root):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and hashlib.sha256(path.read_bytes()).digest()

    return {path.relative_to(root): (path.lstat().st_mode, content(path)) for path in root.rglob("*")}


class Conformance:
    def test_create_get_list_and_destroy(self):
        created = self.create(env={"A": "a b"})
        self.assertEqual((created["state"], created["provider"]), ("running", self.provider))
        self.assertEqual(self.api.call("sandbox.get", sandboxId=created["sandboxId"]), created)
        self.assertEqual(self.say('echo "$A ${SHOAL_TOKEN-none}"; shoal-agent --version >/dev/null'), "a b none")
        self.refusal("name_in_use", self.create)
        for field in [{"region": "mars"}, {"resources": {"disk": 1}}]:
            self.refusal("unsupported", self.create, "other", **field)
        for _ in range(2):
            self.assertEqual(self.do("destroy"), {"ok": True})
        self.assertEqual(self.do("destroy", "never-was"), {"ok": True})
        self.refusal("wrong_state", self.exec, "true")
        self.refusal("not_found", self.exec, "true", "never-was")
        self.assertEqual(self.api.call("sandbox.list", state="running"), {"sandboxes": []})
        self.assertEqual(
            [each["name"] for each in self.api.call("sandbox.list", state=["terminated"])["sandboxes"]], ["box"]
        )
        types = [event["type"] for event in self.events("*.*") if event.get("name") == "box"]
        self.assertEqual(
            types,
            ["agent.spawned", "agent.started", "sandbox.exec", "sandbox.execEnded", "agent.completed", "agent.ended"],
        )
        eventually(lambda: not list(self.broker.data.glob("sandboxes/*/files.*")), "its files to go")

    def test_exec_is_exact(self):
        self.create()
        done = self.exec(r"printf 'a\n\nb\r\nc\0\377'; printf oops >&2; exit 7")
        self.assertEqual((done.out, done.err, done.code), (b"a\n\nb\r\nc\0\xff", b"oops", 7))
        self.assertEqual(self.exec(["printf", "%s|", "a b", "$HOME", ""]).out, b"a b|$HOME||")
        self.assertEqual(self.say("echo $X; pwd", env={"X": "y"}, cwd="/tmp"), "y\n/tmp")
        noise = random.Random(1).randbytes(700000)
        self.assertEqual(self.exec("cat", input=encode(noise)).out, noise)
        self.assertEqual(self.exec("exit 0", input=encode(noise)).code, 0)
        killed = self.exec("kill -9 $$").raw
        self.assertEqual((killed.get("exitCode"), killed["signal"]), (None, 9))
        capped = self.exec("head -c 3000000 /dev/zero; echo e >&2", maxOutputBytes=1000)
        self.assertEqual((len(capped.out), capped.raw["stdoutOmittedBytes"], capped.err), (1000, 2999000, b"e\n"))
        self.assertIn("no-such", self.refusal("not_found", self.exec, ["no-such"]).message)
        self.assertIn("/nowhere", self.refusal("not_found", self.exec, "true", cwd="/nowhere").message)
        self.refusal("unsupported", self.exec, "true", asRoot=True)
        self.refusal(-32602, self.exec, "true", input="not base64")

    def test_exec_ends_with_its_command_and_a_timeout_with_the_whole_tree(self):
        self.create()
        chatter = self.say(
            "(while echo more; do echo >>count; sleep 0.05; done) & echo $! >&2; echo $! >pid; cat pid"
        ).split()
        self.assertIn(self.say("cat pid"), chatter)
        eventually(lambda: int(self.say("wc -l <count")) > 4, "what was left running to go on")
        script = """(setsid sh -c 'echo $$ >daemon; exec sleep 600' &)
            until [ -s daemon ]; do sleep 0.01; done; echo so far; sleep 600"""
        done = self.exec(script, timeoutMs=1500)
        self.assertEqual((done.out, done.code, done.raw["timedOut"]), (b"so far\n", None, True))
        self.assertEqual(self.say("kill -0 $(cat daemon) 2>/dev/null || kill -0 $(cat pid) && echo ok"), "ok")
        self.assertNotEqual(self.exec("kill -0 $(cat daemon)").code, 0)
        self.assertTrue(self.exec("kill -STOP $PPID; sleep 600", timeoutMs=300).raw["timedOut"])

    def test_e1_a_cut_stream_is_resumed_or_its_outcome_is_unknown(self):
        self.create()
        script = "echo ran >>runs; echo begin; until [ -e go ]; do sleep 0.02; done; echo end; exit 7"
        exec_id = self.start(script)
        self.do("execStart", command=script, execId=exec_id)
        output, answer = self.read(exec_id, until=b"begin\n")
        command = self.launch(SHOAL, "exec", "box", "--", "sh", "-c", script, stdin=subprocess.DEVNULL)
        self.assertEqual(command.stdout.readline(), "begin\n")
        self.broker.crash()
        self.connect()
        self.say("touch go")
        for _ in range(2):
            output, answer = self.read(exec_id, answer["offset"])
            self.assertEqual(answer["ending"]["exitCode"], 7)
        self.assertEqual((self.conclude(command, 7).stdout, self.say("cat runs")), ("end\n", "ran\nran"))
        self.refusal("outcome_unknown", self.exec, "echo $$ >orphan; kill -9 $PPID; exec sleep 600")
        eventually(lambda: self.exec("kill -0 $(cat orphan)").code, "a command without its worker to end")
        exec_id = self.start("sleep 600")
        self.do("destroy")
        self.refusal("outcome_unknown", self.read, exec_id)

    def test_e2_the_command_passes_on_bytes_signals_and_the_exit_code(self):
        self.shoal("sandbox", "create", "box", *self.flags)
        script = r"head -c 8388608 /dev/zero | tr '\0' x; printf 'a\n\nb\r\nc'; printf e >&2; exit 3"
        done = self.shoal("exec", "box", "--", "sh", "-c", script, code=3, text=False)
        self.assertEqual((done.stdout == b"x" * 8388608 + b"a\n\nb\r\nc", done.stderr), (True, b"e"))
        noise = random.Random(2).randbytes(5000000)
        self.assertTrue(self.shoal("exec", "box", "--", "cat", input=noise, text=False).stdout == noise)
        self.shoal("exec", "box", "--timeout", "100ms", "--", "sleep", "600", code=124)
        command = self.launch(
            SHOAL,
            "exec",
            "box",
            "--",
            "sh",
            "-c",
            "trap 'exit 5' INT; read x; echo $x; while :; do sleep 0.1; done",
            stdin=subprocess.PIPE,
        )
        command.stdin.write("typed\n")
        command.stdin.flush()
        self.assertEqual(command.stdout.readline(), "typed\n")
        command.send_signal(signal.SIGINT)
        self.conclude(command, 5)

    def test_users(self):
        self.create()
        if self.provider != "process":
            self.create("own", user="worker")
            self.assertEqual(self.say("touch made ~/too && id -un", "own", user="worker"), "worker")
        if not self.needs("exec.user", lambda: self.exec("true", user="daemon")):
            return
        self.assertEqual(self.say("echo $(id -u) $HOME >/dev/stdout", user="guest"), "500 /tmp")
        self.assertNotEqual(self.exec("touch /etc/x", "own").code, 0)
        self.assertEqual(self.say("touch /etc/x && id -u", "own", user="root"), "0")
        self.refusal("failed", self.do, "writeFile", path="/etc/y", data="", user="guest")
        self.refusal("not_found", self.exec, "true", user="stranger")
        self.spawn("a", "shoal-agent complete --summary $(id -un)", "--user", "guest")
        self.assertEqual(self.end_of("a")["summary"], "guest")

    def test_files(self):
        self.create()
        data = bytes([0, 1, 2, 127, 128, 255])
        for content in [b"longer than the next", data, b""]:
            self.assertEqual(
                self.do("writeFile", path="new dir/$x; 'y", data=encode(content), mode=0o750), {"size": len(content)}
            )
            self.assertEqual(
                self.do("readFile", path="new dir/$x; 'y"),
                {"mode": 0o750, "size": len(content), "data": encode(content)},
            )
        self.refusal("not_found", self.do, "readFile", path="missing")
        self.say("mkfifo pipe")
        for path in ["new dir", "pipe", "/dev/zero"]:
            self.refusal("failed", self.do, "readFile", path=path)
        self.assertEqual(
            [event["data"].get("error") is None for event in self.events("sandbox.readFile")], [True] * 3 + [False] * 4
        )
        large = self.write("large", random.Random(3).randbytes(3000000))
        self.shoal("cp", large, "box:new dir")
        self.shoal("cp", "box:new dir/large", "back/")
        self.assertTrue((self.directory / "back/large").read_bytes() == large.read_bytes())
        self.assertFalse(list(self.broker.data.glob("transfers/*")))

    def test_archives(self):
        self.create()
        for name in ["日本語.txt", "e\u0301", LONG_PATH, os.fsdecode(b"\xff\n")]:
            self.write(f"tree/{name}", name.encode(errors="replace"))
        self.write_program("tree/run", "echo runs")
        self.write("tree/large", random.Random(4).randbytes(2000000))
        (self.directory / "tree/empty").mkdir(mode=0o750)
        (self.directory / "tree/link").symlink_to("/etc/passwd")
        self.shoal("cp", "tree", "box:not/yet")
        self.assertEqual(self.say("mkfifo not/yet/pipe; not/yet/run"), "runs")
        self.assertIn("skipped pipe", self.shoal("cp", "box:not/yet", "back").stderr)
        self.assertEqual(describe(self.directory / "back"), describe(self.directory / "tree"))

        given = tar_of(
            ("./", b"", {"type": tarfile.DIRTYPE}),
            ("./日本/e\u0301", b"x", {}),
            ("same", b"", {"type": tarfile.LNKTYPE, "linkname": "./日本/e\u0301"}),
        )
        self.assertEqual(self.do("uploadArchive", path="up", data=encode(given))["files"], 2)
        packed = base64.b64decode(self.do("downloadArchive", path="up")["data"])
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as archive:
            self.assertEqual({each.name: each.size for each in archive}, {"日本": 0, "日本/e\u0301": 1, "same": 1})
        through_link = tar_of(("out", b"", {"type": tarfile.SYMTYPE, "linkname": ".."}), ("out/escaped", b"x", {}))
        for bad, reason in [
            (tar_of(("../escaped", b"x", {})), -32602),
            (through_link, "failed"),
            (b"no archive" * 99, -32602),
            (given[:-30], -32602),
        ]:
            self.refusal(reason, self.do, "uploadArchive", path="up", data=encode(bad))
        self.say("! [ -e escaped ]")

    def test_attach_is_a_terminal_that_follows_the_size_of_ours(self):
        self.create()
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        before, seen = termios.tcgetattr(theirs), bytearray()

        def expect(text):
            while text not in seen:
                seen.extend(os.read(ours, 4096))

        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 100, 0, 0))
        script = """trap 'exit 6' INT; stty size </dev/tty; read x
            until stty size | grep 40; do sleep 0.05; done; while :; do sleep 0.05; done"""
        command = self.launch(SHOAL, "attach", "box", "--", "sh", "-c", script, stdin=theirs, stdout=theirs)
        expect(b"30 100\r\n")
        os.write(ours, b"echoed\r")
        expect(b"echoed\r\n")
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
        command.send_signal(signal.SIGWINCH)
        expect(b"40 120")
        os.write(ours, b"\x03")
        self.conclude(command, 6)
        self.assertEqual(termios.tcgetattr(theirs), before)
        self.assertIn("42", self.shoal("attach", "box", input="echo $((6 * 7)); exit 4\n", code=4).stdout)

    def test_ports(self):
        if not self.needs("port.expose", lambda: self.create(ports=[[0, 8080]])):
            return
        with socket.create_server(("127.0.0.1", 0)) as taken:
            self.refusal("spawn_failed", self.create, ports=[[taken.getsockname()[1], 8080]])
        self.create(ports=[[0, 8080]])
        self.say("echo served >index.html; for port in 8080 9090; do busybox httpd -p 127.0.0.1:$port; done")
        urls = [self.do("exposePort", port=port)["url"] for port in [8080, 9090, 9090]]
        self.assertEqual(len(set(urls)), 2)
        self.broker.crash()
        for url in urls:
            self.assertEqual(self.execute("curl", "-sS", url).stdout, "served\n")

    def test_sleep_and_wake(self):
        self.create(command="while :; do echo tick; sleep 0.02; done")
        if not self.needs("sleep", lambda: self.do("sleep")):
            return
        self.shoal("sandbox", "sleep", "box")
        self.broker.crash()
        self.connect()
        self.assertEqual(self.do("get")["state"], "stopped")
        ticks = self.shoal("logs", "box").stdout
        self.refusal("wrong_state", self.exec, "true")
        time.sleep(0.2)
        self.assertEqual(self.shoal("logs", "box").stdout, ticks)
        self.shoal("sandbox", "wake", "box")
        eventually(lambda: self.shoal("logs", "box").stdout != ticks)
        self.do("sleep")
        self.shoal("sandbox", "rm", "box")
        self.assertTrue(self.shoal("logs", "box").stdout.startswith(ticks))

    def test_snapshot_and_restore(self):
        self.create()
        if not self.needs("snapshot", lambda: self.do("snapshot")):
            return
        state = "cat kept /tmp/kept; ls; [ -e /bin/vi ] || echo no vi"
        self.exec("echo one >kept; echo two >/tmp/kept; rm /bin/vi")
        before = self.say(state)
        self.assertEqual(self.shoal("sandbox", "snapshot", "box", "first").stdout, "first\n")
        self.refusal("name_in_use", self.do, "snapshot", snapshotId="first")
        self.say("echo changed >kept; rm /tmp/kept; touch later")
        self.refusal("not_found", self.do, "restore", snapshotId="never-made")
        self.shoal("sandbox", "restore", "box", "first")
        self.assertEqual(self.say(state), before)
        self.api.call("sandbox.create", name="twin", provider=self.provider, snapshot="first")
        self.assertEqual(self.say(state, "twin"), before)
        self.shoal("sandbox", "rm", "box", "twin")
        self.assertEqual([each["id"] for each in self.shoal_json("snapshot ls")], ["first"])
        self.shoal("snapshot", "rm", "first", "first")
        self.assertEqual(self.shoal_json("snapshot ls"), [])

    def test_volumes(self):
        if not self.needs("volumes", lambda: self.api.call("volume.create", id="data", provider=self.provider)):
            return
        self.shoal("volume", "create", "data", "--provider", self.provider)
        self.refusal("spawn_failed", self.create, volumes=[{"id": "other", "mountPath": "/data"}])
        self.create(user="worker", volumes=[{"id": "data", "mountPath": "/data"}])
        self.say("echo lasting >/data/file")
        self.assertEqual(
            [(each["id"], each["attachedTo"]) for each in self.shoal_json("volume ls")], [("data", ["box"])]
        )
        self.refusal("wrong_state", self.api.call, "volume.delete", id="data")
        self.do("destroy")
        self.shoal("sandbox", "create", "box", *self.flags, "--volume", "data:/elsewhere:ro")
        self.assertEqual(self.say("! touch /elsewhere/new 2>/dev/null && cat /elsewhere/file"), "lasting")
        self.do("destroy")
        self.shoal("volume", "rm", "data")
        self.assertEqual(self.shoal_json("volume ls"), [])

    def test_l1_killed_silent_and_frozen_agents_end_differently(self):
        self.spawn("killed", "sleep 60")
        self.spawn("silent", "exit 0")
        self.spawn("frozen", "trap '' TERM; kill -STOP $$; sleep 60", "--timeout", "2s")
        self.shoal("kill", "killed")
        ends = [self.end_of(name, code) for name, code in [("killed", 1), ("silent", 0), ("frozen", 1)]]
        self.assertEqual(
            [(end["reason"], end.get("exitCode"), end.get("signal")) for end in ends],
            [("killed", None, 9), ("exited", 0, None), ("timed_out", None, 9)],
        )

    def test_l2_limits_hold_and_running_out_of_memory_is_named(self):
        if not self.needs("resources", lambda: self.create(resources={"memory": 64})):
            return
        self.needs_limits()
        self.spawn("greedy", "echo about to; head -c 268435456 /dev/zero | tail", "--memory", "64M")
        end = self.end_of("greedy", 1)
        self.assertEqual(end["reason"], "out_of_memory")
        self.assertIn("about to", end["summary"])
        self.create(resources={"cpu": 0.1, "processes": 32})
        # In ticks of 10 ms. A slow machine can only make it less.
        spin = "timeout 1 sh -c 'while :; do :; done'; cut -d ' ' -f 16 /proc/$$/stat"
        self.assertLess(int(self.say(spin)), 35)
        done = self.exec("for n in $(seq 64); do sleep 600 & echo $n; done")
        self.assertIn(len(done.out.split()), range(16, 32), done)

    def test_a_secret_is_usable_but_never_shown_or_stored(self):
        unique = secrets.token_hex(8)
        self.environment["TOKEN"] = secret = f'sk-{unique} "real"-key'
        script = """
            printf %s "$TOKEN" | sha256sum
            printf 'a %s' "${TOKEN%-key}"; sleep 0.1; echo '-key b'; echo "$TOKEN" >&2
            shoal-agent context set leak "is $TOKEN" >/dev/null
            shoal-agent complete --summary "$TOKEN" >/dev/null; sleep 600"""
        self.spawn("a", script, "--secret", "TOKEN")
        self.assertEqual(self.end_of("a")["summary"], "***REDACTED***")
        logs = self.shoal("logs", "a")
        self.assertEqual(logs.stdout, f"{hashlib.sha256(secret.encode()).hexdigest()}  -\na ***REDACTED*** b\n")
        self.assertEqual(logs.stderr, "***REDACTED***\n")
        self.assertEqual(self.shoal("exec", "a", "--", "echo", secret).stdout, "***REDACTED***\n")
        self.assertEqual(self.shoal("events", "--json").stdout.count("***REDACTED***"), 3)
        files = [path for path in self.directory.rglob("*") if path.is_file() and not path.is_symlink()]
        for path in [*files, *Path("/proc").glob("[0-9]*/cmdline")]:
            with contextlib.suppress(OSError):
                self.assertNotIn(unique.encode(), path.read_bytes(), path)

    def test_skills_are_where_agents_look(self):
        self.write("review/SKILL.md", "---\nname: review\ndescription: Reviews.\n---\nBody\n")
        self.write_program("review/scripts/go", "echo went")
        self.shoal("skill", "add", "review")
        if not self.needs("isolation", lambda: self.create(skills=["review"])):
            return
        self.assertIn("review", self.refusal("spawn_failed", self.create, skills=["reveiw"]).message)
        self.create(skills=["review"], user="worker")
        self.shoal("skill", "rm", "review")
        script = """for place in /workspace ~/.claude ~/.agents; do
            grep -q Body $place/skills/review/SKILL.md && $place/skills/review/scripts/go; done; touch ~/.claude/own"""
        self.assertEqual(self.say(script), "went\nwent\nwent")

    def test_a_sandbox_reaches_nothing_that_it_was_not_given(self):
        if not self.needs("isolation", lambda: self.create(network="none")):
            return
        self.create("other")
        self.say("echo private >/workspace/theirs; echo private >/tmp/theirs", "other")
        hidden = [
            self.write("host-file", "private"),
            self.broker.data,
            "/workspace/theirs",
            "/tmp/theirs",
            "/run/shoal/link/monitor.sock",
        ]
        self.spawn("victim", "sleep 600")
        script = f"""
            for path in {" ".join(map(str, hidden))}; do [ -e $path ] && echo sees $path; done
            cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -ac {KEY[:-1]}[{KEY[-1]}]
            cat /proc/1/environ >/dev/null 2>&1 && cat /proc/1/fd/3 && echo reads the supervisor
            ls /run/shoal/socket
            busybox nc -w 1 {" ".join(map(str, self.broker.address))} </dev/null 2>/dev/null && echo reaches the host
            shoal-agent logs victim 2>/dev/null && echo reads another
            SHOAL_AGENT=victim shoal-agent complete --summary forged >/dev/null; sleep 600"""
        self.spawn("thief", script)
        self.assertEqual(self.end_of("thief")["summary"], "forged")
        self.assertEqual(self.shoal("logs", "thief").stdout, "0\nbroker.sock\n")
        self.assertEqual([agent["state"] for agent in self.shoal_json("ps")], ["running", "completed"])
        self.create("open", network="host")
        self.assertIn("ok", self.say(f"busybox wget -qO- {self.broker.url}/health", "open"))


class Local(Conformance, OnLocal):
    pass


class LocalImage(Conformance, OnLocalImage):
    pass


class Docker(Conformance, OnDocker):
    pass


class Process(Conformance, OnProcess):
    pass
