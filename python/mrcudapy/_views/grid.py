"""A square of short cells, one row and column for each GPU."""

from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from mrcudapy._views.parts import text


def fits(names: Sequence[object], cell_width: int, columns: int) -> bool:
    return max(len(str(name)) for name in names) + len(names) * (cell_width + 1) <= columns


def grid(names: Sequence[object], cell: Callable[[int, int], Text], columns: int) -> Iterator[Text]:
    """Its lines. Cells that do not fit in `columns` continue in a block below."""
    cells = [[cell(a, b) for b in range(len(names))] for a in range(len(names))]
    titles = [text(name, "bold cyan") for name in names]
    margin = max(map(len, titles))
    width = 1 + max(margin, *(len(each) for row in cells for each in row))
    per_block = max(1, (columns - margin) // width)
    for start in range(0, len(names), per_block):
        if start:
            yield text("")
        for title, row in zip([text(""), *titles], [titles, *cells], strict=True):
            line = Text(" " * (margin - len(title))) + title
            for each in row[start : start + per_block]:
                line += Text(" " * (width - len(each))) + each
            yield line
