"""Outputs appear whole or not at all, and never in the place of something the user needs."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError
from .paths import PathLike

MKDIR_TRIES = 20


@contextmanager
def atomic_folder(folder: PathLike, last: str = "") -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` once all of them are written.

    The file named `last` vouches for the others: an older one goes before any of them is
    replaced, and the new one arrives after them. So it must be one that can be made again.
    """
    folder = Path(folder)
    created = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    staging = folder / f".partial-{uuid.uuid4().hex[:8]}"
    for _ in range(MKDIR_TRIES):  # a job beside ours may remove an empty parent that it had made
        with suppress(FileNotFoundError, FileExistsError):
            staging.mkdir(parents=True)
            break
    try:
        yield staging
        files = sorted(staging.iterdir(), key=lambda file: file.name == last)
        for file in files:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        if last:
            (folder / last).unlink(missing_ok=True)
        for file in files:
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):  # only folders that stayed empty go
            for parent in created:
                parent.rmdir()


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a path with the same name, whose file replaces `path` once it is written."""
    with atomic_folder(Path(path).parent) as staging:
        yield staging / Path(path).name


def write_text(path: PathLike, text: str) -> None:
    with atomic_file(path) as staged:
        staged.write_text(text, encoding="utf-8", errors="replace", newline="")


def check_output(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a file that cannot be written, is an input, or exists without `overwrite`."""
    path = Path(path)
    if os.path.isdir(path):  # noqa: PTH112  (Path's own test raises on a folder that is closed)
        raise InputError(f"{path} is a folder; the output needs a file's name")
    if os.path.lexists(path):
        if path.exists() and any(Path(file).exists() and path.samefile(file) for file in inputs):
            raise InputError(f"{path} is an input, and inputs are never overwritten")
        if not overwrite:
            raise InputError(f"{path} exists already; choose another place, or use --overwrite")
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if nearest.is_file():
        raise InputError(f"{path} cannot be written: {nearest} is not a folder")
    try:
        with atomic_file(path) as staged:  # permissions alone miss read-only disks and bad names
            staged.touch()
            staged.unlink()
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
