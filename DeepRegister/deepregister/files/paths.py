"""File names and text files."""

import glob
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError

PathLike = str | os.PathLike[str]
DETACHED_ENDINGS = (".mhd", ".nhdr", ".hdr", ".img")  # the voxels and the header are two files
HEADER_BYTES = 1 << 17
MAX_TEXT_BYTES = 256_000_000


def ending(path: Path) -> str:
    """The lower-case ending that names the format: `.nii.gz` for `Scan.v2.NII.GZ`."""
    count = 2 if path.suffix.lower() == ".gz" else 1
    return "".join(path.suffixes[-count:]).lower()


def existing(path: PathLike) -> Path:
    found = Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises for ~scan.nii)
    if not os.path.exists(found):  # noqa: PTH110  (and for a name that is too long)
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


def with_data_files(path: Path) -> list[Path]:
    """The file and, if it is a header alone, the files that hold its voxels."""
    patterns = []
    if ending(path) in (".hdr", ".img"):
        patterns = [f"{glob.escape(path.stem)}.{end}" for end in ("[hH][dD][rR]*", "[iI][mM][gG]*")]
    elif ending(path) in (".mhd", ".mha", ".nhdr", ".nrrd"):
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES).decode("utf-8", "replace")
        if stated := re.search(
            r"(?ims)^(?:ElementDataFile *=|data ?file:) *([^\r\n]+)(.*)", header
        ):
            names = stated[2].splitlines() if stated[1].startswith("LIST") else [stated[1]]
            # Numbered files are given as a format, with the range of its numbers.
            patterns = [
                re.sub(r"%\d*d(\S*).*", r"*\1", glob.escape(name.strip().replace("\0", "")))
                for name in names
            ]
    folder = path.parent  # Path's own glob refuses absolute patterns
    found = (name for each in patterns for name in glob.glob(each, root_dir=folder))  # noqa: PTH207
    return sorted({path, *(folder / name for name in found if (folder / name).is_file())})


def read_text(path: PathLike) -> str:
    try:
        if (size := existing(path).stat().st_size) > MAX_TEXT_BYTES:
            raise InputError(f"{path} has {size:,} bytes; the limit for text is {MAX_TEXT_BYTES:,}")
        return existing(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (or CSV UTF-8)") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def read_json(path: PathLike) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{path} is JSON that is nested too deep, or has an endless number"
        ) from None


def source_name(source: object, otherwise: str) -> str:
    """How a message calls an input that is either a file or an object in memory."""
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def without_folders(message: str, files: Iterable[Path]) -> str:
    """For a message in a file that gets passed on: folders are often named after patients."""
    folders = {path.parent for path in files}
    for folder in sorted((str(folder) for folder in folders if folder.name), key=len, reverse=True):
        message = message.replace(folder + os.sep, "")
    return message
