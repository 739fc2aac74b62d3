"""Volume nodes."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from deepregister.errors import InputError
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image

from ..i18n import _
from . import Node
from .space import FLIP, chained, gridOf, ijkToRasOf, linearMatrix, mapPoints, matrixFrom, toWorld

OUTLINE_SAMPLES = 9  # along each axis, to find where a deformed volume lies


def checkVolume(node: Node, allowColor: bool = True) -> None:
    name, data = node.GetName(), node.GetImageData()
    if data is None or data.GetNumberOfPoints() == 0:
        raise InputError(_('"{name}" holds no voxels.').format(name=name))
    components = data.GetNumberOfScalarComponents()
    isColor = node.GetClassName() == "vtkMRMLVectorVolumeNode" and components in (3, 4)
    if data.GetPointData().GetScalars() is None or not (
        components == 1 or (isColor and allowColor)
    ):
        message = _('"{name}" has several values in each voxel; make a scalar volume of it first.')
        raise InputError(message.format(name=name))


def readVolume(node: Node, placing: Any = None) -> Image:
    """The voxels may be the node's own: do not write to them."""
    checkVolume(node)
    image = imageOf(node.GetImageData(), matrixFrom(node.GetIJKToRASMatrix))
    return placed(image, placing or toWorld(node), nearest=isLabelMap(node))


def writeVolume(node: Node, image: Image) -> None:
    """Make the node hold the image's array, which may have a fourth axis of colours."""
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijkToRasOf(image.grid)))
    node.SetAndObserveImageData(imageDataOf(image))


def gridOfVolume(node: Node) -> Grid:
    """In the volume's own space, whatever transform it is under."""
    return gridOf(node.GetImageData(), matrixFrom(node.GetIJKToRASMatrix))


def isLabelMap(node: Node) -> bool:
    return bool(node.IsA("vtkMRMLLabelMapVolumeNode"))


def imageOf(imageData: Any, ijkToRas: np.ndarray) -> Image:
    grid = gridOf(imageData, ijkToRas)
    voxels = vtk_to_numpy(imageData.GetPointData().GetScalars())
    if voxels.ndim == 2:
        voxels = voxels[:, :3].mean(axis=1, dtype=np.float32)
    return Image(voxels.reshape(grid.shape), grid)


def imageDataOf(image: Image) -> Any:
    data = vtk.vtkImageData()
    data.SetDimensions(image.grid.shape[::-1])
    values = image.voxels.reshape(image.grid.voxel_count, -1)
    data.GetPointData().SetScalars(numpy_to_vtk(values, deep=True))
    return data


def placed(image: Image, transform: Any, nearest: bool) -> Image:
    """The image moved by a VTK transform. Only a deformation makes it necessary to resample."""
    grid = image.grid
    matrix = linearMatrix(transform)
    if matrix is not None:
        return Image(image.voxels, Grid(grid.shape, FLIP @ matrix @ FLIP @ grid.voxel_to_world))
    target = gridUnder(grid, transform)
    if nearest:  # a cropped segment touches its box, which bulges between the samples
        target = target.padded(2)
    return resliced(image, target, transform.GetInverse(), nearest)


def gridUnder(grid: Grid, transform: Any) -> Grid:
    """The box of the grid's lattice that holds the grid once a VTK transform has moved it."""
    ticks = [np.linspace(0, size - 1, OUTLINE_SAMPLES) for size in grid.shape]
    lattice = grid.to_world(np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 3))
    indices = grid.to_voxel(mapPoints(transform, lattice))
    first, last = np.round(indices.min(axis=0)), np.round(indices.max(axis=0))
    return grid.region(first, last - first + 1)


def resliced(image: Image, grid: Grid, gridToImage: Any = None, nearest: bool = False) -> Image:
    """The image on `grid`, whose RAS points the VTK transform maps into the image's space."""
    toImage = [gridToImage] if gridToImage else []
    toIndices = np.linalg.inv(ijkToRasOf(image.grid))
    indexMap = chained(ijkToRasOf(grid).ravel(), *toImage, toIndices.ravel())
    matrix = linearMatrix(indexMap)
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(imageDataOf(image))
    if matrix is None:
        reslice.SetResliceTransform(indexMap)
    else:  # many times faster
        reslice.SetResliceAxes(slicer.util.vtkMatrixFromArray(matrix))
    reslice.SetInterpolationMode(vtk.VTK_RESLICE_NEAREST if nearest else vtk.VTK_RESLICE_LINEAR)
    reslice.SetBackgroundLevel(0 if nearest else float(np.nanmin(image.voxels)))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent([end for size in grid.shape[::-1] for end in (0, size - 1)])
    reslice.Update()
    return imageOf(reslice.GetOutput(), ijkToRasOf(grid))


def displayOf(node: Node) -> Node:
    node.CreateDefaultDisplayNodes()
    return node.GetDisplayNode()


def setWindow(node: Node, low: float, high: float) -> None:
    display = displayOf(node)
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(low, high)


def windowOf(node: Node) -> tuple[float, float]:
    """The intensities that the user sees as black and as white."""
    display = node.GetDisplayNode()
    if display and display.IsA("vtkMRMLScalarVolumeDisplayNode") and display.GetWindow() > 0:
        return display.GetWindowLevelMin(), display.GetWindowLevelMax()
    return node.GetImageData().GetScalarRange()
