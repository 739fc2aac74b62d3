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
from .segmenter import load_segmenter
from .structures import Structures
from .training import train_atlas

__all__ = ["Segmentation", "fuse_labels", "segment", "segment_folder", "train_atlas"]


def segment(
    image: ImageSource,
    model: PathLike = "hippocampus",
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> Segmentation:
    """Segment a path, a SimpleITK image or an `Image`, with a model's file or a bundled one."""
    with announcing_compilation(progress) as report:
        return load_segmenter(model, choose_device(device)).segment(image, report)


def fuse_labels(
    image: ImageSource,
    atlases: Data,
    *,
    mirror: bool = False,
    device: str = "auto",
    progress: Progress = silent,
) -> Segmentation:
    """Segment without a model: the labelled scans of `atlases` are registered to it, and vote."""
    examples = [example for example in labelled_first(atlases) if example[1] is not None]
    scan, name, where = as_image(image), source_name(image, "the image"), choose_device(device)
    fixed, structures = normalized(scan, where, name), Structures()
    reader, votes = CaseReader(examples, structures, silent), []
    template = Template(coarse(Volume(fixed.values.cpu(), fixed.grid)), mirror)
    with torch.no_grad(), announcing_compilation(progress) as report:
        for index in range(len(examples)):
            report(f"registering scan {index + 1} of {len(examples)}", 0.9 * index / len(examples))
            moving = reader.scan(index)
            check_kind(fixed.grid, moving.grid, name)
            outlines = reader.outlines(index, moving.grid)
            assert outlines
            pair = Pair(fixed, Volume(moving.values.to(where), moving.grid))
            votes.append(Vote.cast(pair, template.pose_of(moving), outlines))
        structures.check_shared(reader.named([vote.outlines for vote in votes]))
        report("voting", 0.9)
        return Segmentation.of(fused(votes, structures.classes), structures, scan)
