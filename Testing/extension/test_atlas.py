"""DeepAtlas and label fusion, from the user's outlines to the corrected cases."""

from types import SimpleNamespace

import numpy as np
import pytest
import slicer
from slicer.util import (
    arrayFromSegmentBinaryLabelmap,
    arrayFromTransformMatrix,
    arrayFromVolume,
    arrayFromVTKMatrix,
    getNode,
    updateSegmentBinaryLabelmapFromArray,
)

from deepregister import InputError
from deepregister.atlas.example import EXAMPLE_SETTINGS, SEGMENTS, example_case
from deepregister.files.images import write_image
from deepregister.files.labels import read_labels, write_labels
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.networks.card import read_card
from DeepRegisterLib import AtlasLogic
from DeepRegisterLib.nodes.volumes import writeVolume
from host.application import click, wait_until
from host.nodes import column, pose, put_under, save_and_reopen
from host.scene import boot
from host.sections import browse, card, cells, finish, open_section, run, shown_chart, shown_volumes

OTHER_GRID = Grid((22, 20, 18), affine_matrix(np.diag([3.0, -3.2, 3.6]), [-31, 30, -30]))


def add_scan(number, *grid):
    """The node, and the truth by name."""
    image, labels = example_case(number, *grid)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"Patient {number}")
    writeVolume(node, image)
    return node, {each.name: labels.layers[0].voxels == each.value for each in SEGMENTS}


def outline(scan, truth):
    """As the Segment Editor would."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Outlines")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
    for each in SEGMENTS:
        key = node.GetSegmentation().AddEmptySegment("", each.name, each.color)
        updateSegmentBinaryLabelmapFromArray(truth[each.name].astype(np.uint8), node, key, scan)
    return node


def key_of(node, name):
    return node.GetSegmentation().GetSegmentIdBySegmentName(name)


def voxels_of(node, name, scan):
    return arrayFromSegmentBinaryLabelmap(node, key_of(node, name), scan) > 0


def check(node, scan, truth):
    """Seconds of training give rough outlines, but misplaced ones would hardly overlap."""
    for each in SEGMENTS:
        found, wanted = voxels_of(node, each.name, scan), truth[each.name]
        assert 2 * (found & wanted).sum() / (found.sum() + wanted.sum()) > 0.6
        segment = node.GetSegmentation().GetSegment(key_of(node, each.name))
        assert segment.GetColor() == pytest.approx(each.color, abs=1e-3)


def choose(row, scan, labels):
    row.ui.exampleLabelsSelector.setCurrentNode(labels)
    row.ui.exampleScanSelector.setCurrentNode(scan)


def test_from_one_outlined_scan_to_a_corrected_folder(app, scene, tmp_path, monkeypatch):
    folder = tmp_path / "knees"
    for number in range(4):
        write_image(example_case(number)[0], folder / f"scan{number}.nrrd")
    first = slicer.modules.volumes.logic().AddArchetypeVolume(str(folder / "scan0.nrrd"), "First")
    truth = {s.name: example_case(0)[1].layers[0].voxels == s.value for s in SEGMENTS}
    trainer, section = open_section("atlas"), open_section("segment")
    train, ui = trainer.ui, section.ui
    choose(trainer.examples.rows[0], first, outline(first, truth))
    browse(train.atlasDataButton, folder)
    browse(train.atlasOutputButton, tmp_path / "knee")
    for name in ("steps", "width"):
        trainer.parameters.set(f"atlas_{name}", getattr(EXAMPLE_SETTINGS, name))
    run(trainer, train.trainButton)
    assert shown_chart().GetNthPlotSeriesNode(0).GetTableNode().GetNumberOfRows() > 1
    click(train.useModelButton)
    assert "Data: 4 scans, 1 of them with labels" in card(ui.segmentModelCard)

    scan, truth = add_scan(9, OTHER_GRID)
    ui.segmentScanSelector.setCurrentNode(scan)
    run(section, ui.segmentButton)
    check(getNode("Patient 9 segments"), scan, truth)
    ml = [voxels_of(getNode("Patient 9 segments"), name, scan).sum() * 0.03456 for name in truth]
    assert column(getNode("Patient 9 volumes"), "Volume (ml)") == pytest.approx(ml)
    assert cells(ui.volumeTable) == [["Core", f"{ml[0]:.2f}"], ["Lobe", f"{ml[1]:.2f}"]]
    assert shown_volumes() == [scan, None] and not getNode("Outlines").GetDisplayVisibility()

    browse(ui.segmentDataButton, folder)
    assert run(section, ui.segmentFolderButton).endswith(": 4.")
    (results,) = tmp_path.glob("knees-knee-*")
    save_and_reopen(scene, tmp_path)
    listed = cells(ui.segmentCaseTable)
    assert [row[1] for row in listed] == sorted(row[1] for row in listed)
    assert not ui.correctButton.enabled
    names = [row[0] for row in listed]
    for name in ("scan1", "scan2"):
        click(ui.segmentCaseTable, row=names.index(name))
        finish(section)
    assert scene.GetFirstNodeByName("scan1") is None

    chosen = []
    editor = SimpleNamespace(setSegmentationNode=chosen.append, setSourceVolumeNode=chosen.append)
    with monkeypatch.context() as patch:  # the host has no Segment Editor
        patch.setattr(slicer.util, "selectModule", chosen.append)
        patch.setattr(slicer.util, "getModuleWidget", lambda name: SimpleNamespace(editor=editor))
        click(ui.correctButton)
    segments, scan = getNode("scan2 segments"), getNode("scan2")
    assert chosen == ["SegmentEditor", segments, scan]
    core = example_case(2)[1].layers[0].voxels == SEGMENTS[0].value
    core[0, 0, 0] = True
    updateSegmentBinaryLabelmapFromArray(
        core.view(np.uint8), segments, key_of(segments, "Core"), scan
    )
    click(ui.learnButton)
    saved = read_labels(results / "scan2.seg.nrrd")
    own = next(each for each in saved.segments if each.name == "Core")
    assert np.array_equal(saved.layers[own.layer].voxels == own.value, core)
    click(ui.segmentCaseTable, row=names.index("scan1"))
    finish(section)
    assert segments.GetScene() and scan.GetScene()

    before = (tmp_path / "knee.safetensors").read_bytes()
    trainer.parameters.set("atlas_steps", 4)
    run(trainer, train.trainButton)
    assert read_card(tmp_path / "knee-2.safetensors").data.endswith(
        "then 4 scans, 2 of them with labels"
    )
    assert (tmp_path / "knee.safetensors").read_bytes() == before


def test_fusion_needs_no_model_and_spares_corrections(scene):
    trainer, section = open_section("atlas"), open_section("segment")
    ui = section.ui
    ui.segmentModel.currentIndex = ui.segmentModel.findData("")
    assert "Choose a scan and its segments" in ui.taskReasonLabel.text
    atlas, outlines = add_scan(0)
    put_under(pose(40, (9, 0, 0)), atlas, outline(atlas, outlines))
    scan, truth = add_scan(5, OTHER_GRID)
    parent = put_under(pose(20, (0, 30, 0)), scan)
    click(trainer.ui.allScansButton)
    assert trainer.examples.chosen() == [(atlas, getNode("Outlines")), (scan, None)]
    ui.segmentScanSelector.setCurrentNode(scan)
    run(section, ui.segmentButton)
    node = getNode("Patient 5 segments")
    assert node.GetParentTransformNode() is parent
    check(node, scan, truth)
    sagittal = boot().slice_logics["Yellow"].GetSliceNode()
    core_ras = np.array([11, 3, 0, 1.0])
    height = np.linalg.solve(
        arrayFromVTKMatrix(sagittal.GetSliceToRAS()), arrayFromTransformMatrix(parent) @ core_ras
    )[2]
    assert abs(height) < 4

    logic, examples = AtlasLogic(scene), trainer.examples.chosen()
    assert logic.fuse(scan, examples).segmentationNode is node
    node.GetSegmentation().RemoveSegment(key_of(node, "Lobe"))
    assert logic.fuse(scan, examples).segmentationNode is not node
    assert node.GetSegmentation().GetNumberOfSegments() == 1
    with pytest.raises(InputError, match="no scan has labels"):
        logic.fuse(scan, [(atlas, None)])

    noise = arrayFromVolume(scan)
    noise[:] = np.random.default_rng(0).normal(size=noise.shape)
    click(ui.segmentButton)
    wait_until(lambda: not section.isRunning)
    assert ui.taskErrorLabel.text.startswith("No match")


def test_loaded_labels_go_with_the_one_scan_of_their_name(scene, tmp_path):
    scan, labels = example_case(0)
    scans, outlines = [], []
    for name in ("knee", "a/hip", "b/hip"):
        write_image(scan, path := tmp_path / f"{name}.nrrd")
        scans.append(slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem))
    for name in ("Knee", "a/hip"):
        write_labels(labels, path := tmp_path / f"{name}.seg.nrrd")
        outlines.append(slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path)))
    trainer = open_section("atlas")
    click(trainer.ui.allScansButton)
    assert trainer.examples.chosen() == list(zip(scans, [outlines[0], None, None], strict=True))


def test_rows_follow_the_scene_and_say_what_is_missing(scene, tmp_path):
    trainer = open_section("atlas")
    rows, reason = trainer.examples.rows, trainer.ui.taskReasonLabel
    scan, truth = add_scan(0)
    choose(rows[0], None, outline(scan, truth))
    assert reason.text == 'Choose the scan that "Outlines" was drawn on.'
    choose(rows[0], scan, getNode("Outlines"))
    choose(rows[1], scan, None)
    assert reason.text == '"Patient 0" is listed twice.'
    choose(rows[1], None, None)
    save_and_reopen(scene, tmp_path)
    assert trainer.examples.chosen() == [(getNode("Patient 0"), getNode("Outlines"))]
    assert sum(row.widget.visible for row in rows) == 2 and "where to save" in reason.text
    scene.Clear(0)
    assert sum(row.widget.visible for row in rows) == 1 and not trainer.ui.trainButton.enabled
