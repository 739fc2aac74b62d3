"""File names and text files."""

import json
import os
from pathlib import Path
from typing import Any

from ..errors import InputError

PathLike = str | os.PathLike[str]


def ending(path: Path) -> str:
    """The lower-case ending that names the format: `.nii.gz` for `Scan.v2.NII.GZ`."""
    count = 2 if path.suffix.lower() == ".gz" else 1
    return "".join(path.suffixes[-count:]).lower()


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path} does not exist")
    if not os.access(found, os.R_OK):
        raise InputError(f"{path} cannot be read: permission denied")
    return found


def is_dicom_file(path: Path) -> bool:
    """By its mark or its ending. macOS leaves a `._NAME` of its own beside each file."""
    if path.name.startswith("._"):
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or ending(path) in (".dcm", ".ima")


def read_text(path: PathLike) -> str:
    try:
        return existing(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (or CSV UTF-8)") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None


def source_name(source: object, otherwise: str) -> str:
    """How a message calls an input that is either a file or an object in memory."""
    return str(source) if isinstance(source, str | os.PathLike) else otherwise
