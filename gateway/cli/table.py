"""Print rows as an aligned table."""

from collections.abc import Sequence

Row = Sequence[object]


def print_table(head: Row, rows: Sequence[Row], numbers_from: int | None = None) -> None:
    """Control characters are shown escaped, so that a name can't drive the terminal."""
    cells = [
        [text if (text := str(cell)).isprintable() else repr(text) for cell in row] for row in (head, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    left = len(widths) if numbers_from is None else numbers_from
    for row in cells:
        padded = [*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])]
        print("  ".join(padded).rstrip())
