"""Tables as spreadsheets save them: any common separator, titles, blank rows, decimal commas."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .atomic import write_text
from .paths import PathLike, ending, read_text

MAX_LINES = 1_000_000
SAMPLED_CHARACTERS = 100_000
NO_VALUE = ("", "na", "n/a", "#n/a", "nan")  # as R, spreadsheets and numpy leave a cell empty
# A spreadsheet that expects semicolons or tabs starts a new cell after one.
FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")
QUOTED_START = re.compile(r"(^|[;\t\r\n])'(?=\s*[=+\-@])")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
GROUPED_NUMBER = re.compile(
    r"[+-]?\d{1,3}(?P<group>[ '’.,])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?"
)


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Row:
    """A table's row. `cells` has every column, under its name in lower case with underscores."""

    table: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {problem}")

    def is_empty(self, column: str) -> bool:
        return self.cells.get(column, "").lower() in NO_VALUE

    def path(self, column: str) -> Path | None:
        """The existing file that a cell names, relative to the table. None if the cell is empty."""
        path = self.place(column)
        if path and not os.path.exists(path):  # noqa: PTH110  (Path's own raises on a long name)
            raise self.error(f"{column} is {self.cells[column]}, but {path} does not exist")
        return path

    def place(self, column: str) -> Path | None:
        """`path`, whether or not there is such a file."""
        text = self.cells.get(column, "").replace("\\", "/")
        # Path's own expanduser raises for a name such as ~scan.nii.
        path = self.table.parent / os.path.expanduser(text)  # noqa: PTH111
        return None if self.is_empty(column) and not (text and path.exists()) else path


def read_table(path: PathLike, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that names all of the `required` columns."""
    rows = rows_under_header(Path(path), read_lines(path), required)
    if rows is None:
        raise InputError(f"{path} has no header line with the columns {', '.join(required)}")
    return rows


def read_lines(path: PathLike) -> list[Line]:
    """The lines that hold something, split at the separator that makes them most alike."""
    if ending(Path(path)) in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook; save the sheet as CSV UTF-8")
    text = read_text(path)
    if (count := text.count("\n")) > MAX_LINES:
        raise InputError(f"{path} has {count:,} lines; the limit is {MAX_LINES:,}")
    try:
        start = text[:SAMPLED_CHARACTERS]
        return split_lines(text, max("\t;,| ", key=lambda mark: _regularity(start, mark)))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None


def split_lines(text: str, separator: str) -> list[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = (Line(reader.line_num, [_plain(cell) for cell in cells]) for cells in reader)
    return [line for line in lines if any(line.cells)]


def rows_under_header(path: Path, lines: list[Line], required: Sequence[str]) -> list[Row] | None:
    """None if no line names the `required` columns."""
    for position, header in enumerate(lines):
        names = [column_name(cell) for cell in header.cells]
        if not set(required) <= set(names):
            continue
        if repeated := [name for name in required if names.count(name) > 1]:
            raise InputError(f"{path}, line {header.number}: two columns are named {repeated[0]}")
        body = [line for line in lines[position + 1 :] if line.cells != header.cells]
        return as_rows(path, body, names)
    return None


def as_rows(path: Path, lines: list[Line], names: Sequence[str]) -> list[Row]:
    rows = []
    for line in lines:
        if line.cells[0].startswith("#") and not any(line.cells[1:]):
            continue
        row = Row(path, line.number, dict(zip(names, line.cells + [""] * len(names), strict=False)))
        if any(line.cells[len(names) :]):
            raise row.error(
                f"{len(line.cells)} cells for {len(names)} columns; is a comma both "
                "separator and decimal mark?"
            )
        rows.append(row)
    return rows


def column_name(cell: str) -> str:
    """`Fixed Labels` is `fixed_labels`; `X (mm)` is `x`."""
    name = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower()))
    return name.removesuffix("_mm")


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(_ungrouped(cell)))


def read_numbers(rows: Sequence[Row], columns: Sequence[str]) -> list[list[float]]:
    """The columns' values. One decimal mark must serve them all, or 1,234 would be a guess."""
    first_with: dict[str, str] = {}
    numbers: list[list[float]] = []
    for row in rows:
        numbers.append([])
        for column in columns:
            cell = row.cells[column]
            text = _ungrouped(cell)
            if not NUMBER.fullmatch(text) or abs(value := float(text.replace(",", "."))) > 1e300:
                raise row.error(f"{column} is {cell!r}, not a number")
            first_with.update(
                {mark: cell for mark in ".," if mark in text and mark not in first_with}
            )
            if len(first_with) > 1:
                raise row.error(
                    f"{first_with['.']} and {first_with[',']} use different decimal "
                    "marks; use one, and no thousands separator"
                )
            numbers[-1].append(value)
    return numbers


def write_table(path: PathLike, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which a spreadsheet takes no text for a formula."""
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(
        map(_harmless, row) for row in (columns, *rows)
    )
    write_text(path, content.getvalue())


def _harmless(cell: object) -> object:
    is_text = isinstance(cell, str) and not NUMBER.fullmatch(cell)
    return FORMULA_START.sub(r"\1'", str(cell)) if is_text else cell


def _plain(cell: str) -> str:
    cell = cell.strip()
    return QUOTED_START.sub(r"\1", cell) if "'" in cell else cell


def _ungrouped(cell: str) -> str:
    """Without thousands separators, where they cannot be a decimal mark."""
    if NUMBER.fullmatch(cell):
        return cell
    text = re.sub(r"\s", " ", cell).replace("−", "-")
    grouped = GROUPED_NUMBER.fullmatch(text)
    return text.replace(grouped["group"], "") if grouped and not NUMBER.fullmatch(text) else text


def _regularity(text: str, separator: str) -> tuple[bool, int]:
    """Whether most lines split at all, and how many of them into the commonest number of cells."""
    lines = split_lines(text, separator)
    widths = Counter(len(line.cells) for line in lines if len(line.cells) > 1)
    return 2 * widths.total() > len(lines), max(widths.values(), default=0)
