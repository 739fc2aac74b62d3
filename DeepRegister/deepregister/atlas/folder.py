"""Segments a whole folder, and lists the cases that most need a look first."""

import filecmp
import shutil
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from ..errors import InputError
from ..files.atomic import atomic_file, atomic_folder, check_output
from ..files.folders import scan_name, scans_in
from ..files.labels import read_labels
from ..files.paths import PathLike, existing, without_folders
from ..files.tables import write_table
from ..preparation import choose_device
from ..progress import Progress, silent
from ..training.updates import ShouldStop
from .result import CERTAINTY_KEY, NO_MATCH_MESSAGE, volumes_ml
from .segmenter import Segmenter, load_segmenter

TABLE = "volumes.csv"


class Row(TypedDict):
    name: str
    image: str
    labels: str | None  # None after an error
    certainty: float | None  # also None once another program has saved the file
    volumes_ml: dict[str, float]
    kept: bool  # whether the file was there before
    error: str


def segment_folder(
    folder: PathLike,
    output: PathLike,
    model: PathLike = "hippocampus",
    *,
    frame: int | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    should_stop: ShouldStop | None = None,
) -> list[Row]:
    """Write `NAME.seg.nrrd` for each scan, and `volumes.csv`. Failures and doubts come first.

    A segmentation that is there may have been corrected, so it stays unless `overwrite`.
    """
    folder, output = existing(folder), Path(output).expanduser()
    scans = _scans(folder, output)
    segmenter = load_segmenter(model, choose_device(device))
    targets = [output / f"{scan_name(scan)}.seg.nrrd" for scan in scans]
    check_output(output / TABLE, overwrite=True)
    rows = []
    for number, (scan, target) in enumerate(zip(scans, targets, strict=True)):
        keep = target.exists() and not overwrite
        if keep or not (should_stop and should_stop()):
            progress(f"scan {number + 1} of {len(scans)}", number / len(scans))
            rows.append(_row(segmenter, scan, frame, target, keep))
    rows.sort(key=lambda row: (not row["error"], row["certainty"] is None, row["certainty"] or 0))
    if rows:
        _replace_table(output / TABLE, rows, overwrite)
    return rows


def _scans(folder: Path, output: Path) -> list[Path]:
    if not folder.is_dir() or not (scans := scans_in(folder)):
        raise InputError(f"{folder} is no folder with scans, in itself or in images/")
    home = scans[0].parent.resolve()
    data = home.parent if home.name in ("images", "imagesTr") else home
    if output.resolve() in (home, data / "labels", data / "labelsTr"):
        raise InputError(
            f"in {output}, training would take the results for true labels; choose another folder"
        )
    name, count = Counter(scan_name(scan).casefold() for scan in scans).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} scans in {folder} are named {name}; their results would be one file"
        )
    return scans


def _row(segmenter: Segmenter, scan: Path, frame: int | None, target: Path, keep: bool) -> Row:
    row = Row(
        name=scan_name(scan),
        image=str(scan),
        labels=None,
        certainty=None,
        volumes_ml={},
        kept=keep,
        error="",
    )
    try:
        if keep:
            labels = read_labels(target)
        else:
            segmentation = segmenter.segment(scan, frame=frame)
            segmentation.write(target)
            labels = segmentation.labels
    except InputError as error:
        row["error"] = without_folders(str(error), [scan, target])
        return row
    certainty = labels.header.get(CERTAINTY_KEY)
    row["certainty"] = float(certainty) if certainty else None
    row["labels"], row["volumes_ml"] = str(target), volumes_ml(labels)
    return row


def _replace_table(table: Path, rows: list[Row], overwrite: bool) -> None:
    """One that differs is kept in `earlier/`: people add their own notes to it."""
    with atomic_file(table) as staged:
        _write_table(staged, rows)
        if not overwrite and table.exists() and not filecmp.cmp(staged, table, shallow=False):
            with atomic_folder(
                table.parent / "earlier" / f"{datetime.now():%Y%m%d-%H%M%S-%f}"
            ) as kept:
                shutil.copy2(table, kept)


def _write_table(path: Path, rows: list[Row]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row["volumes_ml"]))
    lines = []
    for row in rows:
        volumes = {name: round(volume, 4) for name, volume in row["volumes_ml"].items()}
        error = NO_MATCH_MESSAGE if row["certainty"] == 0 else row["error"]
        lines.append([row["name"], row["certainty"], *map(volumes.get, names), error])
    write_table(path, ["scan", "certainty", *(f"{name} (ml)" for name in names), "error"], lines)
