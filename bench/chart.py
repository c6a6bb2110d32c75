"""The CPU table as bars: a panel for each column, each on a linear scale of its own."""

from html import escape

from bench.peers import PEERS
from bench.report import Table, figure
from bench.rig import FLOOR, TURNGATE

_PANEL, _LABEL, _BAR, _ROW, _MARGIN = 390, 82, 220, 24, 20
# The chart paints its own background, so it stays legible when a page's theme is not the system's.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 }
.page { fill: #ffffff } .other { fill: #8c959f } .ours { fill: #0969da }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .page { fill: #0d1117 } .other { fill: #6e7681 } .ours { fill: #4493f8 }
}
"""


def chart(table: Table) -> str:
    names = [name for name in (FLOOR, TURNGATE, *PEERS) if name in table.rows]
    panel_height = _ROW * (len(names) + 2)
    width, height = 2 * _PANEL + _MARGIN, 52 + panel_height * -(-len(table.columns) // 2)
    title = escape(f"{table.title}: shorter is better")
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
        f'<text class="title" x="{_MARGIN}" y="28">{title}</text>',
    ]
    for index, column in enumerate(table.columns):
        x, y = _MARGIN + index % 2 * _PANEL, 62 + index // 2 * panel_height
        shapes.append(f'<text class="title" x="{x}" y="{y}">{escape(column)}</text>')
        longest = max(table.rows[name][index] for name in names)
        for name in names:
            y += _ROW
            value = table.rows[name][index]
            length, kind = max(1, _BAR * value / longest), "ours" if name == TURNGATE else "other"
            shapes += [
                f'<text x="{x}" y="{y}">{name}</text>',
                f'<rect class="{kind}" x="{x + _LABEL}" y="{y - 13}" width="{length:.1f}" height="16"/>',
                f'<text x="{x + _LABEL + length + 6:.1f}" y="{y}">{figure(value)} ms</text>',
            ]
    return "\n".join([*shapes, "</svg>\n"])
