"""Results as a Markdown table and as JSON, with the machine that gave them."""

import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from harness import Harness
from processes import capture
from results import Row
from servers import NATS_SERVER

COLUMNS = ("Work", "Shoal", "Against", "Its figure", "Ratio (range)", "Target", "Aim", "Result")


def find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else "unknown"


def describe_setting(harness: Harness) -> dict[str, str]:
    processor = find(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    return {
        "Hardware": f"{processor} ({platform.machine()}), {len(os.sched_getaffinity(0))} cores, {memory_gib:.0f} GiB",
        "Linux": platform.release(),
        "nats-server": find(r"v(\d\S*)", capture(NATS_SERVER, "--version")),
        "Redis": find(r"v=(\S+)", capture("redis-server", "--version")),
        "Method": f"medians of {harness.rounds} interleaved rounds; timed loads last {harness.seconds:g} s",
    }


def quantity(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def bound(row: Row, value: float | None) -> str:
    if row.goal is None or value is None:
        return ""
    return ("≤ " if row.goal.is_ceiling else "≥ ") + (f"{value:g}x" if row.peer else quantity(value, row.unit))


def cells(row: Row) -> list[str]:
    return [
        row.work,
        quantity(row.figure, row.unit),
        row.peer,
        "" if row.peer_figure is None else quantity(row.peer_figure, row.unit),
        "" if row.ratio is None else f"{row.ratio:.2f}x ({min(row.ratios):.2f} to {max(row.ratios):.2f})",
        bound(row, row.goal.target if row.goal else None),
        bound(row, row.goal.aim if row.goal else None),
        row.verdict,
    ]


def as_markdown(setting: Mapping[str, str], rows: Sequence[Row]) -> str:
    table = [COLUMNS, ["---"] * len(COLUMNS), *map(cells, rows)]
    lines = [f"- {name}: {value}" for name, value in setting.items()]
    return "\n".join([*lines, "", *("| " + " | ".join(line) + " |" for line in table)]) + "\n"


def as_json(setting: Mapping[str, str], results: Mapping[str, Sequence[Row]]) -> str:
    rows = [
        {"name": name, "figure": row.figure, "peer_figure": row.peer_figure, "ratio": row.ratio, "verdict": row.verdict}
        | asdict(row)
        for name, measured in results.items()
        for row in measured
    ]
    return json.dumps({"setting": setting, "rows": rows}, indent=2, ensure_ascii=False) + "\n"
