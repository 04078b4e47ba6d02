"""The two command lines, and team files."""

import json
import re
import signal

from harness import AGENT, CLEAN_ENVIRONMENT, KEY, SHOAL, Case, eventually, is_running, own_address, redis_command

TEAM = """\
context:
  plan: {goal: ship, weight: 1.50, id: "007", big: 18446744073709551617}
agents:
  lead:
    command: shoal-agent send worker-2 task; shoal-agent context get plan
  worker:
    count: 2
    command: [sh, -c, 'cat /in/file; echo $GREETING; [ $SHOAL_AGENT = worker-1 ] || shoal-agent recv --wait 30']
    mounts: [in:/in:ro]
    env: {GREETING: héllo}
"""


class Run(Case):
    def assert_nothing_is_left(self):
        self.assertIn("no broker is running", self.shoal("status", code=1).stderr)
        self.assertNotEqual(redis_command(self.directory / "data/redis/redis.sock", "ping"), "PONG")

    def test_one_command_passes_on_its_bytes_and_exit_code(self):
        script = r"head -c 3000000 /dev/zero | tr '\0' x; printf 'a\n\nb\r\nc\0\377'; printf oops >&2; exit 7"
        run = self.shoal("run", "--", "sh", "-c", script, code=7, text=False)
        self.assertEqual((run.stdout, run.stderr), (b"x" * 3000000 + b"a\n\nb\r\nc\0\xff", b"oops"))
        self.shoal("run", "--", "sh", "-c", "kill -9 $$", code=137)
        self.shoal("run", "--timeout", "100ms", "--", "sleep", 60, code=124)
        self.assert_nothing_is_left()

    def test_runs_at_the_same_time_share_a_broker(self):
        runs = [self.launch(SHOAL, "run", "--", "sh", "-c", f"sleep 0.{n}; echo {n}") for n in range(4)]
        self.assertEqual([self.conclude(run).stdout for run in runs], ["0\n", "1\n", "2\n", "3\n"])
        eventually(lambda: not (self.directory / "data/run/broker.sock").exists())
        eventually(lambda: "not running" in self.shoal("down").stdout)

    def test_a_team_shows_its_timeline_output_and_outcomes(self):
        self.write("teams/in/file", "mounted\n")
        output = self.shoal("run", self.write("teams/team.yaml", TEAM)).stdout
        for expected in [
            "-> worker-2: task",
            "| mounted",
            "| héllo",
            '"weight": 1.50',
            '"id": "007"',
            "18446744073709551617",
        ]:
            self.assertIn(expected, output)
        self.assertRegex(output, r"AGENT +STATUS.*\nlead +success.*\nworker-1 +success.*\nworker-2 +success")
        self.assert_nothing_is_left()

    def test_a_failed_agent_fails_the_run_and_cannot_drive_the_terminal(self):
        self.serve()
        team = {
            "agents": [{"name": "ok", "command": ["true"]}, {"name": "bad", "command": r"printf '\033[2J🐟'; exit 3"}]
        }
        output = self.shoal("run", self.write("team.json", json.dumps(team, indent="\t")), code=1).stdout
        self.assertRegex(output, r"(?s)\?\[2J🐟.*bad +failure +exited, code 3")

    def test_a_file_reads_the_same_however_it_was_saved(self):
        self.serve()
        plain = "x-base: &base\n  env: {A: é}\n\n"
        plain += "Agents:\n  a:\n    <<: *base\n    Command: |\n      echo $A\n      echo two\n"
        windows = plain.replace("\n", "\r\n")
        for content in [
            plain.encode(),
            windows.encode("utf-8-sig"),
            windows.encode("utf-16"),
            f"---\n{plain}...\n".encode(),
        ]:
            self.assertIn("| é\n  | two\n", self.shoal("run", self.write("team.yaml", content)).stdout)

    def test_a_mistake_is_named_with_its_line_before_anything_starts(self):
        start = "agents:\n  a:\n    command: 'true'\n"
        bomb = "x-0: &a0 [x]\n" + "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
        for content, line, cause in [
            ("", 1, "agents"),
            (start + "    comand: x\n", 4, "unknown key 'comand'.*command"),
            (start + "    count: many\n", 4, "not a whole number"),
            (start + "    timeout: soon\n", 4, "not a duration"),
            (start + "    provider: cloud\n", 4, "local, docker, process"),
            (start + "    mounts:\n      - .:/ok\n      - missing:/x\n", 6, "No such file"),
            (start + "  a:\n    command: x\n", 4, "twice"),
            (start + "  b:\n    count: 2\n", 4, "needs a command"),
            (start + "\tcount: 2\n", 4, "character"),
            (start + "queues:\n  q:\n    - {key: a}\n    - {key: a}\n", 7, "same key"),
            (start.encode() + b"# caf\xe9\n", 4, "UTF-8"),
            ("agents: " + "[" * 100000, 1, "nested"),
            (bomb, 8, "aliases"),
        ]:
            self.assertRegex(
                self.shoal("run", self.write("team.yaml", content).name, code=2).stderr, f"team.yaml:{line}: .*{cause}"
            )
        self.assertFalse((self.directory / "data").exists())
        reserved = self.write("team.yaml", start + "  orchestrator:\n    command: 'true'\n")
        self.assertIn("team.yaml:4: Reserved name", self.shoal("run", reserved, code=1).stderr)

    def test_ctrl_c_cancels_the_agents_and_stops_the_broker(self):
        team = self.write(
            "team.yaml",
            "agents:\n  a: {command: [sh, -c, 'echo $$; sleep 600'], provider: process}\n  b: {command: sleep 600}",
        )
        run = self.launch(SHOAL, "run", team)
        while " started" not in run.stdout.readline():
            self.assertIsNone(run.poll())
        pid = int(eventually(lambda: self.shoal("logs", "a").stdout))
        run.send_signal(signal.SIGINT)
        self.assertRegex(run.stdout.read(), r"a +cancelled.*\nb +cancelled")
        self.conclude(run, 130)
        self.assertFalse(is_running(pid))
        self.assert_nothing_is_left()


class Commands(Case):
    def test_up_a_session_and_down(self):
        host, port = own_address()
        config = self.write("shoal.yaml", f"\ufeffListen: {host}:{port}\r\n\r\ndurability: off\r\nmax_agents: 1\r\n")
        self.addCleanup(self.shoal, "down")
        self.assertIn(f"{host}:{port}", self.shoal("up", "--config", config, "--durability", "everysec").stdout)
        self.assertIn("already up", self.shoal("up").stdout)
        status = self.shoal_json("status")
        self.assertEqual(status["durability"], "everysec")
        self.assertIn(
            "Address already in use", self.shoal("up", "--data-dir", "other", "--config", config, code=1).stderr
        )
        self.shoal("spawn", "a", "--", "sleep", 60)
        self.assertIn("Max sandboxes", self.shoal("spawn", "b", "--", "true", code=1).stderr)
        self.shoal("session", "new", "second")
        self.assertIn("--session", self.shoal("ps", code=2).stderr)
        self.assertIn("Session not found", self.shoal("ps", "-s", "typo", code=1).stderr)
        self.shoal("session", "close", "second")
        self.assertRegex(self.shoal("ps").stdout, r"a +running +local")
        self.assertIn("1 sandboxes keep running", self.shoal("down").stdout)
        eventually(lambda: not is_running(status["pid"]))

    def test_misuse_is_exit_code_2_and_every_command_has_help(self):
        for words in [
            [],
            ["nope"],
            ["send", "a"],
            ["ps", "--nope"],
            ["wait", "--timeout", "x"],
            ["serve", "--durability", "x"],
            ["serve", "--config", self.write("bad.yaml", "\nlisten-on: x\n")],
            ["run"],
            ["context"],
        ]:
            self.assertTrue(self.shoal(*words, code=2).stderr, words)
        for program in [SHOAL, AGENT]:
            commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", self.execute(program, "--help").stdout, re.MULTILINE)
            self.assertGreater(len(commands), 20)
            for command in commands:
                self.assertIn(
                    f"usage: {program.name} {command}", self.execute(program, *command.split(), "--help").stdout
                )

    def test_mail_and_context_from_the_shell(self):
        self.serve().team("a")
        self.shoal("broadcast", "news", "-5")
        self.shoal("send", "a", "file", "--file", "-", "--steer", input="x" * 200000)
        self.assertEqual([m["payload"] for m in self.shoal_json("recv", "--as", "a")], ["x" * 200000, -5])
        self.assertIn("too large", self.shoal("send", "a", "t", "--file", "-", input="x" * 2000000, code=1).stderr)
        self.shoal("context", "set", "k", "--", "--not a flag")
        self.assertEqual(self.shoal("context", "get", "k").stdout, '"--not a flag"\n')
        self.assertIn("version 1", self.shoal("context", "set", "k", 2, "--if-version", 0, code=1).stderr)
        self.assertEqual(self.shoal("context", "keys").stdout, "k\n")

    def test_shoal_agent_has_sandbank_agents_commands_and_output(self):
        lead = self.serve().team("a", protocol=1)
        environment = {
            **CLEAN_ENVIRONMENT,
            "SANDBANK_RELAY_URL": self.broker.url,
            "SANDBANK_SESSION_ID": "s",
            "SANDBANK_SANDBOX_NAME": "a",
            "SANDBANK_AUTH_TOKEN": KEY,
        }
        for words, output in [
            (["send", "orchestrator", "t", "not json", "--steer"], "OK\n"),
            (["context", "set", "k", '{"a":[1,{}]}'], "OK\n"),
            (["context", "get", "k"], '{\n  "a": [\n    1,\n    {}\n  ]\n}\n'),
            (["context", "keys"], '[\n  "k"\n]\n'),
            (["context", "delete", "k"], "OK\n"),
            (["context", "get", "k"], "null\n"),
            (["recv", "--wait", "0", "--limit", "5"], "[]\n"),
            (["complete", "--status", "failure", "--summary", "why"], "OK\n"),
        ]:
            self.assertEqual(self.execute(AGENT, *words, env=environment).stdout, output)
        heard = lead.pending()
        self.assertEqual(
            (heard[0]["payload"], heard[0]["priority"], heard[-1]["summary"]), ("not json", "steer", "why")
        )
        self.assertIn("SHOAL_URL", self.execute(AGENT, "recv", env=CLEAN_ENVIRONMENT, code=1).stderr)
        self.assertIn("usage", self.execute(AGENT, "send", env=environment, code=1).stderr)
        self.broker.stop()
        self.assertIn("cannot reach", self.execute(AGENT, "recv", env=environment, code=1).stderr)
