"""Segmentation from a few outlined scans: DeepAtlas, and label fusion."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import slicer

from deepregister.atlas.settings import AtlasSettings
from deepregister.errors import InputError
from deepregister.files.atomic import atomic_file

from .background import Notes, PathLike, absolute, modelArgument
from .cases import (
    SOURCE_ATTRIBUTE,
    isTaken,
    putScan,
    putSegments,
    readAsStored,
    scanOf,
    sourceOf,
    startAfresh,
)
from .dependencies import requireReady
from .i18n import _
from .jobs import Job, sharedWorker
from .messages import Scan, Segments
from .nodes import Node, nodesOf
from .nodes.tables import writeTable
from .training import TrainerLogic

Example = tuple[Node, Node | None]  # a scan, and its segmentation or label map


@dataclass(frozen=True)
class Segmented:
    segmentationNode: Node
    volumeTableNode: Node
    volumesMl: dict[str, float]
    certainty: float


class AtlasLogic(TrainerLogic):
    """
    >>> logic = AtlasLogic(slicer.mrmlScene)
    >>> logic.train("scans", "knee.safetensors", examples=[(scan, outlines)])
    >>> logic.segment(anotherScan, "knee.safetensors").segmentationNode
    """

    kind = "Atlas"

    def lossTitles(self) -> tuple[str, str]:
        """With so few labels, none is held out."""
        return _("Training loss"), _("1 − Dice on the outlined scans")

    def start(
        self,
        data: PathLike | None,
        model: PathLike,
        settings: AtlasSettings | None = None,
        *,
        examples: Iterable[Example] = (),
        startFrom: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Job[dict[str, Any]]:
        """Begin to train on the folder `data`, on the scene's `examples`, or on both.

        An example that was loaded from the folder takes the place of its file.
        """
        arguments = {
            "data": data and absolute(data),
            "examples": _read(examples),
            "output": absolute(model),
            "settings": replace(settings or AtlasSettings(), **options),
            "start_from": startFrom and modelArgument(startFrom),
            "resume": resume,
            "overwrite": overwrite,
        }
        return self._startLong("atlas.train", arguments, dict)

    def segment(self, *arguments: Any, **options: Any) -> Segmented:
        """`startSegmenting`, and wait for the result."""
        return self.startSegmenting(*arguments, **options).wait()

    def startSegmenting(
        self, scan: Node, model: PathLike = "hippocampus", device: str = "auto"
    ) -> Job[Segmented]:
        return self._startOn(scan, "atlas.segment", model=modelArgument(model), device=device)

    def fuse(self, *arguments: Any, **options: Any) -> Segmented:
        """`startFusing`, and wait for the result."""
        return self.startFusing(*arguments, **options).wait()

    def startFusing(
        self,
        scan: Node,
        examples: Iterable[Example] = (),
        data: PathLike | None = None,
        mirror: bool = False,
        device: str = "auto",
    ) -> Job[Segmented]:
        """Begin to segment without a model: the outlined examples, and those of `data`, vote."""
        return self._startOn(
            scan,
            "atlas.fuse",
            data=data and absolute(data),
            examples=_read(example for example in examples if example[1]),
            mirror=mirror,
            device=device,
        )

    def volumesOf(self, scan: Node) -> Notes | None:
        """Its summary holds the millilitres by name, as the scan was last segmented."""
        return self._find("Scan", scan=scan)

    def segmentFolder(self, *arguments: Any, **options: Any) -> list[dict[str, Any]]:
        """`startFolder`, and wait for the cases: failures, then the least certain, come first."""
        return self.startFolder(*arguments, **options).wait()

    def startFolder(
        self,
        folder: PathLike,
        output: PathLike,
        model: PathLike = "hippocampus",
        device: str = "auto",
    ) -> Job[list[dict[str, Any]]]:
        arguments = {
            "folder": absolute(folder),
            "output": absolute(output),
            "model": modelArgument(model),
            "device": device,
        }

        def finish(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
            facts = {name: str(value) for name, value in arguments.items()}
            self._record("Folder").summary = facts | {"cases": cases}
            return cases

        return self._startLong("atlas.segmentFolder", arguments, finish)

    def lastFolder(self) -> Notes | None:
        """Its summary holds the `folder`, `output`, `model` and `cases`."""
        return self._find("Folder")

    def opened(self, case: dict[str, Any]) -> Example | None:
        """A case's nodes, if they are in the scene."""
        for node in nodesOf(self.scene, "vtkMRMLSegmentationNode")[::-1]:
            isOwn = case["labels"] and node.GetAttribute(SOURCE_ATTRIBUTE) == case["labels"]
            if isOwn and (scan := scanOf(node)):
                return scan, node
        return None

    def startOpening(self, case: dict[str, Any]) -> Job[Example]:
        """Begin to load a case. It replaces the last one, unless that was corrected or chosen."""

        def finish(scan: Scan) -> Example:
            record = startAfresh(self._record("Case"))
            node = putScan(record, "scan", scan, case["image"])
            assert scan.labels
            labels = putSegments(record, _segmentsName(node), scan.labels, node)
            labels.SetAttribute(SOURCE_ATTRIBUTE, case["labels"])
            return node, labels

        if case["error"]:
            raise InputError(case["error"])
        requireReady()
        arguments = {"image": case["image"], "labels": case["labels"]}
        return Job(sharedWorker(), "cases.read", arguments, finish)

    def saveCorrection(self, segmentation: Node) -> None:
        """Write an opened case's segmentation in the place of its file."""
        path = Path(segmentation.GetAttribute(SOURCE_ATTRIBUTE))
        storage = slicer.vtkMRMLSegmentationStorageNode()
        with atomic_file(path) as staged:
            storage.SetFileName(str(staged))
            if not storage.WriteData(segmentation):
                raise OSError(_("{file} could not be written.").format(file=path))

    def _startOn(self, scan: Node, task: str, **arguments: Any) -> Job[Segmented]:
        def finish(reply: tuple[Segments, dict[str, float], float]) -> Segmented:
            labels, volumesMl, certainty = reply
            record = self._record("Scan", scan=scan)
            record.release(lambda node: isTaken(record, node))
            node = putSegments(record, _segmentsName(scan), labels, scan)
            name = _("{scan} volumes").format(scan=scan.GetName())
            table = record.output("volumes", "vtkMRMLTableNode", name)
            writeTable(
                table, {_("Segment"): list(volumesMl), _("Volume (ml)"): list(volumesMl.values())}
            )
            record.summary = volumesMl
            return Segmented(node, table, volumesMl, certainty)

        requireReady()
        arguments["image"] = readAsStored(scan).image
        return Job(sharedWorker(), task, arguments, finish, [scan])


def _read(examples: Iterable[Example]) -> list[tuple[Scan, Path | None]]:
    return [(readAsStored(scan, labels), sourceOf(scan)) for scan, labels in examples]


def _segmentsName(scan: Node) -> str:
    return _("{scan} segments").format(scan=scan.GetName())
