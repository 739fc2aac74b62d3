"""Which scans there are, whose they are, and which of them are held out for validation."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError
from ..files.folders import IMAGE_ENDINGS, labels_in, scans_in
from ..files.paths import PathLike, ending, existing
from ..files.tables import read_table

SUBJECT_COLUMNS = ("subject", "subject_id", "patient", "patient_id", "id")
VALIDATION_SHARE = 0.1
MAX_VALIDATION_PAIRS = 32
MIN_FOLDER_SUBJECTS = 4

IndexPair = tuple[int, int]  # fixed and moving, as positions in `Cohort.files`


@dataclass(frozen=True)
class Cohort:
    """Training draws from `training_pairs` if a table listed them, else from `training_scans`."""

    files: list[Path]
    training_scans: list[int]
    training_pairs: list[IndexPair]
    validation_pairs: list[IndexPair]
    subjects: int
    validation_subjects: int
    label_files: dict[int, Path] = field(default_factory=dict)

    def draw(self, random: np.random.Generator) -> IndexPair:
        if self.training_pairs:
            return self.training_pairs[random.integers(len(self.training_pairs))]
        fixed, moving = random.choice(self.training_scans, 2, replace=False)
        return int(fixed), int(moving)


def find_cohort(data: PathLike, seed: int, with_labels: bool = False) -> Cohort:
    path, random = existing(data), np.random.default_rng(seed)
    if ending(path) in IMAGE_ENDINGS and not path.is_dir():
        raise InputError(f"{path} is one image; training needs a folder of scans or a table")
    return (_from_folder if path.is_dir() else _from_table)(path, random, with_labels)


def _from_folder(folder: Path, random: np.random.Generator, with_labels: bool) -> Cohort:
    files = scans_in(folder)
    subjects = _subjects_by_name(files)
    if len(files) < MIN_FOLDER_SUBJECTS:
        raise InputError(
            f"{folder} has {len(files)} scans, in itself or in images/; training needs "
            f"{MIN_FOLDER_SUBJECTS}: two to learn from and two to validate on"
        )
    held_out = _hold_out(subjects, 2, random)
    training = [index for index, subject in enumerate(subjects) if subject not in held_out]
    validation = [index for index, subject in enumerate(subjects) if subject in held_out]
    pairs = _some(list(permutations(validation, 2)), random)
    labels = labels_in(folder, files) if with_labels else {}
    return Cohort(files, training, [], pairs, len(set(subjects)), len(held_out), labels)


def _subjects_by_name(files: list[Path]) -> list[str]:
    """The fewest leading words that tell subjects apart: `p01` for `p01_ED` and `p01_ES`."""
    words = [re.split(r"[-_. ]", path.name) for path in files]
    for count in range(1, max(map(len, words), default=0)):
        subjects = [" ".join(name[:count]) for name in words]
        if len(set(subjects)) >= MIN_FOLDER_SUBJECTS:
            return subjects
    return [path.name for path in files]


def table_scans(table: Path) -> tuple[list[Path], dict[int, Path]]:
    """The distinct scans of a table of pairs, and the label files of those that have one."""
    return _read_pairs(table, with_labels=True)[:2]


def _read_pairs(
    table: Path, with_labels: bool
) -> tuple[list[Path], dict[int, Path], list[IndexPair], list[str]]:
    files: dict[Path, int] = {}
    labels: dict[int, Path] = {}
    pairs, names = [], []
    for row in read_table(table, ("fixed", "moving")):
        indices = []
        for column in ("fixed", "moving"):
            if (path := row.path(column)) is None:
                raise row.error(f"{column} is empty")
            indices.append(files.setdefault(path.resolve(), len(files)))
            own = with_labels and row.path(f"{column}_labels")
            if own and not labels.setdefault(indices[-1], own).samefile(own):
                raise row.error(f"{path.name} has other labels in an earlier row")
        pairs.append((indices[0], indices[1]))
        names.append(next(filter(None, map(row.cells.get, SUBJECT_COLUMNS)), ""))
    return list(files), labels, pairs, names


def _from_table(table: Path, random: np.random.Generator, with_labels: bool) -> Cohort:
    files, labels, pairs, names = _read_pairs(table, with_labels)
    subjects = subjects_by_links(pairs, names)
    if len(set(subjects)) < 2:
        raise InputError(
            f"{table} needs pairs of at least two subjects, one to learn from and one to validate "
            "on; pairs that share a scan or a subject count as one (a folder trains on all pairs)"
        )
    held_out = _hold_out(subjects, 1, random)
    training = [pair for pair, each in zip(pairs, subjects, strict=True) if each not in held_out]
    validation = [pair for pair, each in zip(pairs, subjects, strict=True) if each in held_out]
    scans = sorted({index for pair in training for index in pair})
    counts = len(set(subjects)), len(held_out)
    return Cohort(files, scans, training, _some(validation, random), *counts, labels)


def subjects_by_links(pairs: list[IndexPair], names: list[str]) -> list[str]:
    """Pairs that share a name or a scan are one subject's. A scan in every pair is a template."""
    uses = Counter(index for pair in pairs for index in set(pair))
    groups = DisjointSet(f"row {row}" for row in range(len(pairs)))
    for row, (pair, name) in enumerate(zip(pairs, names, strict=True)):
        own_scans = [index for index in pair if uses[index] < len(pairs)] or pair
        links = [f"scan {index}" for index in own_scans]
        for link in links + [f"name {name.casefold()}"] * bool(name):
            groups.add(link)
            groups.merge(f"row {row}", link)
    return [groups[f"row {row}"] for row in range(len(pairs))]


def _hold_out(subjects: list[str], at_least: int, random: np.random.Generator) -> set[str]:
    distinct = list(dict.fromkeys(subjects))
    count = max(at_least, round(VALIDATION_SHARE * len(distinct)))
    return {distinct[index] for index in random.permutation(len(distinct))[:count]}


def _some(pairs: list[IndexPair], random: np.random.Generator) -> list[IndexPair]:
    return [pairs[index] for index in random.permutation(len(pairs))[:MAX_VALIDATION_PAIRS]]
