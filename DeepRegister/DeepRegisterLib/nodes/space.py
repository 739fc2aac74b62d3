"""RAS and LPS, and VTK's transforms."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from deepregister.geometry.grid import Grid, as_shape

from . import Node

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # RAS to LPS, and back
REVERSE_AXES = [2, 1, 0, 3]  # VTK indexes (i, j, k), and its arrays (k, j, i)


def flipped(points: Any) -> np.ndarray:
    return np.asarray(points, float) * (-1, -1, 1)


def gridOf(imageData: Any, ijkToRas: np.ndarray) -> Grid:
    shape = as_shape(imageData.GetDimensions()[::-1])
    grid = Grid(shape, (FLIP @ ijkToRas)[:, REVERSE_AXES])
    return grid.region(imageData.GetExtent()[4::-2], shape)


def ijkToRasOf(grid: Grid) -> np.ndarray:
    return (FLIP @ grid.voxel_to_world)[:, REVERSE_AXES]


def matrixFrom(getter: Any) -> np.ndarray:
    """The array of a VTK method that fills in a matrix."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def between(source: Node | None, target: Node | None) -> Any:
    """The VTK transform from the space under one transform node to another's. None is world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def toWorld(node: Node) -> Any:
    return between(node.GetParentTransformNode(), None)


def chained(*transforms: Any) -> Any:
    """VTK transforms, applied from first to last."""
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    for transform in transforms:
        chain.Concatenate(transform)
    return chain


def linearMatrix(transform: Any) -> np.ndarray | None:
    """A VTK transform's matrix in RAS, or None if it deforms."""
    product = np.eye(4)
    for step in stepsOf(transform):
        if not step.IsA("vtkLinearTransform"):
            return None
        product = slicer.util.arrayFromVTKMatrix(step.GetMatrix()) @ product
    return product


def stepsOf(transform: Any) -> list[Any]:
    """The simple transforms of a VTK transform, in the order in which they act on a point."""
    steps = vtk.vtkCollection()
    slicer.vtkMRMLTransformNode.FlattenGeneralTransform(steps, transform)
    return list(steps)


def vtkPointsOf(pointsMm: np.ndarray) -> Any:
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(flipped(pointsMm).reshape(-1, 3), deep=True))
    return points


def mapPoints(transform: Any, pointsMm: np.ndarray) -> np.ndarray:
    """Map LPS points of shape (..., 3) through a VTK transform."""
    mapped = vtk.vtkPoints()
    mapped.SetDataTypeToDouble()
    transform.TransformPoints(vtkPointsOf(pointsMm), mapped)
    return flipped(vtk_to_numpy(mapped.GetData())).reshape(pointsMm.shape)
