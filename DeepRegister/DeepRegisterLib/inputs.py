"""The nodes of one registration, checked and read where the user sees them."""

from dataclasses import dataclass, fields

from deepregister.errors import InputError
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image

from .i18n import _
from .messages import Chain, Scan
from .nodes import Node
from .nodes.markups import readPoints
from .nodes.segments import readMask, readSegments
from .nodes.space import between, linearMatrix
from .nodes.transforms import readChain
from .nodes.volumes import checkVolume, readVolume

VOLUME, SEGMENTATION = "vtkMRMLScalarVolumeNode", "vtkMRMLSegmentationNode"
CLASSES = {
    "fixed": (VOLUME,),
    "moving": (VOLUME,),
    "fixedMask": (SEGMENTATION, VOLUME),
    "movingMask": (SEGMENTATION, VOLUME),
    "fixedLandmarks": ("vtkMRMLMarkupsNode",),
    "movingLandmarks": ("vtkMRMLMarkupsNode",),
    "fixedLabels": (SEGMENTATION, "vtkMRMLLabelMapVolumeNode"),
    "movingLabels": (SEGMENTATION, "vtkMRMLLabelMapVolumeNode"),
    "initialTransform": ("vtkMRMLTransformNode",),
}


@dataclass(frozen=True)
class Inputs:
    fixed: Node
    moving: Node
    fixedMask: Node | None = None
    movingMask: Node | None = None
    fixedLandmarks: Node | None = None
    movingLandmarks: Node | None = None
    fixedLabels: Node | None = None
    movingLabels: Node | None = None
    initialTransform: Node | None = None

    def byRole(self) -> dict[str, Node]:
        nodes = {field.name: getattr(self, field.name) for field in fields(self)}
        return {role: node for role, node in nodes.items() if node is not None}

    def check(self) -> None:
        """Raise `InputError` for what can be told without reading the voxels."""
        if self.fixed is None:
            raise InputError(_("Choose the fixed scan."))
        if self.moving is None:
            raise InputError(_("Choose the moving scan."))
        for role, node in self.byRole().items():
            if not (hasattr(node, "IsA") and any(map(node.IsA, CLASSES[role]))):
                raise InputError(f"{role} must be a {' or a '.join(CLASSES[role])}")
            if node.GetScene() is None:
                raise InputError(_('"{name}" is not in the scene.').format(name=node.GetName()))
        if self.fixed is self.moving:
            raise InputError(_("Choose two different scans."))
        checkVolume(self.fixed)
        checkVolume(self.moving)
        if self.fixedLabels and not self.movingLabels:
            raise InputError(_("Choose moving segments to compare with the fixed ones."))
        if self.fixedLandmarks:
            self._checkLandmarks(self.fixedLandmarks, self.movingLandmarks)

    @staticmethod
    def _checkLandmarks(fixed: Node, moving: Node | None) -> None:
        if moving is None:
            raise InputError(_("Choose moving landmarks to compare with the fixed ones."))
        counts = fixed.GetNumberOfControlPoints(), moving.GetNumberOfControlPoints()
        if counts[0] != counts[1]:
            message = _("There are {fixed} fixed and {moving} moving landmarks; they must pair up.")
            raise InputError(message.format(fixed=counts[0], moving=counts[1]))


class Placement:
    """Reads the inputs for the engine, and leads its transforms back to the moving scan.

    A result replaces the moving scan's parent transform, so it ends in the scan's own
    coordinates. The engine sees the moving side in the world if that parent is linear. Otherwise
    it sees it untransformed and starts from the parent, unless the parent is the `previous`
    result of this pair, which a new run supersedes.
    """

    def __init__(self, inputs: Inputs, previous: Node | None) -> None:
        self.inputs = inputs
        self._parent = inputs.moving.GetParentTransformNode()
        deforms = linearMatrix(between(self._parent, None)) is None
        isSuperseded = self._parent is previous
        self._frame = self._parent if deforms or isSuperseded else None
        self._start = inputs.initialTransform or (None if isSuperseded else self._frame)

    def fixedScan(self) -> Scan:
        return _scan(self.inputs.fixed, self.inputs.fixedLandmarks, self.inputs.fixedLabels, None)

    def movingScan(self) -> Scan:
        inputs = self.inputs
        return _scan(inputs.moving, inputs.movingLandmarks, inputs.movingLabels, self._frame)

    def movingImage(self) -> Image:
        return readVolume(self.inputs.moving, self._frame)

    def fixedMask(self) -> list[Image] | None:
        return self.inputs.fixedMask and readMask(self.inputs.fixedMask)

    def movingMask(self) -> list[Image] | None:
        return self.inputs.movingMask and readMask(self.inputs.movingMask, self._frame)

    def initial(self, region: Grid) -> Chain | None:
        return self._start and self.forEngine(self._start, region)

    def forEngine(self, node: Node, region: Grid) -> Chain:
        """The transform that the moving scan would have under `node`, as the engine sees it."""
        toEngine = readChain(between(self._parent, self._frame), region)
        return readChain(between(None, node), region) + toEngine

    def toMoving(self, region: Grid) -> Chain:
        """From the engine's moving side to the moving scan's own coordinates."""
        return readChain(between(self._frame, self._parent), region)

    def toFixed(self, region: Grid) -> Chain:
        """From the world to the fixed scan's own coordinates."""
        return readChain(between(None, self.inputs.fixed.GetParentTransformNode()), region)

    def notes(self) -> list[str]:
        """Warn of a likely slip: a scan under a transform, and its landmarks or labels not."""
        message = _('"{name}" is not under the same transform as "{scan}"; it was used as shown.')
        return [
            message.format(name=node.GetName(), scan=scan.GetName())
            for side, scan in (("fixed", self.inputs.fixed), ("moving", self.inputs.moving))
            for role, node in self.inputs.byRole().items()
            if role.startswith(side) and node.GetTransformNodeID() != scan.GetTransformNodeID()
        ]


def _scan(volume: Node, landmarks: Node | None, labels: Node | None, frame: Node | None) -> Scan:
    return Scan(
        volume.GetName(),
        readVolume(volume, frame),
        None if landmarks is None else readPoints(landmarks, frame),
        None if labels is None else readSegments(labels, frame),
    )
