"""Builds and reads nodes with Slicer's own tools, as a check on the extension's."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

SLIDES = (-1, 0, 2)


def pose(angle_deg, shift_mm, axis=(1, 2, 3)):
    transform = vtk.vtkTransform()
    transform.Translate(shift_mm)
    transform.RotateWXYZ(angle_deg, axis)
    return transform


def bend():
    """A smooth deformation of several millimetres."""
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for point in [*(np.indices((2, 2, 2)).reshape(3, -1).T * 400 - 200), np.zeros(3)]:
        source.InsertNextPoint(point)
        target.InsertNextPoint(point + (0 if point.any() else np.array([12, -9, 14])))
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    return spline


def side_of(inputs, side):
    return [node for role, node in inputs.byRole().items() if role.startswith(side)]


def put_under(transform, *nodes):
    """`transform` is a node, or a VTK transform to parent. Returns the node."""
    if not transform.IsA("vtkMRMLNode"):
        transform, to_parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode"), transform
        transform.SetAndObserveTransformToParent(to_parent)
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def world_points(markups):
    return slicer.util.arrayFromMarkupsControlPoints(markups, world=True)


def distances(first, second):
    return np.linalg.norm(world_points(first) - world_points(second), axis=1)


def as_seen_on(volume, reference):
    """The volume's voxels on the reference's grid, as Slicer's slice views would place them."""
    to_volume = vtk.vtkGeneralTransform()
    parents = reference.GetParentTransformNode(), volume.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, to_volume)
    ijk_to_ras, ras_to_ijk = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
    reference.GetIJKToRASMatrix(ijk_to_ras)
    volume.GetRASToIJKMatrix(ras_to_ijk)
    index_map = vtk.vtkGeneralTransform()
    for step in (ras_to_ijk, to_volume, ijk_to_ras):
        index_map.Concatenate(step)
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(volume.GetImageData())
    reslice.SetInformationInput(reference.GetImageData())
    reslice.SetResliceTransform(index_map)
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputScalarType(vtk.VTK_FLOAT)
    reslice.SetBackgroundLevel(np.nan)
    reslice.Update()
    voxels = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
    return voxels.reshape(reference.GetImageData().GetDimensions()[::-1])


def column(table, title):
    return vtk_to_numpy(table.GetTable().GetColumnByName(title))


def sphere(center, radius_mm):
    source = vtk.vtkSphereSource()
    source.SetCenter(center)
    source.SetRadius(radius_mm)
    source.SetPhiResolution(24)
    source.SetThetaResolution(24)
    source.Update()
    return source.GetOutput()


def rings(circles, turn=None):
    """Closed polylines, as SlicerRT holds contours, of circles given as (r, a, s, radius)."""
    points, lines = vtk.vtkPoints(), vtk.vtkCellArray()
    for r, a, s, radius in circles:
        angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
        ring = [(r + radius * np.cos(t), a + radius * np.sin(t), s) for t in angles]
        ids = [points.InsertNextPoint(turn.TransformPoint(p) if turn else p) for p in ring]
        lines.InsertNextCell(len(ids) + 1, [*ids, ids[0]])
    data = vtk.vtkPolyData()
    data.SetPoints(points)
    data.SetLines(lines)
    return data


def structure_set(structures, reference=None):
    """A segmentation of `{name: {representation: data}}`. The first kind of data is its source."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "RTSTRUCT")
    node.GetSegmentation().SetSourceRepresentationName(next(iter(next(iter(structures.values())))))
    if reference:
        node.SetReferenceImageGeometryParameterFromVolumeNode(reference)
    for name, representations in structures.items():
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.SetColor(0.25, 0.5, 0.75)
        for kind, data in representations.items():
            segment.AddRepresentation(kind, data)
        assert node.GetSegmentation().AddSegment(segment)
    return node


def sliding(volume):
    """A sequence, with its browser, of the volume moved along its slices by each of `SLIDES`."""
    scene = volume.GetScene()
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Breathing")
    sequence.SetIndexName("phase")
    sequence.SetIndexUnit("%")
    voxels = slicer.util.arrayFromVolume(volume)
    for phase, slide in enumerate(SLIDES):
        frame = sequence.SetDataNodeAtValue(volume, str(30 * phase))
        slices = np.clip(np.arange(len(voxels)) - slide, 0, len(voxels) - 1)
        slicer.util.arrayFromVolume(frame)[:] = voxels[slices]
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", "Breathing browser")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.GetProxyNode(sequence).SetName("Breathing scan")
    return sequence


def save_and_reopen(scene, folder):
    assert scene.WriteToMRB(str(folder / "scene.mrb"))
    scene.Clear(0)
    assert scene.ReadFromMRB(str(folder / "scene.mrb"), True)


def make_oblique(demo):
    """The fixed scan also becomes left-handed, by storing its slices in reverse."""
    voxels = slicer.util.arrayFromVolume(demo.fixed)
    slicer.util.updateVolumeFromArray(demo.fixed, voxels[::-1].copy())
    matrix, reverse = vtk.vtkMatrix4x4(), np.diag([1.0, 1, -1, 1])
    reverse[2, 3] = len(voxels) - 1
    demo.fixed.GetIJKToRASMatrix(matrix)
    flipped = slicer.util.arrayFromVTKMatrix(matrix) @ reverse
    demo.fixed.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(flipped))
    for side, turn in (
        ("fixed", pose(20, (5, 9, -7))),
        ("moving", pose(-35, (30, 0, 8), (3, 1, 0))),
    ):
        for node in side_of(demo, side):
            node.ApplyTransform(turn)


def dice_of(name, first, second, reference):
    a, b = (
        slicer.util.arrayFromSegmentBinaryLabelmap(
            node, node.GetSegmentation().GetSegmentIdBySegmentName(name), reference
        )
        > 0
        for node in (first, second)
    )
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def label_map(scene, segmentation, reference):
    node = scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    assert slicer.vtkSlicerSegmentationsModuleLogic.ExportVisibleSegmentsToLabelmapNode(
        segmentation, node, reference
    )
    node.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeLabels")
    return node
