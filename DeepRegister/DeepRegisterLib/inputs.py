"""The nodes of one registration."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from deepregister.errors import InputError

from .i18n import _
from .nodes import Node, referencesOf, setReferences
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
    "box": ("vtkMRMLMarkupsROINode",),
    "keepRigid": (SEGMENTATION, "vtkMRMLLabelMapVolumeNode"),
    "fixedGuides": ("vtkMRMLMarkupsNode",),
    "movingGuides": ("vtkMRMLMarkupsNode",),
}
CORRECTIONS = ("box", "keepRigid", "fixedGuides", "movingGuides")
FOLLOWERS, RIGID_NAMES = "alsoMove", "rigidNames"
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
    box: Node | None = None
    keepRigid: Node | None = None
    fixedGuides: Node | None = None
    movingGuides: Node | None = None
    alsoMove: Sequence[Node] = ()
    rigidNames: Sequence[str] | None = None  # of the segments of `keepRigid`; None is all

    @classmethod
    def referencedBy(cls, node: Node) -> "Inputs":
        single = {role: node.GetNodeReference(role) for role in CLASSES}
        names = json.loads(node.GetParameter(RIGID_NAMES) or "null")
        return cls(**single, alsoMove=referencesOf(node, FOLLOWERS), rigidNames=names)

    def referTo(self, node: Node) -> None:
        """Have `node` hold these inputs, for `referencedBy`."""
        for role in CLASSES:
            source = getattr(self, role)
            node.SetNodeReferenceID(role, source and source.GetID())
        setReferences(node, FOLLOWERS, self.alsoMove)
        node.SetParameter(RIGID_NAMES, json.dumps(self.rigidNames))

    def byRole(self) -> dict[str, Node]:
        """The single nodes, without `alsoMove`."""
        return {role: node for role in CLASSES if (node := getattr(self, role)) is not None}

    def nodes(self) -> list[Node]:
        return [*self.byRole().values(), *self.alsoMove]

    def check(self) -> None:
        """Raise `InputError` for what can be told without reading the voxels."""
        self.checkPair()
        self._checkGuides()
        if self.keepRigid and self.keepRigid in (
            self.movingLabels,
            self.movingMask,
            *self.alsoMove,
        ):
            message = _('Rigid structures belong on the fixed scan, but "{name}" moves.')
            raise InputError(message.format(name=self.keepRigid.GetName()))
        if self.keepRigid and self.rigidNames is not None and not self.rigidNames:
            raise InputError(_("Tick the structures to keep rigid."))

    def checkPair(self) -> None:
        """`check`, for a job that needs no corrections, which the user may be editing."""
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

    def _checkGuides(self) -> None:
        lists = self.fixedGuides, self.movingGuides
        if any(lists) and not all(lists):
            raise InputError(_("Guides come in pairs: choose both the fixed and the moving ones."))
        if any(lists) and lists[0] is lists[1]:
            raise InputError(_("The fixed and the moving guides must be two different lists."))
        counts = [node.GetNumberOfControlPoints() for node in lists if node]
        if len(set(counts)) > 1:
            message = _("There are {fixed} fixed and {moving} moving guides; they must pair up.")
            raise InputError(message.format(fixed=counts[0], moving=counts[1]))

    @staticmethod
    def _checkLandmarks(fixed: Node, moving: Node | None) -> None:
        if moving is None:
            raise InputError(_("Choose moving landmarks to compare with the fixed ones."))
        counts = fixed.GetNumberOfControlPoints(), moving.GetNumberOfControlPoints()
        if counts[0] != counts[1]:
            message = _("There are {fixed} fixed and {moving} moving landmarks; they must pair up.")
            raise InputError(message.format(fixed=counts[0], moving=counts[1]))


def sideOf(role: str) -> str:
    """The scan to which a node belongs. An initial transform belongs to neither."""
    if role == "initialTransform":
        return ""
    return "moving" if role.startswith("moving") else "fixed"


def checkNode(node: Node, role: str, classNames: Sequence[str]) -> None:
    if not (hasattr(node, "IsA") and any(map(node.IsA, classNames))):
        raise InputError(f"{role} must be a {' or a '.join(classNames)}")
    if node.GetScene() is None:
        raise InputError(_('"{name}" is not in the scene.').format(name=node.GetName()))
