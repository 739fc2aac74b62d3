"""Tells whether a transform has been hardened into a scan, of which Slicer keeps no trace."""

import json

import numpy as np

from . import Node
from .space import between, linearMatrix, mapPoints
from .volumes import gridOfVolume

ATTRIBUTE = SCAN_ROLE = "DeepRegister.ScanBeforeHardening"
SAME_PLACE_MM = 0.01


def rememberScan(transform: Node, scan: Node) -> None:
    """Note on the transform where the scan's own voxels lie now."""
    if scan.GetImageData() is not None:
        state = {"marks_mm": _marksMm(scan).tolist(), "slices": gridOfVolume(scan).shape[0]}
        transform.SetNodeReferenceID(SCAN_ROLE, scan.GetID())
        transform.SetAttribute(ATTRIBUTE, json.dumps(state))


def isHardenedInto(transform: Node, scan: Node) -> bool:
    """A matrix leaves the scan where it had shown it; a deformation gives it a new grid."""
    stored = transform.GetAttribute(ATTRIBUTE)
    if not (stored and scan.GetImageData()):
        return False
    state, marksMm = json.loads(stored), _marksMm(scan)
    hasMoved = not np.allclose(marksMm, state["marks_mm"], 0, SAME_PLACE_MM)
    toWorld = between(transform, None)
    if linearMatrix(toWorld) is not None:
        expectedMm = mapPoints(toWorld, np.array(state["marks_mm"]))
        return hasMoved and np.allclose(marksMm, expectedMm, 0, SAME_PLACE_MM)
    hasNewGrid = hasMoved or gridOfVolume(scan).shape[0] != state["slices"]
    return hasNewGrid and transform.GetNodeReference(SCAN_ROLE) is scan


def _marksMm(scan: Node) -> np.ndarray:
    """Corners of the middle slice, as Slicer reverses a left-handed volume's slices on loading."""
    grid = gridOfVolume(scan)
    depth, height, width = grid.shape
    middle = (depth - 1) / 2
    return grid.to_world([(middle, 0, 0), (middle, height, 0), (middle, 0, width)])
