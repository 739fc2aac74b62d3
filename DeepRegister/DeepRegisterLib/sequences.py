"""Registration of every frame of a Sequence to one of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deepregister.errors import InputError
from deepregister.files.presets import with_values
from deepregister.geometry.image import Image
from deepregister.settings import RegistrationSettings, Review

from .background import BackgroundLogic, PathLike, absolute
from .dependencies import requireReady
from .i18n import _
from .inputs import CLASSES, checkNode
from .jobs import Job, Worker, sharedWorker
from .messages import Followed, Segments
from .nodes import Node, Scene
from .nodes.edits import isEdited, markUnedited, segmentSizes
from .nodes.segments import readMask, readSegments
from .nodes.sequences import (
    SEQUENCE,
    browserOf,
    checkFrames,
    fillSequence,
    indexValuesOf,
    itemsOf,
    proxyOf,
)
from .nodes.space import between, chained
from .nodes.transforms import readChain
from .nodes.volumes import readVolume, writeVolume
from .record import SEQUENCE_KIND, addRecordNode, forgetDeletedScans
from .registration import settingsFor
from .result import Result
from .sequenceresult import SequenceResult

CHOICES = "Choices"


@dataclass(frozen=True)
class SequenceInputs:
    """`contours` and `mask` are on the frame `reference`. `names` picks segments; None is all."""

    sequence: Node
    reference: int
    contours: Node | None = None
    names: Sequence[str] | None = None
    mask: Node | None = None

    def check(self) -> None:
        """Raise `InputError` for what can be told without reading the voxels."""
        if self.sequence is None:
            raise InputError(_("Choose a sequence, or open a 4D file."))
        checkNode(self.sequence, "sequence", (SEQUENCE,))
        checkFrames(self.sequence)
        count = self.sequence.GetNumberOfDataNodes()
        if self.reference not in range(count):
            message = _("There is no frame {frame}: the frames are 0 to {last}.")
            raise InputError(message.format(frame=self.reference, last=count - 1))
        if self.contours:
            checkNode(self.contours, "contours", CLASSES["fixedLabels"])
            if self.names is not None and not self.names:
                raise InputError(_("Tick the structures to follow."))
        if self.mask:
            checkNode(self.mask, "mask", CLASSES["fixedMask"])

    def frames(self) -> list[Image]:
        return [readVolume(frame, chained()) for frame in itemsOf(self.sequence)]

    def onReference(self, node: Node) -> Node:
        """The node itself or, if it plays with the scan, its state on the reference frame."""
        played = browserOf(self.sequence).GetSequenceNode(node)
        value = self.sequence.GetNthIndexValue(self.reference)
        return (played and played.GetDataNodeAtValue(value, True)) or node


class SequenceLogic(BackgroundLogic):
    """Everything that the panel's 4D section computes.

    >>> result = SequenceLogic(slicer.mrmlScene).register(sequence, 0, contours=segmentation)
    >>> result.show()
    """

    kind = SEQUENCE_KIND

    def __init__(self, scene: Scene, worker: Worker | None = None) -> None:
        super().__init__(scene)
        self.worker = worker or sharedWorker()  # it is warm, and these jobs take seconds
        forgetDeletedScans(scene)

    def load(self, path: PathLike) -> Node:
        """A sequence node, with a browser, from a 4D file or a folder of 4D DICOM."""
        return self.startLoading(path).wait()

    def startLoading(self, path: PathLike) -> Job[Node]:
        requireReady()
        return Job(
            self.worker,
            "sequences.read",
            {"path": absolute(path)},
            lambda reply: addSequence(self.scene, *reply),
        )

    def register(self, *arguments: Any, **options: Any) -> SequenceResult:
        """`start`, and wait for the result."""
        return self.start(*arguments, **options).wait()

    def start(
        self,
        sequence: Node,
        reference: int,
        settings: RegistrationSettings | None = None,
        *,
        contours: Node | None = None,
        names: Sequence[str] | None = None,
        mask: Node | None = None,
        inverse: bool = False,
        **options: Any,
    ) -> Job[SequenceResult]:
        """Begin to register every frame to the frame `reference`, counted from 0.

        `contours`, or those of them that have these `names`, are followed through the frames.
        They and the `mask` are on the reference. `options` are single settings.
        """
        inputs = SequenceInputs(sequence, reference, contours, names, mask)
        inputs.check()
        arguments = {"reference": reference, "settings": settingsFor(settings, options)}
        requireReady()
        browserOf(sequence)
        followed = self._read(inputs, contours, readSegments, names)
        arguments |= {
            "frames": inputs.frames(),
            "contours": followed,
            "mask": self._read(inputs, mask, readMask),
        }
        state = _stateOf(inputs, followed)
        choices = {"names": names and list(names), "state": state}

        def finish(reply: Followed) -> SequenceResult:
            if _stateOf(inputs, followed) != state:
                raise InputError(_("The sequence was changed during the run; run again."))
            result = self.resultOf(sequence) or SequenceResult(addRecordNode(self.scene, self.kind))
            for role, node in (("sequence", sequence), ("contours", contours)):
                result.node.SetNodeReferenceID(role, node and node.GetID())
            result.node.SetParameter(CHOICES, json.dumps(choices))
            result.summary = reply.summary
            self._spare(result, {contours, mask})
            result.write(reply, inverse)
            for node in filter(None, (result.contoursNode, result.unionNode)):
                markUnedited(node)
            return result

        needs = filter(None, (sequence, contours, mask))
        return Job(self.worker, "sequences.register", arguments, finish, needs)

    def resultOf(self, sequence: Node) -> SequenceResult | None:
        """The latest result for this sequence, also in a scene that was saved and opened again."""
        return SequenceResult.find(self.scene, sequence)

    def saveReport(self, result: SequenceResult, path: PathLike, **review: Any) -> None:
        """Write the HTML report over any file. `review` takes `case_name` and `reviewer`."""
        self.startReport(result, path, **review).wait()

    def startReport(self, result: SequenceResult, path: PathLike, **review: Any) -> Job[str]:
        requireReady()
        if not (result.sequence and result.transformsNode):
            raise InputError(_("A part of this result was deleted; register again."))
        choices = json.loads(result.node.GetParameter(CHOICES))
        contours, reference = result.node.GetNodeReference("contours"), result.summary["reference"]
        inputs = SequenceInputs(result.sequence, reference, contours, choices["names"])
        inputs.check()
        followed = self._read(inputs, contours, readSegments, inputs.names)
        if _stateOf(inputs, followed) != choices["state"]:
            raise InputError(_("The sequence or its contours have changed since; run again."))
        frames = inputs.frames()
        grid = frames[inputs.reference].grid
        arguments = {
            "frames": frames,
            "transforms": [
                readChain(node.GetTransformFromParent(), grid)
                for node in itemsOf(result.transformsNode)
            ],
            "contours": followed,
            "summary": result.summary,
            "review": with_values(Review(case_name=result.caseName), review),
            "path": str(absolute(path)),
        }
        return Job(self.worker, "sequences.report", arguments, str, [result.sequence])

    def _read(self, inputs: SequenceInputs, node: Node | None, reader: Any, *more: Any) -> Any:
        """A node on the reference frame, in the frames' own space."""
        if node is None:
            return None
        scan, result = proxyOf(inputs.sequence), self.resultOf(inputs.sequence)
        source, target = (
            result.spaceOf(each) if result else each.GetParentTransformNode()
            for each in (node, scan)
        )
        return reader(inputs.onReference(node), between(source, target), scan, *more)

    def _spare(self, result: SequenceResult, inUse: set[Node]) -> None:
        """Leave alone the contours that the user has corrected or built on."""
        inUse |= {node for other in Result.all(self.scene) for node in other.inputs.nodes()}
        kept: set[Node] = set()
        for group in ((result.contoursNode, result.segmentationNode), (result.unionNode,)):
            if any(node and node in inUse for node in group) or (group[0] and isEdited(group[0])):
                kept |= set(group)
        result.release(lambda node: node in kept)


def addSequence(scene: Scene, name: str, frames: Sequence[Image]) -> Node:
    sequence = scene.AddNewNodeByClass(SEQUENCE, scene.GenerateUniqueName(name))
    sequence.SetIndexName(_("frame"))
    sequence.SetIndexUnit("")
    values = list(map(str, range(len(frames))))
    fillSequence(sequence, values, "vtkMRMLScalarVolumeNode", writeVolume, frames)
    browserOf(sequence)
    return sequence


def _stateOf(inputs: SequenceInputs, contours: Segments | None) -> str:
    """What must be as it was, for a report to describe the run."""
    sizes = contours and segmentSizes(inputs.contours, contours)
    return json.dumps([indexValuesOf(inputs.sequence), sizes])
