"""The table of pairs: its files, its patients and their diagnoses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from ..batch.cases import SIDES, Case, find_cases
from ..errors import InputError
from ..evaluation.truth import name_key
from ..files.images import read_image
from ..files.tables import Row, column_name, is_number, read_table
from ..geometry.image import Image
from ..training.cohort import SUBJECT_COLUMNS, subjects_by_links
from .patients import Diagnoses

LEAST_PATIENTS = 10  # of each group
YES_NO = {"0": False, "1": True, "no": False, "yes": True, "false": False, "true": True}
WORDS = {"healthy": False, "diseased": True}
UNKNOWN = {"", "-", "?", "na", "n/a", "nan", "null", "unknown", "missing"}
HEALTH_WORDS = {"healthy", "health", "normal", "control"}


@dataclass(frozen=True)
class Entry:
    """One row of the table."""

    row: Row
    case: Case

    def scan(self, side: str) -> Image:
        frame = self.case.frames.get(side)
        return read_image(self.case.files[side], frame, f"a table's column {side}_frame:")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.row.error(str(error)) from None


def read_entries(table: Path) -> list[Entry]:
    if table.is_dir():
        raise InputError(f"{table} is a folder; a classifier needs a table of pairs")
    cases = find_cases(table, None)
    if problem := next((case.problem for case in cases if case.problem), ""):
        raise InputError(f"{table}, {problem}")
    return list(map(Entry, read_table(table, SIDES), cases))


def require(entries: Sequence[Entry], roles: Sequence[str], reason: str) -> None:
    """Every row must name an existing file for the scans, and for each of the `roles`."""
    for entry in entries:
        for role in (*SIDES, *roles):
            if entry.row.path(role) is None:
                raise entry.row.error(f"it has no {role}, {reason}")


def read_diagnoses(entries: Sequence[Entry], target: str, healthy: str) -> Diagnoses:
    rows, column = [entry.row for entry in entries], column_name(target)
    if not column or column not in rows[0].cells:
        problem = f"has no column {target}" if target else "needs a target: its column of diagnoses"
        raise InputError(f"{rows[0].table} {problem}; it has {', '.join(rows[0].cells)}")
    read_table(rows[0].table, (*SIDES, column))  # refuses two columns of that name
    diseased = np.array(_diseased(rows, column, _plain(healthy)))

    scans: dict[Path, int] = {}
    fixed, moving = (
        [scans.setdefault(entry.case.files[side].resolve(), len(scans)) for entry in entries]
        for side in SIDES
    )
    names = [next(filter(None, map(row.cells.get, SUBJECT_COLUMNS)), "") for row in rows]
    subjects = subjects_by_links(list(zip(fixed, moving, strict=True)), names)
    first_row: dict[str, int] = {}
    patients = np.array([first_row.setdefault(each, n) for n, each in enumerate(subjects)])
    for index in np.flatnonzero(diseased != diseased[patients]):
        raise rows[index].error(
            f"the same patient (by name, or by a shared scan) has another diagnosis in line "
            f"{rows[patients[index]].line}; a patient needs one"
        )
    return Diagnoses(diseased, patients)


def counted_as_diseased(entries: Sequence[Entry], target: str, diagnoses: Diagnoses) -> list[str]:
    """A note, if several values do: a misspelt healthy one would otherwise go unseen."""
    cells = (each.row.cells[column_name(target)] for each in compress(entries, diagnoses.diseased))
    counts = [f"{value} ({count})" for value, count in Counter(map(_plain, cells)).most_common()]
    return [f"Counted as diseased: {', '.join(counts)}."] if len(counts) > 1 else []


def check_size(diagnoses: Diagnoses, whose: str) -> None:
    healthy, diseased = np.bincount(diagnoses.of_patients, minlength=2)
    counts = f"{whose} {healthy} healthy and {diseased} diseased patients"
    if not (healthy and diseased):
        raise InputError(f"{counts}; a classifier needs both groups")
    if min(healthy, diseased) < LEAST_PATIENTS:
        raise InputError(
            f"{counts}, too few to judge a classifier: with under {LEAST_PATIENTS} in a group, "
            "chance alone often gives a good result"
        )


def _diseased(rows: Sequence[Row], column: str, healthy: str) -> list[bool]:
    values = [_plain(row.cells[column]) for row in rows]
    for row, value in zip(rows, values, strict=True):
        is_error = value.startswith("#")  # a spreadsheet's, such as #N/A and #REF!
        if (is_error or value in UNKNOWN) and not (healthy and value == healthy):
            raise row.error(f"{column} is {row.cells[column]!r}; give a diagnosis, or drop the row")
    found = ", ".join(sorted(set(values))[:12])
    if healthy:
        if healthy not in values:
            raise InputError(f"{rows[0].table}: no {column} is {healthy}; it has {found}")
        return [value != healthy for value in values]
    # In a column named "healthy", 1 may well mean healthy.
    meanings = WORDS if HEALTH_WORDS & set(column.split("_")) else WORDS | YES_NO
    if not meanings.keys() >= set(values):
        raise InputError(
            f"{rows[0].table}: {column} has the values {found}; say which of them means healthy "
            "(--healthy VALUE)"
        )
    return [meanings[value] for value in values]


def _plain(cell: str) -> str:
    """`1` for `1.0` and `1,00`, as spreadsheets and pandas write it, and no final full stop."""
    if is_number(cell):
        return f"{float(cell.replace(',', '.')):.15g}"
    return name_key(cell).rstrip(".")
