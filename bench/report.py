"""Results as tables, for the terminal and for JSON."""

from dataclasses import dataclass, field

Cell = str | int | float | None
Row = dict[str, Cell]


@dataclass
class Table:
    title: str
    rows: list[Row] = field(default_factory=list)

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, *([_format(row.get(column)) for column in columns] for row in self.rows)]
        widths = [max(3, *map(len, cells)) for cells in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
        return "\n".join([self.title, "", *body, ""])


def _format(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return "-" if cell is None else str(cell)
