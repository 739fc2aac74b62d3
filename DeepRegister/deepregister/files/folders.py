"""Folders of scans, and the label maps that go with them by name."""

import re
from collections import defaultdict
from pathlib import Path

from ..errors import InputError
from .images import PHOTO_ENDINGS, PICTURE_ENDINGS, VOLUME_ENDINGS
from .paths import ending, is_dicom_file

IMAGE_ENDINGS = (*VOLUME_ENDINGS, *PICTURE_ENDINGS, *PHOTO_ENDINGS, ".mhd", ".nhdr", ".hdr")
LABEL_NAME = re.compile(r"[-_.](gt|seg|segmentation|labels?|mask)\.", re.IGNORECASE)


def scans_in(folder: Path) -> list[Path]:
    """The image files and the subfolders of DICOM series: in `images/`, or else in the folder."""
    inner = _inner(folder, "images", "imagesTr")
    entries = _entries(inner or folder)
    if not inner:  # label maps often lie beside their scans
        entries = [path for path in entries if not LABEL_NAME.search(path.name)]
    elif inner.name == "imagesTr":  # nnU-Net numbers a case's channels from _0000
        firsts = [path for path in entries if re.search(r"_0000\.", path.name)]
        entries = firsts or entries
    return [
        path
        for path in entries
        if (bool(inner) or _holds_dicom(path) if path.is_dir() else ending(path) in IMAGE_ENDINGS)
    ]


def labels_in(folder: Path, scans: list[Path]) -> dict[int, Path]:
    """The label map named like each scan: in a folder for labels, or else beside the scans."""
    inner = _inner(folder, "labels", "labelsTr")
    files = [path for path in _entries(inner or folder) if ending(path) in IMAGE_ENDINGS]
    if not inner:  # a mask tells where to look, not what is there
        endings = {path: LABEL_NAME.search(path.name) for path in files}
        files = [path for path, match in endings.items() if match and match[1].lower() != "mask"]
    by_case = defaultdict(list)
    for path in files:
        by_case[case_name(path)].append(path)
    labels = {}
    for index, scan in enumerate(scans):
        found = by_case[case_name(scan)] or by_case[case_name(scan).removesuffix("_0000")]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1].name} are both labels of {scan.name}")
        if found:
            labels[index] = found[0]
    if inner and files and not labels:
        raise InputError(
            f"no file in {inner} is named like a scan; rename them or, to do without labels, give "
            "the folder of images itself"
        )
    return labels


def scan_name(path: Path) -> str:
    """`P01` for `P01.nii.gz`. A folder keeps its whole name."""
    suffix = ending(path)
    return path.name[: -len(suffix)] if suffix in IMAGE_ENDINGS else path.name


def case_name(path: Path) -> str:
    """`p01` for `P01.nii.gz`, `p01_gt.nrrd` and `p01.seg.nrrd`."""
    return scan_name(Path(LABEL_NAME.sub(".", path.name))).lower()


def _holds_dicom(folder: Path) -> bool:
    return any(path.is_file() and is_dicom_file(path) for path in folder.rglob("*"))


def _inner(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)


def _entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.name[0] != "."]
