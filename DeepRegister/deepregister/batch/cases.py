"""The cases of a table or of a folder, each with a name that can be a folder's."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError
from ..files.folders import IMAGE_ENDINGS, labels_in, scan_name, scans_in
from ..files.paths import ending
from ..files.tables import Row, read_table

SIDES = ("fixed", "moving")
STEERING = (  # keywords of `register`
    *("fixed_mask", "moving_mask", "fixed_guides", "moving_guides"),
    *("initial", "previous", "box", "rigid_structures"),
)
TRUTH = ("fixed_labels", "moving_labels", "fixed_landmarks", "moving_landmarks")
ROLES = (*SIDES, *STEERING, *TRUTH)
NAME_COLUMNS = ("case", "case_id", "id", "name", "subject", "subject_id", "patient", "patient_id")
LONGEST_NAME = 60  # leaves room within Windows' 260 characters for a path
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """`files` are absolute and by role, `frames` by side. A `problem` spoils only this case."""

    name: str = ""
    files: dict[str, Path] = field(default_factory=dict)
    frames: dict[str, int] = field(default_factory=dict)
    problem: str = ""

    @property
    def folder_name(self) -> str:
        """The name itself where every system takes it; else a likeness that is as distinct."""
        plain = re.sub(r"[^\w .+-]", "_", self.name)[:LONGEST_NAME].strip(" .-")
        if plain == self.name and not WINDOWS_DEVICE.match(plain):
            return plain
        digest = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()
        return f"{plain.replace('.', '_')}_{digest[:8]}"


def find_cases(data: Path, reference: Case | None) -> list[Case]:
    """`reference` has the fixed side that all cases share."""
    if data.is_dir():
        if reference is None:
            raise InputError(f"{data} is a folder; name the scan to align with, as --reference")
        cases = _from_folder(data, reference)
    elif ending(data) in IMAGE_ENDINGS:
        raise InputError(f"{data} is one image; a batch needs a table or a folder of scans")
    else:
        rows = read_table(data, ("moving",) if reference else SIDES)
        cases = [_from_row(row, reference or Case()) for row in rows]
    if not cases:
        raise InputError(f"{data} has no scan to register")
    return _named(cases, SIDES[::-1] if reference is None else ("moving",))


def _from_folder(folder: Path, reference: Case) -> list[Case]:
    scans = scans_in(folder)
    labels = labels_in(folder, scans)
    shared, own_files = dict(reference.files), []
    for index, scan in enumerate(scans):
        files = {"moving": scan} | ({"moving_labels": labels[index]} if index in labels else {})
        if not any(_is_or_holds(scan, path) for path in reference.files.values()):
            own_files.append(files)
        elif index in labels and _is_or_holds(scan, reference.files["fixed"]):
            shared.setdefault("fixed_labels", labels[index])
    return [replace(reference, files=shared | files) for files in own_files]


def _is_or_holds(scan: Path, path: Path) -> bool:
    return scan.resolve() in (path.resolve(), *path.resolve().parents)


def _from_row(row: Row, reference: Case) -> Case:
    files = {role: path for role in ROLES if (path := row.place(role))}
    if reference.files and "fixed" in files:
        raise row.error("it names a fixed scan, and so does --reference; leave one of the two out")
    case = Case(
        next(filter(None, map(row.cells.get, NAME_COLUMNS)), ""),
        reference.files | files,
        dict(reference.frames),
    )
    for side in SIDES:
        frame = row.cells.get(f"{side}_frame", "")
        if side not in case.files:
            return replace(case, problem=f"line {row.line}: {side} is empty")
        if number := re.fullmatch(r"(\d{1,9})([.,]0+)?", frame):  # pandas writes 3 as 3.0
            case.frames[side] = int(number[1])
        elif not row.is_empty(f"{side}_frame"):
            problem = f"line {row.line}: {side}_frame is {frame!r}, not a whole number"
            return replace(case, problem=problem)
    return case


def _named(cases: list[Case], sides: tuple[str, ...]) -> list[Case]:
    """The shortest name that no other case could have: its own, its scans', or their folders'."""
    choices = [
        [case.name] * bool(case.name) + [_after_scans(case, sides, depth) for depth in range(4)]
        for case in cases
    ]
    uses = Counter(key for names in choices for key in set(map(_key, names)))
    taken, named = set(), []
    for names, case in zip(choices, cases, strict=True):
        name = stem = next((name for name in names if uses[_key(name)] == 1), names[0])
        number = 1
        while _key(name) in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(_key(name))
        named.append(replace(case, name=name))
    return named


def _after_scans(case: Case, sides: tuple[str, ...], depth: int) -> str:
    """With `depth` of the first scan's folders."""
    words = [case.name]
    scans: list[str] = []
    for side in sides:
        if path := case.files.get(side):
            words += [] if scans else [folder.name for folder in path.parents[:depth][::-1]]
            frame = f"_frame{case.frames[side]}" if side in case.frames else ""
            scans.append(scan_name(path) + frame)
    return "_".join(filter(None, [*words, "_to_".join(scans)])) or "case"


def _key(name: str) -> str:
    """Names that are the same to a disk of Windows or macOS."""
    return unicodedata.normalize("NFKC", name).casefold()
