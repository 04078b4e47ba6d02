"""Stands where a coding agent would: it edits the files in its directory, tells its team, and reports."""

import os
import re
import subprocess
from pathlib import Path

README = Path("README.md")


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def insert_before(page: Path, start: str, addition: str) -> None:
    page.write_text(page.read_text().replace(f"\n{start}", f"\n{addition}\n{start}", 1))


def add_contents() -> None:
    for page in [README, *Path("docs").glob("*.md")]:
        titles = re.findall(r"^## ([A-Za-z ]+)$", page.read_text(), re.MULTILINE)
        if len(titles) >= 3:
            links = " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in titles)
            heading, rest = page.read_text().split("\n", 1)
            page.write_text(f"{heading}\n\n{links}\n{rest}")


def add_sizes() -> None:
    rows = ""
    for folder in ("common", "session", "providers", "workspace", "agent-client", "broker"):
        lines = sum(source.read_bytes().count(b"\n") for source in Path(folder).rglob("*.[ch]"))
        rows += f"| `{folder}/` | {lines:,} |\n"
    insert_before(README, "## Limits", f"## Size\n\n| Folder | Lines of C |\n|---|---|\n{rows}")


def add_methods() -> None:
    tables = "".join(source.read_text() for source in Path("broker/methods").glob("*.c"))
    names = re.findall(r'\bROW\("(\w+\.\w+)"', tables)
    names += [f"workspace.{name}" for name in re.findall(r'\bJOB\("(\w+)"', tables)]
    Path("docs/methods.md").write_text("# Methods\n\n" + "".join(f"- `{name}`\n" for name in sorted(names)))
    with README.open("a") as readme:
        readme.write(f"\nThe broker's {len(names)} methods are listed in [Methods](docs/methods.md).\n")


JOBS = {"contents": add_contents, "sizes": add_sizes, "methods": add_methods}
me = os.environ["SHOAL_AGENT"]
JOBS[me]()
run("git", "add", "--intent-to-add", ".")
summary = run("git", "diff", "--shortstat")

# Nobody finishes until everybody has edited, so all three merges start from the same README.
run("shoal-agent", "broadcast", "edited", summary)
for _ in range(len(JOBS) - 1):
    run("shoal-agent", "recv", "--limit", "1", "--wait", "1m")
run("shoal-agent", "complete", "--summary", summary)
