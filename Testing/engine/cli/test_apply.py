from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from deepregister.files.images import write_image
from deepregister.files.labels import LabelMap, Segment, read_labels, write_labels
from deepregister.files.landmarks import Landmarks, read_landmarks, write_landmarks
from deepregister.files.surfaces import read_surface
from deepregister.files.transforms import write_transform
from deepregister.geometry.image import Image
from engine.helpers import bent_transform, oblique_grid, read_voxels, sitk_points

FIXED = oblique_grid((18, 22, 26), (2.5, 2, 1.5))
MOVING = oblique_grid((20, 20, 20), (2, 2, 2), (-8, 5, 0), mirrored=True)
BENT = bent_transform(FIXED)
FORWARD = "apply t.h5 {} --reference fixed.nrrd -o {}"


def ramp(points_mm):
    return points_mm @ [1.0, 2, 3]


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    write_transform(BENT, tmp_path / "t.h5")
    for name, grid in (("fixed", FIXED), ("moving", MOVING)):
        write_image(Image(ramp(grid.points_mm()), grid), tmp_path / f"{name}.nrrd")


def blocks(values):
    return np.kron(np.random.default_rng(0).choice(values, (5, 5, 5)), np.ones((4, 4, 4), int))


@pytest.mark.parametrize(
    "arguments, start, target, transform",
    [
        ("moving.nrrd --reference fixed.nrrd", FIXED, MOVING, BENT),
        ("fixed.nrrd --reference moving.nrrd --inverse", MOVING, FIXED, BENT.inverse()),
    ],
)
def test_an_image_goes_either_way(shell, arguments, start, target, transform):
    assert shell(f"apply t.h5 {arguments} -o out.nii.gz")[0] == 0
    sources_mm = transform.map_points(start.points_mm())
    inside = target.padded(-1).contains(sources_mm)
    assert read_voxels("out.nii.gz")[inside] == pytest.approx(ramp(sources_mm[inside]), abs=0.02)


@pytest.mark.parametrize("pixel_type", [np.int32, np.float32])
def test_labels_keep_their_values_and_type(shell, pixel_type):
    write_image(Image(blocks(np.arange(0, 70000, 500)).astype(pixel_type), MOVING), "labels.nii.gz")
    assert "nearest" in shell(FORWARD.format("labels.nii.gz", "out.nii.gz"))[1]
    expected = sitk.Resample(
        sitk.ReadImage("labels.nii.gz"),
        sitk.ReadImage("fixed.nrrd"),
        BENT.to_sitk(),
        sitk.sitkNearestNeighbor,
    )
    assert read_voxels("out.nii.gz").dtype == pixel_type
    assert np.sum(read_voxels("out.nii.gz") != sitk.GetArrayFromImage(expected)) <= 2  # ties


def test_a_segmentation_keeps_names_colours_and_layers(shell):
    layers = tuple(Image(blocks(values).astype(np.uint8), MOVING) for values in ([0, 1, 2], [0, 1]))
    segments = Segment(2, 0, "liver", (1, 0, 0)), Segment(1, 1, "tumour", (0, 1, 0.5))
    write_labels(LabelMap(layers, segments, {"Segment0_Tags": "kept"}), "a.seg.nrrd")
    shell(FORWARD.format("a.seg.nrrd", "out.seg.nrrd"))
    carried = read_labels("out.seg.nrrd")
    assert (carried.segments, carried.header["Segment0_Tags"]) == (segments, "kept")
    assert carried.grid.matches(FIXED)
    write_image(layers[1], "layer.nrrd")
    shell(FORWARD.format("layer.nrrd", "layer_out.nrrd"))
    assert np.array_equal(carried.layers[1].voxels, read_voxels("layer_out.nrrd"))


@pytest.mark.parametrize("option, outside", [("", -1000), ("--fill 7", 7)])
def test_the_outside_of_a_ct_is_air(shell, option, outside):
    ct = np.random.default_rng(0).integers(-1000, 900, MOVING.shape, np.int16)
    write_image(Image(ct, MOVING), "ct.nii")
    assert "linear" in shell(FORWARD.format("ct.nii", f"out.nii {option}"))[1]
    beyond = ~MOVING.padded(1).contains(BENT.map_points(FIXED.points_mm()))
    assert set(read_voxels("out.nii")[beyond]) == {outside}


def test_a_picture_keeps_its_colours(shell):
    pixels = np.random.default_rng(0).integers(0, 255, (8, 9, 3), np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=True), "a.png")
    sitk.WriteTransform(sitk.TranslationTransform(2, (2, 0)), "shift.tfm")
    shell("apply shift.tfm a.png --reference a.png -o out.png")
    assert np.array_equal(read_voxels("out.png")[:, :-2], pixels[:, 2:])


def test_landmarks_go_from_moving_to_fixed_and_back(shell):
    fixed_mm = FIXED.to_world([[5, 6, 7], [10, 12, 14.5]])
    moving_mm = sitk_points(sitk.ReadTransform("t.h5"), fixed_mm)
    write_landmarks(Landmarks(moving_mm, ("a", "b")), "moving.mrk.json")
    shell(FORWARD.format("moving.mrk.json", "fixed.csv"))
    shell("apply t.h5 fixed.csv --inverse -o back.fcsv")
    assert read_landmarks("fixed.csv").points_mm == pytest.approx(fixed_mm, abs=0.02)
    assert read_landmarks("back.fcsv").points_mm == pytest.approx(moving_mm, abs=0.02)
    assert read_landmarks("back.fcsv").names == ("a", "b")


def test_a_surface_model_goes_where_landmarks_go(shell):
    pytest.importorskip("vtkmodules.vtkIOGeometry")
    Path("a.obj").write_text("v 0 0 0\nv 4 0 0\nv 0 3 1\nf 1 2 3\n")
    Path("a.csv").write_text("0 0 0\n4 0 0\n0 3 1\n")
    assert shell("apply t.h5 a.obj -o b.vtp")[0] == shell("apply t.h5 a.csv -o b.csv")[0] == 0
    carried_mm = read_surface(Path("b.vtp")).points_mm
    assert carried_mm == pytest.approx(read_landmarks("b.csv").points_mm, abs=1e-4)


def test_an_ants_warp_and_affine_are_chained_in_antss_order(shell):
    composite = BENT.to_sitk()
    sitk.WriteTransform(composite.GetNthTransform(0), "0GenericAffine.mat")
    sitk.WriteImage(composite.GetNthTransform(1).Downcast().GetDisplacementField(), "1Warp.nii.gz")
    Path("a.txt").write_text("index\n1\n7 6 5\n")
    shell(
        "apply 1Warp.nii.gz a.txt --then 0GenericAffine.mat --placed-on fixed.nrrd "
        "--inverse -o b.csv"
    )
    assert read_landmarks("b.csv").points_mm[0] == pytest.approx(
        BENT.map_points(FIXED.to_world([5, 6, 7])), abs=1e-3
    )


def test_the_exported_inverse_field_covers_the_moving_image(shell):
    shell("export t.h5 --inverse --reference moving.nrrd -o inverse.nii.gz")
    points_mm = MOVING.points_mm()
    assert BENT.map_points(points_mm + read_voxels("inverse.nii.gz")) == pytest.approx(
        points_mm, abs=0.02
    )


@pytest.mark.parametrize(
    "line, cause",
    [
        ("apply t.h5 moving.nrrd -o out.nrrd", "needs --reference"),
        (FORWARD.format("moving.nrrd", "out.png"), "cannot say where"),
        (FORWARD.format("moving.nrrd", "moving.nrrd --overwrite"), "is an input"),
        (FORWARD.format("flat.csv", "out.csv"), "no z column"),
        (FORWARD.format("far.csv", "out.csv"), "no point of far.csv lands"),
        ("apply t.h5 far.csv -o out.nii", "must end in .csv"),
        ("apply far.tfm moving.nrrd --reference fixed.nrrd -o out.nrrd", "nothing of moving.nrrd"),
        ("apply 2d.tfm moving.nrrd --reference fixed.nrrd -o out.nrrd", "transform is 2D"),
        ("export t.h5 --reference fixed.nrrd -o out.tfm", "for linear transforms"),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_written(shell, line, cause):
    Path("flat.csv").write_text("x,y\n1,2\n")
    Path("far.csv").write_text("x,y,z\n900,0,0\n")
    sitk.WriteTransform(sitk.TranslationTransform(3, (900, 0, 0)), "far.tfm")
    sitk.WriteTransform(sitk.TranslationTransform(2), "2d.tfm")
    status, _, errors = shell(line)
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors
    assert not list(Path().glob("out*"))
