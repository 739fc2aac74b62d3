"""The nodes of one registration."""

from dataclasses import dataclass, fields

from deepregister.errors import InputError

from .i18n import _
from .nodes import Node
from .nodes.volumes import checkVolume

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
