"""An SVG chart of throughput. Rows differ by orders of magnitude, so each pair of bars has its own scale."""

from collections.abc import Sequence
from html import escape

from report import quantity
from results import Row

WIDTH = 720
MARGIN = 16
HEADING_HEIGHT = 48
ROW_HEIGHT = 72
BAR_LEFT = 96
BAR_WIDTH_MAX = 490
BAR_HEIGHT = 16
SHOAL_COLOUR = "#0b6fb8"
PEER_COLOUR = "#a3abb3"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def bar(top: int, name: str, share: float, label: str, colour: str) -> list[str]:
    width, baseline = BAR_WIDTH_MAX * share, top + BAR_HEIGHT - 4
    return [
        text(MARGIN, baseline, name),
        f'<rect x="{BAR_LEFT}" y="{top}" width="{width:.0f}" height="{BAR_HEIGHT}" fill="{colour}"/>',
        text(BAR_LEFT + width + 6, baseline, label),
    ]


def draw_row(top: int, row: Row) -> list[str]:
    ours, theirs = row.figure, row.peer_figure or 0
    longest = max(ours, theirs)
    return [
        text(MARGIN, top + 12, f"{row.work}: {row.ratio:.2f}x", 'font-weight="bold"'),
        *bar(top + 20, "Shoal", ours / longest, quantity(ours, row.unit), SHOAL_COLOUR),
        *bar(top + 23 + BAR_HEIGHT, row.peer, theirs / longest, quantity(theirs, row.unit), PEER_COLOUR),
    ]


def as_svg(rows: Sequence[Row]) -> str:
    height = HEADING_HEIGHT + ROW_HEIGHT * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        # A background of its own keeps it legible on a dark page.
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<g font-family="sans-serif" font-size="13" fill="#1f2328">',
        text(MARGIN, 28, "Messages a second; each pair of bars has its own scale", 'font-size="16"'),
    ]
    for index, row in enumerate(rows):
        parts += draw_row(HEADING_HEIGHT + ROW_HEIGHT * index, row)
    return "\n".join([*parts, "</g>", "</svg>"]) + "\n"
