"""Segmentation, as the shell, Python and Slicer call it."""

import torch

from ..compilation import announcing_compilation
from ..files.images import ImageSource, as_image
from ..files.paths import PathLike, source_name
from ..geometry.volume import Pair, Volume
from ..preparation import choose_device, normalized
from ..progress import Progress, silent
from .cases import CaseReader
from .data import Data, labelled_first
from .folder import segment_folder
from .fusion import Vote, fused
from .placement import Template, check_kind, coarse
from .result import Segmentation
from .segmenter import FRAME_OPTION, load_segmenter
from .structures import Structures
from .training import train_atlas

__all__ = ["Segmentation", "fuse_labels", "segment", "segment_folder", "train_atlas"]


def segment(
    image: ImageSource,
    model: PathLike = "hippocampus",
    *,
    frame: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Segmentation:
    """Segment a path, a SimpleITK image or an `Image`, with a model's file or a bundled one."""
    with announcing_compilation(progress) as report:
        return load_segmenter(model, choose_device(device)).segment(image, report, frame)


def fuse_labels(
    image: ImageSource,
    atlases: Data,
    *,
    mirror: bool = False,
    frame: int | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Segmentation:
    """Segment without a model: the labelled scans of `atlases` are registered to it, and vote."""
    examples = [example for example in labelled_first(atlases) if example[1] is not None]
    scan, name = as_image(image, frame, FRAME_OPTION), source_name(image, "the image")
    fixed, structures = normalized(scan, choose_device(device), name), Structures()
    reader, count = CaseReader(examples, structures, silent), len(examples)
    template = Template(coarse(Volume(fixed.values.cpu(), fixed.grid)), mirror)
    votes, matched = [], False
    with torch.no_grad(), announcing_compilation(progress) as report:
        report("reading the labels", 0.0)  # first, so that a fault in them costs no registration
        read = [reader.outlines(index, reader.scan(index).grid) for index in range(count)]
        for index, outlines in enumerate(reader.reconciled(read)):
            report(f"registering scan {index + 1} of {count}", 0.9 * index / count)
            moving = reader.scan(index)
            check_kind(fixed.grid, moving.grid, name)
            placement = template.place(moving)
            matched |= template.resembles(placement)
            pair = Pair(fixed, Volume(moving.values.to(fixed.values.device), moving.grid))
            votes.append(Vote.cast(pair, placement.pose, outlines))
        report("voting", 0.9)
        return Segmentation.of(fused(votes, structures.classes), structures, scan, matched)
