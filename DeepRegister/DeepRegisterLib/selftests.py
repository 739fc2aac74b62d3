"""The checks behind "Reload and Test" and CTest. They generate their scans, and assert accuracy."""

import tempfile
import unittest
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from deepregister.geometry.image import Image

from .alignment import AlignmentLogic
from .atlas import AtlasLogic
from .demo import loadDemo
from .inputs import Inputs
from .jobs import Job
from .nodes import Node
from .nodes.markups import MOVING_COLOR, readPoints, writePoints
from .nodes.sequences import showFrame
from .nodes.volumes import readVolume, writeVolume
from .panels.install import ensureInstalled
from .registration import RegistrationLogic
from .sequences import SequenceLogic, addSequence
from .steering import addGuideLists
from .training import TrainingLogic

DEMO_SPACING_MM = 4.0


def prepare(test: unittest.TestCase) -> None:
    slicer.mrmlScene.Clear(0)
    test.assertTrue(ensureInstalled(), "the Python packages were not installed")


def checkDeformable(test: unittest.TestCase) -> None:
    """The breathing chest's landmarks meet, as Slicer itself maps them, and nothing folds."""
    demo = loadDemo(slicer.mrmlScene, DEMO_SPACING_MM)
    result = _wait(RegistrationLogic(slicer.mrmlScene).start(**demo.byRole()))
    test.assertTrue(result.succeeded, result.message)
    test.assertGreater(result.summary["landmarks"]["before"]["mean_mm"], 10)
    test.assertLess(_meanErrorMm(demo, result.transformNode), DEMO_SPACING_MM / 2)
    test.assertGreater(result.summary["labels"]["after"]["dice"], 0.9)
    test.assertEqual(result.summary["jacobian"]["folded_voxels"], 0)


def checkCorrection(test: unittest.TestCase) -> None:
    """A guide pair that is placed 8 mm apart is brought together, as Slicer itself maps it."""
    demo, logic = loadDemo(slicer.mrmlScene, DEMO_SPACING_MM), RegistrationLogic(slicer.mrmlScene)
    result = _wait(logic.start(demo.fixed, demo.moving))
    fixed, moving = addGuideLists(slicer.mrmlScene)
    point = slicer.util.arrayFromMarkupsControlPoints(demo.fixedLandmarks)[0]
    moving.SetAndObserveTransformNodeID(result.transformNode.GetID())
    fixed.AddControlPointWorld(point.tolist())
    moving.AddControlPointWorld(np.add(point, (0, 0, 8)).tolist())
    _wait(logic.startCorrection(result, fixedGuides=fixed, movingGuides=moving))
    pulled = slicer.util.arrayFromMarkupsControlPoints(moving, world=True)[0]
    test.assertLess(np.linalg.norm(pulled - point), DEMO_SPACING_MM / 2)


def checkSequence(test: unittest.TestCase) -> None:
    """Played to its second frame, the sequence's transform brings that frame's landmarks home."""
    demo = loadDemo(slicer.mrmlScene, DEMO_SPACING_MM)
    frames = [readVolume(demo.fixed), readVolume(demo.moving)]
    sequence = addSequence(slicer.mrmlScene, "Breathing", frames)
    result = _wait(SequenceLogic(slicer.mrmlScene).start(sequence, 0, contours=demo.fixedLabels))
    showFrame(sequence, 1)
    test.assertLess(_meanErrorMm(demo, result.transformNode), DEMO_SPACING_MM / 2)
    test.assertEqual(result.unionNode.GetSegmentation().GetNumberOfSegments(), 3)


def checkAffine(test: unittest.TestCase) -> None:
    demo = _displacedCopy(angleDeg=25, scales=(1.08, 0.95, 1.04))
    logic = RegistrationLogic(slicer.mrmlScene)
    result = _wait(logic.start(demo.fixed, demo.moving, until="affine"))
    test.assertTrue(result.transformNode.IsLinear())
    test.assertLess(_meanErrorMm(demo, result.transformNode), 1)


def checkRigid(test: unittest.TestCase, refinement: str, toleranceMm: float) -> None:
    """From a pose that is nearly upside down."""
    demo = _displacedCopy(angleDeg=140)
    result = _wait(
        AlignmentLogic(slicer.mrmlScene).startAlignment(demo.fixed, demo.moving, refinement)
    )
    test.assertTrue(result.succeeded, result.message)
    test.assertLess(_meanErrorMm(demo, result.transformNode), toleranceMm)


def checkNetwork(test: unittest.TestCase, architecture: str) -> None:
    """A small network, trained here on shifted blobs, finds a shift that it has not seen."""
    from deepregister.training import example

    shiftMm = np.array([3.0, -2.5, 2.0])
    fixed = _addVolume("Fixed", example.example_scan(-shiftMm / 2))
    moving = _addVolume("Moving", example.example_scan(shiftMm / 2))
    with tempfile.TemporaryDirectory() as folder:
        data, model = example.write_example_cohort(folder), Path(folder, "model.safetensors")
        training = TrainingLogic(slicer.mrmlScene)
        _wait(training.start(data, model, example.EXAMPLE_SETTINGS, architecture=architecture))
        logic = RegistrationLogic(slicer.mrmlScene)
        result = _wait(logic.start(fixed, moving, model=model, network_only=True))
    centerRas = -shiftMm / 2 * (-1, -1, 1)
    found = result.transformNode.GetTransformFromParent().TransformPoint(centerRas)
    test.assertLess(np.linalg.norm(found + centerRas), np.linalg.norm(shiftMm) / 3)


def checkSegmentation(test: unittest.TestCase) -> None:
    """Two outlined scans label a third: by fusion, and by a small network that is trained here."""
    from deepregister.atlas import example

    image, truth = example.example_case(example.SCANS)
    scan, logic = _addVolume("Scan", image), AtlasLogic(slicer.mrmlScene)
    with tempfile.TemporaryDirectory() as folder:
        data, model = example.write_example_cohort(folder), Path(folder, "model.safetensors")
        _wait(logic.start(data, model, example.EXAMPLE_SETTINGS))
        for start in (
            partial(logic.startFusing, data=data),
            partial(logic.startSegmenting, model=model),
        ):
            node = _wait(start(scan)).segmentationNode
            for segment in example.SEGMENTS:
                key = node.GetSegmentation().GetSegmentIdBySegmentName(segment.name)
                found = slicer.util.arrayFromSegmentBinaryLabelmap(node, key, scan) > 0
                wanted = truth.layers[0].voxels == segment.value
                test.assertGreater(2 * (found & wanted).sum() / (found.sum() + wanted.sum()), 0.7)


def _wait(job: Job) -> Any:
    return job.wait(lambda stage, fraction: slicer.app.processEvents())


def _addVolume(name: str, image: Image) -> Node:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    writeVolume(node, image)
    return node


def _displacedCopy(angleDeg: float, scales: tuple[float, ...] = (1, 1, 1)) -> Inputs:
    """The inhale scan against itself, turned and shifted."""
    demo = loadDemo(slicer.mrmlScene, DEMO_SPACING_MM)
    pose = vtk.vtkTransform()
    pose.Translate(40, -25, 30)
    pose.RotateWXYZ(angleDeg, 1, 2, 3)
    pose.Scale(scales)
    demo.moving.SetAndObserveImageData(demo.fixed.GetImageData())
    writePoints(demo.movingLandmarks, readPoints(demo.fixedLandmarks), MOVING_COLOR)
    for node in filter(None, (demo.moving, demo.movingLandmarks)):
        node.ApplyTransform(pose)
    return demo


def _meanErrorMm(demo: Inputs, transform: Node) -> float:
    assert demo.movingLandmarks
    demo.movingLandmarks.SetAndObserveTransformNodeID(transform.GetID())
    fixed, moving = readPoints(demo.fixedLandmarks), readPoints(demo.movingLandmarks)
    return float(np.linalg.norm(fixed.positionsMm - moving.positionsMm, axis=1).mean())
