import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from deepregister.demo import breathing_chest
from deepregister.files.images import write_image
from deepregister.files.landmarks import Landmarks, read_landmarks, write_landmarks
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from deepregister.warping import warp_image
from engine.helpers import oblique_grid, read_voxels, sitk_points

OUTPUTS = ["report.html", "result.json", "transform.h5", "warped.nii.gz"]
LANDMARKS = "--fixed-landmarks fixed.csv --moving-landmarks moving.csv"


@pytest.fixture(scope="module")
def chest_folder(tmp_path_factory):
    """The chest on two differently oblique grids, one of them left-handed."""
    folder, chest = tmp_path_factory.mktemp("chest"), breathing_chest(5)
    for side, scan, points_mm, grid in (
        (
            "fixed",
            chest.fixed,
            chest.fixed_landmarks_mm,
            oblique_grid((40, 48, 56), (6, 5, 6), (4, -6, 9)),
        ),
        (
            "moving",
            chest.moving,
            chest.moving_landmarks_mm,
            oblique_grid((44, 44, 64), (6, 6, 5), (-5, 3, -8), True),
        ),
    ):
        write_image(warp_image(scan, Transform(), grid), folder / f"{side}.nii.gz")
        write_landmarks(Landmarks(points_mm), folder / f"{side}.csv")
    return folder


@pytest.fixture(autouse=True)
def chest(chest_folder, tmp_path):
    shutil.copytree(chest_folder, tmp_path, dirs_exist_ok=True)


def summary(folder="out"):
    return json.loads(Path(folder, "result.json").read_text())


def assert_simpleitk_reproduces_warped(fixed, moving):
    transform, outside = sitk.ReadTransform("out/transform.h5"), summary()["outside_value"]
    expected = sitk.Resample(
        sitk.ReadImage(moving),
        sitk.ReadImage(fixed),
        transform,
        sitk.sitkLinear,
        outside,
        sitk.sitkFloat32,
    )
    assert sitk.ReadImage("out/warped.nii.gz").IsSameImageGeometryAs(expected, 1e-4, 1e-4)
    differences = np.abs(read_voxels("out/warped.nii.gz") - sitk.GetArrayFromImage(expected))
    assert np.sum(differences > 0.6) <= 2  # rounding to whole numbers, and ties at the very edge


@pytest.mark.parametrize("until", ["rigid", "deformable"])
def test_simpleitk_reproduces_the_warped_image_on_oblique_grids(shell, until):
    status, output, _ = shell(
        f"register fixed.nii.gz moving.nii.gz -o out --until {until} {LANDMARKS}"
    )
    assert status == 0
    assert sorted(path.name for path in Path("out").iterdir()) == OUTPUTS
    assert_simpleitk_reproduces_warped("fixed.nii.gz", "moving.nii.gz")
    mapped_mm = sitk_points(
        sitk.ReadTransform("out/transform.h5"), read_landmarks("fixed.csv").points_mm
    )
    error_mm = np.linalg.norm(mapped_mm - read_landmarks("moving.csv").points_mm, axis=1).mean()
    result = summary()
    assert result["landmarks"]["after"]["mean_mm"] == pytest.approx(error_mm, abs=1e-3)
    assert f"-> {error_mm:.2f} mm" in output
    assert error_mm < {"rigid": 12, "deformable": 3}[until]
    assert (result["stages"][-1]["name"], result["outside_value"]) == (until, -1024)

    assert (
        shell(f"evaluate out/transform.h5 fixed.nii.gz moving.nii.gz -o again {LANDMARKS}")[0] == 0
    )
    assert summary("again")["landmarks"]["after"]["mean_mm"] == pytest.approx(error_mm, abs=1e-3)
    assert summary("again")["jacobian"] == pytest.approx(result["jacobian"], abs=1e-3)


def test_2d_files_give_2d_outputs(shell):
    axial = (read_voxels("fixed.nii.gz")[22].clip(-1000, 1000) / 8 + 125).astype(np.uint8)
    picture = sitk.Expand(sitk.GetImageFromArray(axial), (2, 2))
    picture = sitk.GetImageFromArray(sitk.GetArrayFromImage(picture))
    sitk.WriteImage(picture, "a.png")
    sitk.WriteImage(sitk.Resample(picture, sitk.TranslationTransform(2, (-4, 3))), "b.png")
    assert shell("register a.png b.png -o out")[0] == 0
    assert_simpleitk_reproduces_warped("a.png", "b.png")
    assert sitk.ReadTransform("out/transform.h5").TransformPoint((50, 50)) == pytest.approx(
        (54, 47), abs=0.3
    )
    assert shell("apply out/transform.h5 b.png --reference a.png -o c.png")[0] == 0
    assert np.array_equal(read_voxels("c.png"), read_voxels("out/warped.nii.gz"))


def test_a_sheared_fixed_scan_gets_a_rectangular_warped_image(shell):
    chest = breathing_chest(8)
    tilted = affine_matrix([[1, 0, 0], [0, 1, 0], [0, 0.3, 1]], 0) @ chest.fixed.grid.voxel_to_world
    write_image(
        warp_image(chest.fixed, Transform(), Grid(chest.fixed.grid.shape, tilted)), "tilted.nrrd"
    )
    assert shell(f"register tilted.nrrd moving.nii.gz -o out --until affine {LANDMARKS}")[0] == 0
    assert_simpleitk_reproduces_warped("out/warped.nii.gz", "moving.nii.gz")
    assert summary()["landmarks"]["after"]["mean_mm"] < 7


def test_options_override_a_preset_and_an_initial_transform_is_used(shell):
    Path("p.json").write_text('{"settings": {"until": "rigid", "rigid_method": "icp"}}')
    sitk.WriteTransform(sitk.TranslationTransform(3, (5, -4, 15)), "start.tfm")
    shell(
        "register fixed.nii.gz moving.nii.gz -o out --preset p.json --until fcm --initial start.tfm"
    )
    result = summary()
    assert (result["settings"]["until"], result["settings"]["rigid_method"]) == ("fcm", "icp")
    assert np.array(result["affine_lps"])[:3, 3] == pytest.approx([5, -4, 15])


def test_a_mismatch_writes_its_outputs_and_exits_with_3(shell):
    grid = oblique_grid((40, 40, 40), (6, 6, 6))
    write_image(Image(np.random.default_rng(0).random(grid.shape), grid), "noise.nrrd")
    status, output, _ = shell("register fixed.nii.gz noise.nrrd -o out --until rigid")
    assert (status, summary()["succeeded"]) == (3, False)
    assert output.startswith("FAILED") and summary()["message"] in output
    assert "Registration failed" in Path("out/report.html").read_text(encoding="utf-8")


def test_the_real_lung_pair_with_no_option_set(shell, real_data):
    for path in (real_data / "lung-followup").iterdir():
        shutil.copyfile(path, path.name)
    landmarks = LANDMARKS.replace(".csv", "_landmarks_lps.csv")
    assert shell(f"register fixed.mha moving.mha {landmarks} -o out")[0] == 0
    assert summary()["landmarks"]["before"]["mean_mm"] == pytest.approx(35.27, abs=0.01)
    assert summary()["landmarks"]["after"]["mean_mm"] <= 1.5
    assert summary()["jacobian"]["folded_voxels"] == 0


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("gone.nii fixed.nii.gz", "gone.nii does not exist"),
        ("fixed.nii.gz text.nii.gz", "text.nii.gz cannot be read"),
        ("fixed.nii.gz text.mha", "text.mha cannot be read"),
        ("fixed.nii.gz .", "folder without a DICOM image"),
        ("fixed.nii.gz constant.nrrd", "moving image is constant"),
        ("fixed.nii.gz flat.png", "2D file"),
        (
            "{} --fixed-landmarks fixed.csv --moving-landmarks one.csv",
            "unequal landmark counts: 30 in fixed.csv, but 1",
        ),
        ("{} --fixed-landmarks fixed.csv", "no moving landmarks"),
        ("{} --fixed-landmarks one.csv --moving-landmarks one.csv", "outside the fixed image"),
        ("{} --fixed-mask constant.nrrd", "mask is empty"),
        ("{} --initial text.h5", "text.h5 cannot be read"),
        ("{} --model gone.safetensors", "gone.safetensors"),
        ("{} --preset one.csv", "not valid JSON"),
        ("{} --no-refine", "needs a model"),
        ("{} --until elastic", "invalid choice"),
        ("{} --fixed-frame 1", "no frame 1"),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_written(shell, arguments, cause):
    for name in ("text.nii.gz", "text.mha", "text.h5"):
        Path(name).write_text("not an image")
    Path("one.csv").write_text("x,y,z\n900,0,0\n")
    write_image(Image(np.zeros((9, 10, 11), np.int16), oblique_grid()), "constant.nrrd")
    sitk.WriteImage(sitk.Image(8, 8, sitk.sitkUInt8), "flat.png")
    status, output, errors = shell(
        f"register {arguments.format('fixed.nii.gz moving.nii.gz')} -o out"
    )
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert not Path("out").exists()


def test_earlier_results_and_inputs_are_safe(shell):
    command = "register fixed.nii.gz {} -o out --until fcm"
    shell(command.format("moving.nii.gz"))
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert "--overwrite" in shell(command.format("fixed.nii.gz"))[2]
    assert "is an input" in shell(command.format("out/warped.nii.gz --overwrite"))[2]
    assert (
        "is an input"
        in shell(command.format("fixed.nii.gz --initial out/transform.h5 --overwrite"))[2]
    )
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    assert shell(command.format("fixed.nii.gz --overwrite"))[0] == 0
    assert summary()["moving"]["name"] == "fixed.nii.gz"


def test_a_full_disk_leaves_the_earlier_result_whole(shell, monkeypatch):
    shell("register fixed.nii.gz moving.nii.gz -o out --until fcm")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}

    def no_space(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", no_space)
    status, _, errors = shell("register fixed.nii.gz fixed.nii.gz -o out --until fcm --overwrite")
    assert (status, errors) == (1, "deepregister: No space left on device\n")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_help_loads_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", "deepregister", "register", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--no-refine" in done.stdout
    assert not any(package in done.stderr for package in ("numpy", "torch", "SimpleITK"))
