"""Registration of MRML nodes."""

import json
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from deepregister.errors import InputError
from deepregister.files.presets import with_values
from deepregister.geometry.image import Image
from deepregister.settings import RegistrationSettings, Review

from . import outputs
from .background import PathLike, absolute, modelArgument
from .dependencies import requireReady
from .followers import Followers
from .i18n import _
from .inputs import FOLLOWERS, Inputs
from .jobs import Job, JobError, Worker, sharedWorker
from .messages import Pair, Registered, Voxels, Wanted
from .nodes import Node, Scene, nodesOf, setReferences
from .nodes.edits import isEdited, markUnedited
from .nodes.volumes import readVolume
from .placement import Placement, Routes
from .record import addRecordNode, forgetDeletedScans
from .result import Result

UNCORRECTED_SUMMARY = "UncorrectedSummary"


class RegistrationLogic:
    """Everything that the DeepRegister panel computes.

    >>> result = RegistrationLogic(slicer.mrmlScene).register(fixed, moving, until="rigid")
    >>> moving.SetAndObserveTransformNodeID(result.transformNode.GetID())
    """

    kind = "Registration"

    def __init__(self, scene: Scene, worker: Worker | None = None) -> None:
        self.scene = scene
        self.worker = worker or sharedWorker()
        forgetDeletedScans(scene)

    def register(self, *arguments: Any, **options: Any) -> Result:
        """`start`, and wait for the result."""
        return self.start(*arguments, **options).wait()

    def start(
        self,
        fixed: Node,
        moving: Node,
        settings: RegistrationSettings | None = None,
        *,
        keepStages: bool = False,
        inverse: bool = False,
        **options: Any,
    ) -> Job[Result]:
        """Begin to align `moving` with `fixed`. The scene changes once a poll finds the job done.

        `options` are further nodes, named as in `Inputs` (`fixedMask`, `movingLandmarks`,
        `initialTransform`...), and single settings (`until`, `model`, `refine`...).
        Bad input raises `InputError`. Scans that do not match raise nothing: see `succeeded`.
        """
        inputs = Inputs(fixed, moving, **_takeInputs(options))
        settings = settingsFor(settings, options)
        inputs.check()
        requireReady()
        placement = Placement(inputs, self.resultOf(fixed, moving))
        return self._startSearch(placement, None, settings, keepStages, inverse)

    def correct(self, result: Result, **options: Any) -> Result:
        """`startCorrection`, and wait for the result."""
        return self.startCorrection(result, **options).wait()

    def startCorrection(self, result: Result, **options: Any) -> Job[Result]:
        """Begin to improve a result, from its transform as it is now.

        `options` are those of `start`, above all `box`, `keepRigid` with `rigidNames`,
        `fixedGuides` with `movingGuides`, `stiffness` and `until`. What is not named stays as it
        was in the result's last run; None takes a node away.
        """
        inverse = options.pop("inverse", result.inverseNode is not None)
        placement, _needs = self._reopen(result, **_takeInputs(options))
        placement.inputs.check()
        last = result.summary["settings"] | {"model": None, "refine": True, "network_only": False}
        last["until"] = "rigid" if last["until"] == "fcm" else last["until"]
        settings = settingsFor(None, last | options)
        if (labels := placement.inputs.movingLabels) and "movingLabels" in placement.drawnOnResult:
            message = _(
                '"{name}" was drawn on the registered scan, and would not follow the correction. '
                "Take it out of the moving segments."
            )
            raise InputError(message.format(name=labels.GetName()))
        return self._startSearch(placement, result, settings, False, inverse)

    def undo(self, result: Result) -> Result:
        """`startUndo`, and wait for the result."""
        return self.startUndo(result).wait()

    def startUndo(self, result: Result) -> Job[Result]:
        """Begin to take back the latest correction."""
        placement, _needs = self._reopen(result)
        placement.inputs.checkPair()
        if result.uncorrectedNode is None:
            raise InputError(_("There is no correction to undo."))
        pair = placement.pair()
        arguments = {
            "transform": placement.found(result.uncorrectedNode, pair.fixed.image.grid),
            "summary": json.loads(result.node.GetParameter(UNCORRECTED_SUMMARY)),
        }
        inverse = result.inverseNode is not None
        return self._startRun("restore", arguments, placement, pair, False, inverse)

    def resultOf(self, fixed: Node, moving: Node) -> Result | None:
        """The latest result for this pair, also in a scene that was saved and opened again."""
        return Result.find(self.scene, self.kind, fixed, moving)

    def move(self, result: Result, nodes: Sequence[Node]) -> list[Node]:
        """Copies of further nodes on the fixed scan, as if they had been in `alsoMove`."""
        return self.startMoving(result, nodes).wait()

    def startMoving(self, result: Result, nodes: Sequence[Node]) -> Job[list[Node]]:
        placement, needs = self._reopen(result, alsoMove=nodes)
        followers, grid = Followers(nodes, placement), placement.image("fixed").grid
        arguments = {
            "followers": followers.voxels,
            "transform": placement.forEngine(result.transformNode, grid),
            "grid": grid,
        }

        def finish(warped: list[Voxels]) -> list[Node]:
            outdated = {result.moved(node) for node in nodes}
            result.release(lambda node: node in outdated and self._isKept(node, result, placement))
            followers.write(result, self._names()[1], warped)
            setReferences(result.node, FOLLOWERS, dict.fromkeys([*result.inputs.alsoMove, *nodes]))
            copies = [result.moved(node) for node in nodes]
            for copy in copies:
                markUnedited(copy)
            return copies

        return Job(self.worker, "move", arguments, finish, [*needs, *nodes])

    def startJacobian(self, result: Result) -> Job[Node]:
        """Begin to make the volume node of the Jacobian determinant."""
        placement, needs = self._reopen(result)
        grid = placement.image("fixed").grid
        arguments = {
            "transform": placement.forEngine(result.transformNode, grid),
            "bend": placement.bend(placement.image("moving").grid),
            "grid": grid,
        }
        return Job(
            self.worker,
            "jacobian",
            arguments,
            lambda image: outputs.writeJacobian(result, image),
            needs,
        )

    def startConsistency(self, result: Result) -> Job[Node]:
        """Begin to register the other way round, and to map where the two directions disagree."""
        placement, needs = self._reopen(result)
        placement.inputs.checkPair()
        pair, summary = placement.pair(), result.summary
        arguments = {
            "pair": pair,
            "steering": placement.steering(pair.fixed.image.grid),
            "transform": placement.found(result.transformNode, pair.fixed.image.grid),
            "summary": summary,
        }

        def finish(reply: tuple[Image, dict[str, Any]]) -> Node:
            if result.summary != summary:
                raise JobError(_("Stopped, because the result was replaced during the run."))
            result.summary = summary | {"consistency": reply[1]}
            return outputs.writeConsistency(result, reply[0])

        return Job(self.worker, "consistency", arguments, finish, needs)

    def saveReport(self, result: Result, path: PathLike, **review: Any) -> None:
        """Write the HTML report, in the place of any file at `path`.

        `review` takes `case_name`, `reviewer`, `mean_tolerance_mm` and `max_tolerance_mm`.
        """
        self.startReport(result, path, **review).wait()

    def startReport(self, result: Result, path: PathLike, **review: Any) -> Job[str]:
        placement, needs = self._reopen(result)
        placement.inputs.checkPair()
        pair, consistency = placement.pair(), result.consistencyNode
        arguments = {
            "pair": pair,
            "transform": placement.found(result.transformNode, pair.fixed.image.grid),
            "summary": result.summary,
            "review": with_values(Review(case_name=result.caseName), review),
            "consistencyMap": consistency and readVolume(consistency),
            "path": str(absolute(path)),
        }
        return Job(self.worker, "report", arguments, str, needs)

    def _startSearch(
        self,
        placement: Placement,
        corrected: Result | None,
        settings: RegistrationSettings,
        keepStages: bool,
        inverse: bool,
    ) -> Job[Result]:
        pair = placement.pair()
        grid = pair.fixed.image.grid
        arguments = {
            "steering": replace(placement.steering(grid), **placement.corrections()),
            "previous": corrected and placement.found(corrected.transformNode, grid),
            "settings": settings,
        }
        return self._startRun("register", arguments, placement, pair, keepStages, inverse)

    def _startRun(
        self,
        task: str,
        arguments: dict[str, Any],
        placement: Placement,
        pair: Pair,
        keepStages: bool,
        inverse: bool,
    ) -> Job[Result]:
        """A job whose reply takes the place of the pair's result."""
        inputs, grid = placement.inputs, pair.fixed.image.grid
        followers = Followers(inputs.alsoMove, placement)
        routes, notes = placement.routes(grid, inverse), placement.notes()
        isCorrection = arguments.get("previous") is not None

        def finish(reply: Registered) -> Result:
            reply.summary["notes"] = list(dict.fromkeys(reply.summary["notes"] + notes))
            result = self.resultOf(inputs.fixed, inputs.moving)
            result = result or Result(addRecordNode(self.scene, self.kind))
            old = result.transformNode
            attached = placement.attachDrawn(old, isCorrection) if old else []
            placement.store(result, grid, pair.moving.image.grid)
            result.release(lambda node: self._isKept(node, result, placement))
            result.node.UnsetParameter(UNCORRECTED_SUMMARY)
            if isCorrection and old:
                result.node.SetParameter(UNCORRECTED_SUMMARY, json.dumps(result.summary))
                outputs.writeUncorrected(result, old)
            self._write(result, inputs, reply, routes, followers)
            for node in attached:
                node.SetAndObserveTransformNodeID(result.transformNode.GetID())
            return result

        arguments |= {"pair": pair, "wanted": Wanted(followers.voxels, keepStages, inverse)}
        return Job(self.worker, task, arguments, finish, inputs.nodes())

    def _reopen(self, result: Result, **nodes: Any) -> tuple[Placement, list[Node]]:
        requireReady()
        inputs, transform = replace(result.inputs, **nodes), result.transformNode
        if not (inputs.fixed and inputs.moving and transform):
            raise InputError(_("A scan or the transform was deleted; register again."))
        inputs.checkFollowers()
        placement = Placement(inputs, result)
        placement.checkUnmoved()
        return placement, [inputs.fixed, inputs.moving, transform]

    def _names(self) -> tuple[str, str]:
        """Patterns for the names of the transform and of the warped nodes."""
        return _("{moving} to {fixed}"), _("{name} registered")

    def _isKept(self, output: Node, result: Result, placement: Placement) -> bool:
        """Leave alone what the user has built on or corrected.

        Another result's initial transform is updated all the same: that is how FCMInit hands over.
        """
        others = [other.inputs for other in Result.all(self.scene) if other.node is not result.node]
        builtOn = {node for used in others for node in replace(used, initialTransform=None).nodes()}
        return output in placement.inUse or output in builtOn or isEdited(output)

    def _write(
        self,
        result: Result,
        inputs: Inputs,
        reply: Registered,
        routes: Routes,
        followers: Followers,
    ) -> None:
        result.store(inputs, reply.summary)
        transformName, warpedName = self._names()
        name = transformName.format(moving=inputs.moving.GetName(), fixed=inputs.fixed.GetName())
        outputs.writeTransforms(result, name, reply, routes)
        outputs.writeWarped(result, warpedName, reply.warped)
        followers.write(result, warpedName, reply.followers)
        if reply.pairedPointsMm is not None:
            points = reply.summary["landmarks"]["points"]
            outputs.writeLandmarkErrors(result, points, reply.pairedPointsMm)
        if reply.summary["labels"]:
            outputs.writeDice(result, reply.summary["labels"]["labels"])
        if reply.summary["structures"]:
            outputs.writeStructures(result, reply.summary["structures"])
        self._writeMore(result)
        if outdated := result.get("comparison"):  # the views must not go blank with it
            for layers in nodesOf(self.scene, "vtkMRMLSliceCompositeNode"):
                if layers.GetBackgroundVolumeID() == outdated.GetID():
                    layers.SetBackgroundVolumeID(inputs.fixed.GetID())
        result.removeUnwritten()
        for node in result.outputs().values():
            markUnedited(node)

    def _writeMore(self, result: Result) -> None:
        """For a subclass's own outputs."""


def settingsFor(
    settings: RegistrationSettings | None, options: dict[str, Any]
) -> RegistrationSettings:
    """`settings`, or the defaults, with single `options` replaced."""
    settings = settings or RegistrationSettings()
    model = options.get("model", settings.model)
    return with_values(settings, options | {"model": model and modelArgument(model)})


def _takeInputs(options: dict[str, Any]) -> dict[str, Any]:
    """Take the fields of `Inputs` out of a call's keywords."""
    return {f.name: options.pop(f.name) for f in fields(Inputs) if f.name in options}
