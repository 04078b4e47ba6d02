"""Shares a plan, hands the source files to three workers, and merges what they find."""

from collections import defaultdict
from pathlib import Path

from relay import call, receive

WORKERS = ["functions", "lines", "includes"]

folders = call("context.get", key="folders")["value"]
files = sorted(str(path) for folder in folders for path in Path(folder).rglob("*.[ch]"))
call("context.set", key="plan", value={"goal": "survey the sources", "files": len(files), "workers": WORKERS})
for worker in WORKERS:
    call("message.send", to=worker, type="survey", payload=" ".join(files))

# A report has a line for each finding: the file, then the worker's own columns.
findings: dict[str, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
for _ in WORKERS:
    report = receive()
    for line in report["payload"].splitlines():
        file, *columns = line.split()
        findings[file.split("/")[0]][report["from"]].append(columns)

print(f"{'folder':13}{'files':>6}{'lines':>7}{'functions':>10}  {'longest function':32}includes")
for folder in folders:
    found = findings[folder]
    lines = sum(int(count) for [count] in found["lines"])
    name, length = max(found["functions"], key=lambda function: int(function[1]))
    included = ", ".join(sorted({other for [other] in found["includes"]} - {folder})) or "-"
    longest = f"{name} ({length})"
    print(f"{folder:13}{len(found['lines']):6}{lines:7}{len(found['functions']):10}  {longest:32}{included}")
call("sandbox.complete", summary=f"merged {len(WORKERS)} reports on {len(files)} files")
