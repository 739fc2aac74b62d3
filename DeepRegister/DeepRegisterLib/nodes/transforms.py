"""Transform nodes. A map from fixed to moving points is what Slicer calls FromParent."""

import json
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from deepregister.geometry.grid import Grid, affine_matrix, apply_matrix

from ..messages import Chain, Field
from . import Node
from .space import FLIP, chained, gridOf, ijkToRasOf, linearMatrix, mapPoints, stepsOf

GUIDES_ATTRIBUTE = "DeepRegister.GuidesLpsMm"
SAMPLES_PER_AXIS = 64  # of a transform that the engine has no form for, such as a spline


def writeChain(node: Node, chain: Chain) -> None:
    transform = chained(
        *(_gridTransform(s) if isinstance(s, Field) else _linear(s) for s in _merged(chain))
    )
    matrix = linearMatrix(transform)
    if matrix is None:
        node.SetAndObserveTransformFromParent(transform)
    else:  # stored to parent, as the Transforms module edits it
        node.SetAndObserveTransformToParent(_linear(FLIP @ np.linalg.inv(matrix) @ FLIP))


def guidesOf(node: Node) -> np.ndarray:
    """The fixed points that have steered a transform. They stay with it, and with its clones."""
    return np.array(json.loads(node.GetAttribute(GUIDES_ATTRIBUTE) or "[]"), float).reshape(-1, 3)


def setGuides(node: Node, guidesMm: np.ndarray) -> None:
    node.SetAttribute(GUIDES_ATTRIBUTE, json.dumps(guidesMm.tolist()) if len(guidesMm) else None)


def setScans(node: Node, fixed: Node, moving: Node) -> None:
    """The references that BRAINSFit sets, and that SlicerRT's DICOM export follows."""
    node.SetNodeReferenceID(node.GetFixedNodeReferenceRole(), fixed.GetID())
    node.SetNodeReferenceID(node.GetMovingNodeReferenceRole(), moving.GetID())


def readChain(transform: Any, region: Grid) -> Chain:
    """A VTK transform: exactly if it consists of matrices and grids, else sampled on `region`."""
    chain: Chain = []
    for step in stepsOf(transform):
        step.Update()
        if (matrix := linearMatrix(step)) is not None:
            chain.append(FLIP @ matrix @ FLIP)
        elif step.IsA("vtkOrientedGridTransform") and step.GetDisplacementGrid():
            chain.append(_fieldOf(step))
        else:
            return _sampled(transform, region)
    return _merged(chain)


def _merged(chain: Chain) -> Chain:
    merged: Chain = []
    for step in chain:
        if merged and isinstance(step, np.ndarray) and isinstance(merged[-1], np.ndarray):
            merged[-1] = step @ merged[-1]
        else:
            merged.append(step)
    return merged


def _linear(matrixLps: np.ndarray) -> Any:
    transform = vtk.vtkTransform()
    transform.SetMatrix((FLIP @ matrixLps @ FLIP).ravel())
    return transform


def _gridTransform(field: Field) -> Any:
    ijkToRas, spacing = ijkToRasOf(field.grid), field.grid.spacing_mm[::-1]
    data = vtk.vtkImageData()
    data.SetDimensions(field.grid.shape[::-1])
    data.SetSpacing(spacing)
    data.SetOrigin(ijkToRas[:3, 3])
    data.AllocateScalars(vtk.VTK_FLOAT, 3)
    vectors = vtk_to_numpy(data.GetPointData().GetScalars())
    for axis, sign in enumerate((-1, -1, 1)):
        np.multiply(field.vectorsMm[axis].ravel(), sign, out=vectors[:, axis])
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(data)
    axes = affine_matrix(ijkToRas[:3, :3] / spacing, 0)
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(axes))
    transform.SetInterpolationModeToLinear()
    if field.inverted:
        transform.Inverse()
    return transform


def _fieldOf(transform: Any) -> Field:
    data, direction = transform.GetDisplacementGrid(), transform.GetGridDirectionMatrix()
    axes = slicer.util.arrayFromVTKMatrix(direction)[:3, :3] if direction else np.eye(3)
    grid = gridOf(data, affine_matrix(axes * data.GetSpacing(), data.GetOrigin()))
    vectors = vtk_to_numpy(data.GetPointData().GetScalars()).T.astype(np.float32, order="C")
    vectors *= transform.GetDisplacementScale()
    vectors += transform.GetDisplacementShift()
    vectors[:2] *= -1
    return Field(vectors.reshape(3, *grid.shape), grid, bool(transform.GetInverseFlag()))


def _sampled(transform: Any, region: Grid) -> Chain:
    """`affine(p + field(p))`: with the affine kept out, the field extends well past its edge."""
    grid = region.resized(np.minimum(region.shape, SAMPLES_PER_AXIS)).padded(2)
    points = grid.points_mm().reshape(-1, 3)
    mapped = mapPoints(transform, points)
    offsets = points - grid.center_mm
    slope = np.linalg.lstsq(offsets, mapped - points, rcond=1e-6)[0].T
    shift = (mapped - points).mean(axis=0) - slope @ grid.center_mm
    affine = affine_matrix(np.eye(3) + slope, shift)
    vectors = apply_matrix(np.linalg.inv(affine), mapped) - points
    return [Field(vectors.T.reshape(3, *grid.shape).astype(np.float32, order="C"), grid), affine]
