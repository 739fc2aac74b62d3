"""The worker's tasks for a cohort's registrations."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from deepregister.batch import records
from deepregister.batch.api import register_batch
from deepregister.batch.outcomes import BatchResult
from deepregister.errors import InputError
from deepregister.files import results
from deepregister.files.atomic import atomic_file
from deepregister.files.folders import scan_name
from deepregister.files.images import read_image, write_image
from deepregister.files.labels import as_mask, write_labels
from deepregister.files.paths import existing, read_json
from deepregister.geometry.image import Image
from deepregister.settings import RegistrationSettings

from ..messages import Scan
from .channel import Channel
from .convert import toLabelMap, toMask

REFERENCE_FOLDER = "reference"


def register(
    channel: Channel,
    data: Path,
    output: Path,
    settings: RegistrationSettings,
    fixed: Scan | None,
    mask: list[Image] | None,
    source: Path | None,
) -> BatchResult:
    """The engine takes files, so what exists only in the scene is saved among the results."""
    existing(data)
    save, files = partial(_saved, output / REFERENCE_FOLDER), {"reference": source}
    if fixed and not _isInFile(fixed.image, source):
        files["reference"] = save("scan.nrrd", partial(write_image, fixed.image))
    if fixed and (labels := toLabelMap(fixed.labels)):
        files["labels"] = save("labels.seg.nrrd", partial(write_labels, labels))
    if inside := toMask(mask):
        files["mask"] = save("mask.nrrd", partial(write_image, as_mask(inside)))
    return register_batch(
        data,
        output,
        settings,
        reference=files["reference"],
        reference_labels=files.get("labels"),
        reference_mask=files.get("mask"),
        progress=channel.progress,
        should_stop=channel.shouldStop,
    )


def read(channel: Channel, fixed: str, folder: str) -> tuple[Scan, Scan]:
    frame = read_json(Path(folder, records.ORIGIN))["origin"]["frames"].get("fixed")
    return (
        Scan(scan_name(Path(fixed)), read_image(fixed, frame)),
        Scan("", read_image(Path(folder, results.WARPED))),
    )


def _isInFile(image: Image, file: Path | None) -> bool:
    """Whether a scan is still what its file holds. Slicer may have turned its axes round."""
    if file is None:
        return False
    try:
        stored, image = read_image(file).reoriented(), image.reoriented()
    except InputError:
        return False
    return stored.grid.matches(image.grid) and np.array_equal(stored.voxels, image.voxels, True)


def _saved(folder: Path, name: str, write: Callable[[Path], None]) -> Path:
    """Named after its content, so that the reference of an earlier run is never replaced."""
    with tempfile.TemporaryDirectory() as scratch:
        write(written := Path(scratch, name))
        path = folder / f"{records.digest(written)[:8]}-{name}"
        with atomic_file(path) as staged:
            shutil.copyfile(written, staged)
    return path
