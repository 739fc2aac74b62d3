"""Registration of MRML nodes."""

import os
from typing import Any

from deepregister.errors import InputError
from deepregister.files.presets import with_values
from deepregister.settings import RegistrationSettings

from . import outputs
from .dependencies import requireReady
from .i18n import _
from .inputs import CLASSES, Inputs, Placement
from .jobs import Job, Worker, sharedWorker
from .messages import Chain, Registered
from .nodes import Node, Scene
from .nodes.volumes import readVolume
from .record import addRecordNode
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
        nodes = {role: options.pop(role) for role in CLASSES if role in options}
        if isinstance(options.get("model"), os.PathLike):
            options["model"] = os.fspath(options["model"])
        settings = with_values(settings or RegistrationSettings(), options)
        if settings.model and os.path.exists(settings.model):  # noqa: PTH110
            # The worker does not follow Slicer's working directory.
            settings = with_values(settings, {"model": os.path.abspath(settings.model)})  # noqa: PTH100
        inputs = Inputs(fixed, moving, **nodes)
        self.check(inputs)
        requireReady()
        previous = self.resultOf(fixed, moving)
        placement = Placement(inputs, previous and previous.transformNode)
        fixedScan = placement.fixedScan()
        grid = fixedScan.image.grid
        arguments = {
            "fixed": fixedScan,
            "moving": placement.movingScan(),
            "settings": settings,
            "fixedMask": placement.fixedMask(),
            "movingMask": placement.movingMask(),
            "initial": placement.initial(grid),
            "keepStages": keepStages,
            "inverse": inverse,
        }
        toMoving, toFixed = placement.toMoving(grid), placement.toFixed(grid) if inverse else []
        notes = placement.notes()

        def finish(reply: Registered) -> Result:
            reply.summary["notes"] += notes
            return self._write(inputs, reply, toMoving, toFixed)

        return Job(self.worker, "register", arguments, finish, inputs.byRole().values())

    def check(self, inputs: Inputs) -> None:
        """Raise `InputError` if the nodes cannot be registered."""
        inputs.check()
        previous = self.resultOf(inputs.fixed, inputs.moving)
        output = previous and previous.transformNode
        parent = inputs.fixed.GetParentTransformNode()
        if output and parent and (parent is output or parent.IsTransformNodeMyParent(output)):
            message = _('The fixed scan is under "{name}", which this run would replace.')
            raise InputError(message.format(name=output.GetName()))

    def resultOf(self, fixed: Node, moving: Node) -> Result | None:
        """The latest result for this pair, also in a scene that was saved and opened again."""
        return Result.find(self.scene, self.kind, fixed, moving)

    def startJacobian(self, result: Result) -> Job[Node]:
        """Begin to make the volume node of the Jacobian determinant."""
        placement, needs = self._reopen(result)
        grid = readVolume(placement.inputs.fixed).grid
        arguments = {"transform": placement.forEngine(result.transformNode, grid), "grid": grid}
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
        fixed = placement.fixedScan()
        arguments = {
            "fixed": fixed,
            "moving": placement.movingScan(),
            "transform": placement.forEngine(result.transformNode, fixed.image.grid),
            "summary": result.summary,
            "path": os.path.abspath(path),  # noqa: PTH100
        }
        return Job(self.worker, "report", arguments, str, needs)

    def _reopen(self, result: Result) -> tuple[Placement, list[Node]]:
        requireReady()
        inputs, transform = result.inputs, result.transformNode
        if not (inputs.fixed and inputs.moving and transform):
            raise InputError(_("A scan or the transform was deleted; register again."))
        return Placement(inputs, transform), [inputs.fixed, inputs.moving, transform]

    def _names(self) -> tuple[str, str]:
        """Patterns for the names of the transform and of the warped nodes."""
        return _("{moving} to {fixed}"), _("{name} registered")

    def _write(self, inputs: Inputs, reply: Registered, toMoving: Chain, toFixed: Chain) -> Result:
        result = self.resultOf(inputs.fixed, inputs.moving)
        result = result or Result(addRecordNode(self.scene, self.kind))
        result.release(lambda node: node in inputs.byRole().values())
        result.store(inputs, reply.summary)
        transformName, warpedName = self._names()
        name = transformName.format(moving=inputs.moving.GetName(), fixed=inputs.fixed.GetName())
        outputs.writeTransforms(result, name, reply, toMoving, toFixed)
        outputs.writeWarped(result, warpedName, reply.warped)
        if reply.pairedPointsMm is not None:
            points = reply.summary["landmarks"]["points"]
            outputs.writeLandmarkErrors(result, points, reply.pairedPointsMm)
        if reply.summary["labels"]:
            outputs.writeDice(result, reply.summary["labels"]["labels"])
        self._writeMore(result)
        result.removeUnwritten()
        return result

    def _writeMore(self, result: Result) -> None:
        """For a subclass's own outputs."""
