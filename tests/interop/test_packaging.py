"""What is installed, judged by the programs that read it. tests/packages tries it in clean systems."""

import os
import re
import unittest

from harness import BUILD, IS_SANITIZED, OUT, ROOT, Case
from test_operations import scrape
from tmux import Terminal


class Installed(Case):
    def setUp(self):
        super().setUp()
        self.prefix = self.directory / "prefix"
        self.install("put")
        self.environment["PATH"] = f"{self.prefix}/bin:{self.environment['PATH']}"
        self.environment["HOME"] = str(self.directory)

    def install(self, action):
        self.execute(
            ROOT / "packaging/install", action, BUILD, OUT, env={**self.environment, "PREFIX": str(self.prefix)}
        )

    def test_uninstalling_leaves_no_file(self):
        self.assertTrue(os.access(self.prefix / "bin/shoal-agent-remote", os.X_OK))
        self.install("remove")
        self.assertEqual([path for path in self.prefix.rglob("*") if path.is_symlink() or not path.is_dir()], [])

    def test_the_manual_has_every_command_and_is_well_formed(self):
        for program in ("shoal", "shoal-agent"):
            page = self.prefix / f"share/man/man1/{program}.1"
            self.execute("mandoc", "-Tlint", "-Wwarning", page)
            text = " ".join(re.sub(".\b", "", self.execute("mandoc", "-Tascii", page).stdout).split())
            listed = re.findall(r"^  (\S.*?) +([A-Z][a-z]+ .*)$", self.execute(program, "--help").stdout, re.MULTILINE)
            self.assertGreater(len(listed), 20)
            for usage, summary in listed:
                self.assertIn(f"{program} {usage} {summary}", text)

    def check_completion(self, *shell):
        terminal = Terminal(self, *shell)
        terminal.expect("ready>")
        for typed, completed in [
            ("shoal bac", "shoal backup"),
            ("shoal skill ed", "shoal skill edit"),
            ("shoal serve --log-f", "shoal serve --log-format"),
            ("shoal ws diff name --sess", "shoal ws diff name --session"),
            ("shoal restore pref", "shoal restore prefix/"),
            ("shoal-agent complete --su", "shoal-agent complete --summary"),
        ]:
            terminal.press("C-u", typed, "Tab")
            terminal.expect(completed)

    def test_bash_completes(self):
        start = self.write("start", f"PS1='ready>'; for file in {self.prefix}/share/bash-*/*/*; do . $file; done")
        self.check_completion("bash", "--rcfile", start)

    def test_zsh_completes(self):
        self.write(".zshrc", f"PS1='ready>'; fpath+=({self.prefix}/share/zsh/*); autoload compinit; compinit -u")
        self.check_completion("zsh")

    def test_fish_completes(self):
        start = f"set fish_complete_path {self.prefix}/share/fish/*; function fish_prompt; echo 'ready>'; end"
        (self.directory / ".local/share/fish/generated_completions").mkdir(parents=True)
        self.check_completion("fish", "--init-command", f"set fish_autosuggestion_enabled 0; {start}")

    def test_systemd_finds_no_fault_with_the_units(self):
        units = sorted(self.prefix.glob("lib/systemd/system/*"))
        said = self.execute("systemd-analyze", "verify", "--man=no", *units).stderr
        self.assertEqual((len(units), [line for line in said.splitlines() if "shoal" in line]), (2, []))


class Package(Case):
    @unittest.skipIf(IS_SANITIZED, "a sanitized build is never packaged")
    def test_the_package_names_its_libraries_and_lintian_finds_no_error(self):
        (self.directory / "lib").symlink_to(OUT / "lib")
        maintainer = {"DEBFULLNAME": "Package test", "DEBEMAIL": "test@example.org"}
        self.execute(ROOT / "packaging/build-deb", BUILD, self.directory, env={**self.environment, **maintainer})
        (package,) = self.directory.glob("*.deb")
        needs = self.execute("dpkg-deb", "--field", package, "Depends").stdout
        for name in ("libnng1", "libgit2-", "libwebsockets-evlib-uv", "redis-server", "bubblewrap"):
            self.assertIn(name, needs)
        self.execute("lintian", "--fail-on", "error", package)


class Prometheus(Case):
    def test_promtool_accepts_the_metrics_and_the_alerts(self):
        text = scrape(self.serve())[1]
        self.execute("promtool", "check", "metrics", input=text)
        alerts = ROOT / "docs/examples/alerts.yaml"
        self.execute("promtool", "check", "rules", alerts)
        for name in set(re.findall(r"\b(?:shoal|process)_\w+", alerts.read_text())):
            self.assertIn(f"# TYPE {name} ", text)
