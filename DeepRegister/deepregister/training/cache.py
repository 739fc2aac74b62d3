"""Keeps preprocessed scans in a folder of the user's choice, for later runs."""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .. import __version__
from ..errors import InputError
from ..files.atomic import check_output
from ..files.images import PICTURE_ENDINGS, VOLUME_ENDINGS
from ..files.paths import ending
from ..networks.archive import Archive, read_archive

KIND = "scan"


class ScanCache:
    """An entry's name follows from all that it was made of, so none is ever stale."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder).expanduser()
        check_output(self.folder / "probe", overwrite=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._folder_stamp = cache(_folder_stamp)

    def entry(self, sources: Sequence[Path], recipe: object) -> Path:
        """`recipe` is whatever else the entry depends on; its repr must say all of it."""
        key = __version__, recipe, [self._stamp(path.resolve()) for path in sources]
        return self.folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.{KIND}"

    def read(self, entry: Path) -> Archive | None:
        """None if the entry is missing or damaged."""
        try:
            return read_archive(entry, KIND)
        except InputError:
            return None

    def _stamp(self, path: Path) -> str:
        if path.is_dir():
            return self._folder_stamp(path)
        if ending(path) in VOLUME_ENDINGS + PICTURE_ENDINGS:
            return _file_stamp(path)
        return _file_stamp(path) + self._folder_stamp(path.parent)  # its voxels lie beside it


def _file_stamp(path: Path) -> str:
    status = path.stat()
    return repr((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _folder_stamp(folder: Path) -> str:
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return "".join(_file_stamp(file) for file in sorted(files) if file.exists())
