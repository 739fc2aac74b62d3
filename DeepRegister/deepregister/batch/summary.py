"""The cohort's table and report."""

import filecmp
import io
import shutil
from pathlib import Path
from statistics import median

from .. import __version__
from ..files import results
from ..files.atomic import atomic_folder, write_text
from ..files.paths import without_folders
from ..files.tables import write_table
from ..report.pictures import data_uri
from ..templates import template
from . import records
from .outcomes import REGISTERED, BatchResult, CaseResult

MEASURES = (
    *("landmarks_before_mm", "landmarks_after_mm", "landmarks_max_mm"),
    *("dice_before", "dice_after", "hausdorff95_mm"),
    *("match_score", "jacobian_min", "folded_voxels", "seconds"),
)
MOST_PREVIEWS = 12


def write_summary(batch: BatchResult, tasks: list[records.Task]) -> None:
    """A table that differs from the new one is kept: people add their own notes to it."""
    output, earlier = tasks[0].output, tasks[0].earlier
    messages = {
        case.name: without_folders(case.message, [*task.case.files.values(), output])
        for case, task in zip(batch.cases, tasks, strict=True)
    }
    with atomic_folder(output) as staging:
        table = staging / records.TABLE
        _write_table(table, batch, messages)
        write_text(staging / results.REPORT, _page(batch, messages))
        if earlier and batch.table.exists() and not filecmp.cmp(table, batch.table, shallow=False):
            with atomic_folder(earlier) as kept:
                shutil.copy2(batch.table, kept)


def medians(batch: BatchResult) -> dict[str, float]:
    """Over the registered cases that have each measure."""
    registered = [case.measures for case in batch.cases if case.status == REGISTERED]
    columns = {name: [each[name] for each in registered if name in each] for name in MEASURES}
    return {name: median(values) for name, values in columns.items() if values}


def _write_table(path: Path, batch: BatchResult, messages: dict[str, str]) -> None:
    of_labels = (name for case in batch.cases for name in case.measures)
    measures = list(dict.fromkeys([*MEASURES, *of_labels]))
    rows = [
        [
            case.name,
            case.status,
            messages[case.name],
            *(scan and scan.name for scan in (case.fixed, case.moving)),
            _link(case) if case.measures else "",
            *(round(case.measures[name], 4) if name in case.measures else "" for name in measures),
        ]
        for case in batch.cases
    ]
    write_table(path, ["case", "status", "message", "fixed", "moving", "folder", *measures], rows)


def _page(batch: BatchResult, messages: dict[str, str]) -> str:
    ranked = batch.worst_first
    pictured = [
        case for case in ranked if case.measures and (case.folder / records.PREVIEW).is_file()
    ]
    previews = [
        (case, data_uri(io.BytesIO((case.folder / records.PREVIEW).read_bytes()), "jpeg"))
        for case in pictured[:MOST_PREVIEWS]
    ]
    return template("batch/report.html").render(
        batch=batch,
        ranked=ranked,
        previews=previews,
        medians=medians(batch),
        present={name for case in ranked for name in case.measures},
        messages=messages,
        link=_link,
        version=__version__,
    )


def _link(case: CaseResult) -> str:
    return f"{records.CASES}/{case.folder.name}"
