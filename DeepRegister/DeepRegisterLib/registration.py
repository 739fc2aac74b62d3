"""Registration of MRML nodes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from deepregister.errors import InputError
from deepregister.files.presets import with_values
from deepregister.settings import RegistrationSettings

from . import outputs
from .dependencies import requireReady
from .followers import Followers
from .i18n import _
from .inputs import CLASSES, FOLLOWERS, Inputs
from .jobs import Job, Worker, sharedWorker
from .messages import Registered, Voxels
from .nodes import Node, Scene, nodesOf, setReferences
from .nodes.edits import isEdited, markUnedited
from .placement import Placement, Routes
from .record import addRecordNode, forgetDeletedScans
from .result import Result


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
        nodes = {role: options.pop(role) for role in (*CLASSES, FOLLOWERS) if role in options}
        settings = settings or RegistrationSettings()
        if (model := options.get("model", settings.model)) and Path(model).exists():
            model = Path(model).absolute()  # the worker does not follow the working directory
        settings = with_values(settings, options | {"model": model and str(model)})
        inputs = Inputs(fixed, moving, **nodes)
        inputs.check()
        requireReady()
        placement = Placement(inputs, self.resultOf(fixed, moving))
        fixedScan, movingScan = placement.scan("fixed"), placement.scan("moving")
        grid = fixedScan.image.grid
        followers = Followers(inputs.alsoMove, placement)
        arguments = {
            "followers": followers.voxels,
            "fixed": fixedScan,
            "moving": movingScan,
            "bend": placement.bend(movingScan.image.grid),
            "settings": settings,
            "fixedMask": placement.mask("fixed"),
            "movingMask": placement.mask("moving"),
            "initial": placement.initial(grid),
            "keepStages": keepStages,
            "inverse": inverse,
        }
        routes = placement.routes(grid, inverse)
        notes = placement.notes()

        def finish(reply: Registered) -> Result:
            reply.summary["notes"] += notes
            result = self.resultOf(fixed, moving) or Result(addRecordNode(self.scene, self.kind))
            placement.store(result, grid, movingScan.image.grid)
            result.release(lambda node: self._isKept(node, result, placement))
            self._write(result, inputs, reply, routes, followers)
            return result

        return Job(self.worker, "register", arguments, finish, inputs.nodes())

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

    def saveReport(self, result: Result, path: str | os.PathLike[str]) -> None:
        """Write the HTML report, in the place of any file at `path`."""
        self.startReport(result, path).wait()

    def startReport(self, result: Result, path: str | os.PathLike[str]) -> Job[str]:
        placement, needs = self._reopen(result)
        placement.inputs.check()
        fixed, moving = placement.scan("fixed"), placement.scan("moving")
        arguments = {
            "fixed": fixed,
            "moving": moving,
            "bend": placement.bend(moving.image.grid),
            "transform": placement.forEngine(result.transformNode, fixed.image.grid),
            "summary": result.summary,
            "path": str(Path(path).expanduser().absolute()),
        }
        return Job(self.worker, "report", arguments, str, needs)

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
