"""Which scans there are, and which of them have labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..files.folders import IMAGE_ENDINGS, labels_in, scans_in
from ..files.images import ImageSource
from ..files.labels import LabelSource
from ..files.paths import PathLike, ending, existing
from ..training.cohort import table_scans

Example = tuple[ImageSource, LabelSource | None]
Data = PathLike | Sequence[Example]


def examples_in(data: PathLike) -> list[tuple[Path, Path | None]]:
    """The scans of a folder or of a table of pairs, each with its labels if it has any."""
    path = existing(data)
    if path.is_dir():
        scans = scans_in(path)
        labels = labels_in(path, scans)
    elif ending(path) in IMAGE_ENDINGS:
        raise InputError(f"{path} is one image; give a folder of scans, or a table")
    else:
        scans, labels = table_scans(path)
    return [(scan, labels.get(index)) for index, scan in enumerate(scans)]


def labelled_first(data: Data) -> list[Example]:
    is_path = isinstance(data, str | os.PathLike)
    examples: list[Example] = list(examples_in(data) if is_path else data)  # type: ignore[arg-type]
    if all(labels is None for _, labels in examples):
        where = f" in {data}; put each in labels/, under its scan's name" if is_path else ""
        raise InputError(f"no scan has labels{where}")
    return sorted(examples, key=lambda example: example[1] is None)


def files_of(examples: Sequence[Example]) -> list[PathLike]:
    return [each for example in examples for each in example if isinstance(each, str | os.PathLike)]
