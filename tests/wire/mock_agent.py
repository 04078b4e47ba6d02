#!/usr/bin/python3
"""An agent of the lines protocol with no model: each quoted line that it reads is a command of its own."""

import json
import os
import queue
import re
import subprocess
import sys
import threading
import time

inputs = queue.Queue()


def say(kind, **members):
    print(json.dumps({"type": kind, **members}), flush=True)


def take(given):
    say("seen", id=given["id"])
    say("text", text=given["text"])
    return given["text"]


def use_tools(count):
    """Looks for a steer after each call, as a real program does."""
    for number in range(count):
        say("tool_call", id=str(number), tool="step", input={})
        time.sleep(0.1)
        say("tool_result", id=str(number), text="fine")
        if not inputs.empty() and "> stop" in take(inputs.get()):
            return


def obey(sender, line):
    verb, _, rest = line.partition(" ")
    if verb == "tools":
        use_tools(int(rest))
    elif verb == "sh":
        say("text", text=subprocess.run(rest, shell=True, capture_output=True, text=True, check=False).stdout.strip())
    elif verb == "ping":
        subprocess.run(["shoal-agent", "send", rest or sender, "note", "ping"], capture_output=True, check=True)
    elif verb == "spend":
        say("usage", inputTokens=1000, cachedTokens=400, outputTokens=100, cost=float(rest))
    elif verb == "hang":
        threading.Event().wait()
    elif verb == "crash" and os.environ["SHOAL_ATTEMPT"] == "1":
        os.kill(os.getpid(), 9)


def read():
    for line in sys.stdin:
        if (given := json.loads(line))["type"] == "input":
            inputs.put(given)


threading.Thread(target=read, daemon=True).start()
say("conversation", id="begun-in-" + os.environ["SHOAL_ATTEMPT"])
print("arguments:", *sys.argv[1:], flush=True)
while True:
    sender = None
    for line in take(inputs.get()).split("\n"):
        if heading := re.match(r'\[shoal\] \w+ \d+ from "(.*?)"', line):
            sender = heading[1]
        obey(sender, line.removeprefix("> "))
    say("done")
