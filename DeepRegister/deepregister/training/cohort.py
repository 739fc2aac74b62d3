"""Which scans there are, whose they are, and which of them are held out for validation."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError
from ..files.images import PICTURE_ENDINGS, VOLUME_ENDINGS
from ..files.paths import PathLike, ending, existing
from ..files.tables import read_table

IMAGE_ENDINGS = (*VOLUME_ENDINGS, *PICTURE_ENDINGS, ".mhd", ".nhdr", ".hdr", ".jpg", ".bmp")
LABEL_NAME = re.compile(r"[-_.](gt|seg|segmentation|labels?|mask)\.", re.IGNORECASE)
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
    files = _scans_in(folder)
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
    labels = _labels_in(folder, files) if with_labels else {}
    return Cohort(files, training, [], pairs, len(set(subjects)), len(held_out), labels)


def _scans_in(folder: Path) -> list[Path]:
    """Image files and, within a folder for images, the subfolders of DICOM series."""
    inner = _inner(folder, "images", "imagesTr")
    entries = _entries(inner or folder)
    if not inner:  # label maps often lie beside their scans
        entries = [path for path in entries if not LABEL_NAME.search(path.name)]
    elif inner.name == "imagesTr":  # nnU-Net numbers a case's channels from _0000
        firsts = [path for path in entries if re.search(r"_0000\.", path.name)]
        entries = firsts or entries
    return [path for path in entries if ending(path) in IMAGE_ENDINGS or (inner and path.is_dir())]


def _labels_in(folder: Path, scans: list[Path]) -> dict[int, Path]:
    """The label map named like each scan: in a folder for labels, or else beside the scans."""
    inner = _inner(folder, "labels", "labelsTr")
    files = [path for path in _entries(inner or folder) if ending(path) in IMAGE_ENDINGS]
    if not inner:  # a mask tells where to look, not what is there
        endings = {path: LABEL_NAME.search(path.name) for path in files}
        files = [path for path, match in endings.items() if match and match[1].lower() != "mask"]
    by_case = defaultdict(list)
    for path in files:
        by_case[_case(path)].append(path)
    labels = {}
    for index, scan in enumerate(scans):
        found = by_case[_case(scan)] or by_case[_case(scan).removesuffix("_0000")]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1].name} are both labels of {scan.name}")
        if found:
            labels[index] = found[0]
    if inner and files and not labels:
        raise InputError(
            f"no file in {inner} is named like a scan; rename them, or set label_weight to 0"
        )
    return labels


def _case(path: Path) -> str:
    """`p01` for `P01.nii.gz`, `p01_gt.nrrd` and `p01.seg.nrrd`."""
    name = LABEL_NAME.sub(".", path.name).lower()
    return name if path.is_dir() else name.removesuffix(ending(path))


def _inner(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)


def _entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.name[0] != "."]


def _subjects_by_name(files: list[Path]) -> list[str]:
    """The fewest leading words that tell subjects apart: `p01` for `p01_ED` and `p01_ES`."""
    words = [re.split(r"[-_. ]", path.name) for path in files]
    for count in range(1, max(map(len, words), default=0)):
        subjects = [" ".join(name[:count]) for name in words]
        if len(set(subjects)) >= MIN_FOLDER_SUBJECTS:
            return subjects
    return [path.name for path in files]


def _from_table(table: Path, random: np.random.Generator, with_labels: bool) -> Cohort:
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
    subjects = _subjects_by_links(pairs, names)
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
    return Cohort(list(files), scans, training, _some(validation, random), *counts, labels)


def _subjects_by_links(pairs: list[IndexPair], names: list[str]) -> list[str]:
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
