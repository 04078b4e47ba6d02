"""libshoal in a host program, what `make install` puts in place, and the examples."""

import os
import re
import shlex

from crash import FAULTS, crash_test
from harness import BUILD, CLEAN_ENVIRONMENT, IS_SANITIZED, OUT, ROOT, Case, eventually
from workspaces import git

HOST = BUILD / "tests/host"


class Library(Case):
    def host(self, name, *words, program=HOST):
        return self.launch(program, *words, env=self.broker.agent_environment(name))

    def check_interface(self, program):
        lead = self.serve().team("a", "echo")
        self.host("echo", "receive", program=program)
        self.conclude(self.host("a", "check", program=program))
        self.assertEqual(lead.call("session.wait", names=["a"])["completions"][0]["summary"], "checked")

    def test_the_whole_interface(self):
        self.check_interface(HOST)

    def test_a_failure_to_open_is_a_result_with_a_reason(self):
        self.serve().team("a")
        self.assertEqual(self.execute(HOST, "check", env=CLEAN_ENVIRONMENT, code=1).stdout, "4 invalid_params\n")
        wrong = self.broker.agent_environment("a", "wrong")
        self.assertEqual(self.execute(HOST, "check", env=wrong, code=1).stdout, "2 unauthorized\n")
        self.broker.stop()
        self.assertEqual(self.execute(HOST, "check", env=wrong, code=1).stdout, "3 unavailable\n")

    def test_a_host_rides_out_restarts_and_each_message_is_stored_once(self):
        self.serve().team("a", "b")
        receiver, sender = self.host("b", "receive"), self.host("a", "send", "b", "m", 300)
        ids = {}
        while len(ids) < 300:
            payload, id, _ = receiver.stdout.readline().split()
            if payload not in ids and len(ids) % 100 == 50:
                self.broker.crash()
            self.assertEqual(ids.setdefault(payload, id), id)
        self.conclude(sender)
        self.assertEqual(list(ids), [f"m:{number}" for number in range(300)])
        eventually(lambda: not self.broker.call("session.get")["mailCount"])

    def test_a_short_crash_test_loses_nothing(self):
        _, counts = crash_test(self.directory, 15, seed=1)
        self.assertGreater(counts["confirmed"], 15)
        self.assertEqual([counts[fault] for fault in FAULTS], [0] * len(FAULTS), counts)

    def test_the_installed_library_links_both_ways_with_libc_alone_and_is_small(self):
        stage = self.directory / "stage"
        self.execute(
            "make",
            "-s",
            "-C",
            ROOT,
            "install",
            f"OUT={os.path.relpath(OUT, ROOT)}",
            f"SANITIZE={BUILD.name.replace('-', ',') if IS_SANITIZED else ''}",
            f"DESTDIR={stage}",
            "PREFIX=/opt/s",
        )
        prefix = stage / "opt/s"
        where = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"), "PKG_CONFIG_SYSROOT_DIR": str(stage)}
        flags = shlex.split(
            self.execute("pkg-config", "--cflags", "--libs", "shoal", env={**self.environment, **where}).stdout
        )
        compile = ["cc", "-std=c99", "-pedantic", "-Werror", "-s", ROOT / "tests/library/host.c"]
        self.execute(*compile, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "shared")
        self.execute(*compile, "-Wl,-Bstatic", *flags, "-Wl,-Bdynamic", "-o", "static")
        self.check_interface(self.directory / "shared")

        library = prefix / "lib/libshoal.so"
        self.assertEqual(re.findall(r"NEEDED +(lib\S+)", self.execute("objdump", "-p", library).stdout), ["libc.so.6"])
        self.assertNotRegex(self.execute("nm", "-Du", library).stdout, r" (_?exit|signal|sigaction|pthread_create)\b")
        sizes = [
            path.stat().st_size
            for path in [self.directory / "static", self.directory / "shared", prefix / "bin/shoal-agent"]
        ]
        self.assertLessEqual(sizes[0] - sizes[1], 60000)
        self.assertLessEqual(sizes[2], 300000)
        self.assertNotIn("INTERP", self.execute("objdump", "-p", prefix / "bin/shoal-agent").stdout)


class Examples(Case):
    def test_the_demo_ends_with_all_three_edits_on_one_branch(self):
        environment = {**self.environment, "PATH": f"{BUILD}/bin:{self.environment['PATH']}"}
        self.execute(ROOT / "docs/examples/edit/run.sh", self.directory / "demo", env=environment)
        repository = self.directory / "demo/repository"
        readme = git(repository, "show", "agents:README.md")
        self.assertRegex(readme, r"(?s)\[Limits\]\(#limits\).*\n## Size\n.*\[Methods\]\(docs/methods.md\)")
        self.assertIn("`workspace.read`", git(repository, "show", "agents:docs/methods.md"))
        self.assertEqual(git(repository, "rev-parse", "agents^"), git(repository, "rev-parse", "HEAD"))
        self.assertEqual(git(repository, "status", "--porcelain"), "")

    def test_the_survey_reports_the_truth_about_the_sources(self):
        output = self.shoal("run", ROOT / "docs/examples/survey/team.yaml").stdout
        files = list((ROOT / "session").rglob("*.[ch]"))
        text = "".join(file.read_text() for file in files)
        lines, functions = text.count("\n"), text.count("\n{\n")
        self.assertRegex(output, rf"\| session +{len(files)} +{lines} +{functions} .* common\n")

    def test_the_queue_example_survives_its_killed_workers(self):
        environment = {**self.environment, "PATH": f"{BUILD}/bin:{self.environment['PATH']}"}
        output = self.execute(ROOT / "docs/examples/queue/run.sh", env=environment).stdout
        self.assertRegex(output, "(?s)200 done, 0 failed.*all 200 results are right")
