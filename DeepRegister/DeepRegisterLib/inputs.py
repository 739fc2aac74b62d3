"""The nodes of one registration."""

from collections.abc import Sequence
from dataclasses import dataclass

from deepregister.errors import InputError

from .i18n import _
from .nodes import Node, referencesOf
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
FOLLOWERS = "alsoMove"
FOLLOWER_CLASSES = (VOLUME, SEGMENTATION, "vtkMRMLModelNode", "vtkMRMLMarkupsNode")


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
    alsoMove: Sequence[Node] = ()

    @classmethod
    def referencedBy(cls, node: Node) -> "Inputs":
        single = {role: node.GetNodeReference(role) for role in CLASSES}
        return cls(**single, alsoMove=referencesOf(node, FOLLOWERS))

    def byRole(self) -> dict[str, Node]:
        """The single nodes: all but `alsoMove`."""
        return {role: node for role in CLASSES if (node := getattr(self, role)) is not None}

    def nodes(self) -> list[Node]:
        return [*self.byRole().values(), *self.alsoMove]

    def check(self) -> None:
        """Raise `InputError` for what can be told without reading the voxels."""
        if self.fixed is None:
            raise InputError(_("Choose the fixed scan."))
        if self.moving is None:
            raise InputError(_("Choose the moving scan."))
        for role, node in self.byRole().items():
            checkNode(node, role, CLASSES[role])
        if self.fixed is self.moving:
            raise InputError(_("Choose two different scans."))
        checkVolume(self.fixed)
        checkVolume(self.moving)
        self.checkFollowers()
        if self.fixedLabels and not self.movingLabels:
            raise InputError(_("Choose moving segments to compare with the fixed ones."))
        if self.fixedLandmarks:
            self._checkLandmarks(self.fixedLandmarks, self.movingLandmarks)

    def checkFollowers(self) -> None:
        if not isinstance(self.alsoMove, list | tuple):
            raise InputError(f"{FOLLOWERS} must be a list of nodes")
        for node in self.alsoMove:
            checkNode(node, f"each of {FOLLOWERS}", FOLLOWER_CLASSES)
            if node is self.fixed:
                message = _('"{name}" is the fixed scan, and cannot follow the moving one.')
                raise InputError(message.format(name=node.GetName()))
            if node.IsA(VOLUME):
                checkVolume(node, allowColor=False)

    @staticmethod
    def _checkLandmarks(fixed: Node, moving: Node | None) -> None:
        if moving is None:
            raise InputError(_("Choose moving landmarks to compare with the fixed ones."))
        counts = fixed.GetNumberOfControlPoints(), moving.GetNumberOfControlPoints()
        if counts[0] != counts[1]:
            message = _("There are {fixed} fixed and {moving} moving landmarks; they must pair up.")
            raise InputError(message.format(fixed=counts[0], moving=counts[1]))


def checkNode(node: Node, role: str, classNames: Sequence[str]) -> None:
    if not (hasattr(node, "IsA") and any(map(node.IsA, classNames))):
        raise InputError(f"{role} must be a {' or a '.join(classNames)}")
    if node.GetScene() is None:
        raise InputError(_('"{name}" is not in the scene.').format(name=node.GetName()))
