"""A command in a real terminal."""

import shlex

from harness import eventually


class Terminal:
    """When the command ends, its pane shows `exit CODE`."""

    def __init__(self, case, *command, columns=100, rows=24):
        self.case, self.socket = case, case.directory / "tmux"
        line = f"trap : INT; {shlex.join(map(str, command))}; echo exit $?; exec cat"
        self.tmux("-u", "-f", "/dev/null", "new-session", "-d", "-x", columns, "-y", rows, line)
        case.addCleanup(self.tmux, "kill-server")

    def tmux(self, *words):
        environment = {**self.case.environment, "SHELL": "/bin/sh", "LANG": "C.UTF-8"}
        return self.case.execute("tmux", "-S", self.socket, *words, env=environment).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def expect(self, text):
        """The screen, once it shows the text."""
        try:
            return eventually(lambda: text in (screen := self.tmux("capture-pane", "-p")) and screen)
        except AssertionError:
            self.case.fail(f"the screen never showed {text!r}:\n{self.tmux('capture-pane', '-p')}")
