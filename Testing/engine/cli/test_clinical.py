"""Checks, corrections and the files that follow, from the shell."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from deepregister.cli import main
from deepregister.cli.demo import write_chest
from deepregister.errors import InputError
from deepregister.files.boxes import as_box
from deepregister.files.images import read_image, write_image
from deepregister.files.labels import LabelMap, Segment, read_labels, write_labels
from deepregister.files.landmarks import Landmarks, read_landmarks, write_landmarks
from deepregister.files.surfaces import read_surface
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from engine.helpers import oblique_grid, rotation, sitk_points
from engine.textures import scans

GRID = oblique_grid((24, 28, 32), (3.5, 3.4, 3.4))
SHIFT_MM = np.array([4.0, -3, 2])
POINTS_MM = np.array([[20.0, 0, 0], [-20, 10, 0], [0, -20, 5]])
REGISTER = "register fixed.nrrd moving.nrrd"
LANDMARKS = "--fixed-landmarks fixed.csv --moving-landmarks moving.csv"


@pytest.fixture(scope="module")
def images():
    return scans(GRID, GRID, lambda points_mm: points_mm + SHIFT_MM)


@pytest.fixture(autouse=True)
def files(images, tmp_path):
    for side, image, shift_mm in zip(("fixed", "moving"), images, (0, SHIFT_MM), strict=True):
        write_image(image, tmp_path / f"{side}.nrrd")
        write_landmarks(Landmarks(POINTS_MM + shift_mm), tmp_path / f"{side}.csv")
        near = np.linalg.norm(GRID.points_mm()[..., None, :] - shift_mm - POINTS_MM, axis=-1) < 9
        segments = Segment(1, 0, "Bone"), Segment(2, 0, "GTV")
        layer = Image((near @ [1, 2, 0]).astype(np.uint8), GRID)
        write_labels(LabelMap((layer,), segments), tmp_path / f"{side}.seg.nrrd")


def summary(folder="out"):
    return json.loads(Path(folder, "result.json").read_text())


def write_markups(path, **markup):
    Path(path).write_text(json.dumps({"markups": [markup]}))


def test_tolerances_structures_and_names_reach_the_shell_the_summary_and_the_report(shell):
    write_landmarks(Landmarks(POINTS_MM + SHIFT_MM + [[3, 0, 0], [0] * 3, [0] * 3]), "moving.csv")
    review = "--max-tolerance-mm 2.5 --case-name <b>7 --reviewer Zoë"
    status, printed, _ = shell(
        f"{REGISTER} -o out {LANDMARKS} --fixed-labels fixed.seg.nrrd --consistency {review}"
    )
    assert status == 0
    checks = [(check["limit"], check["passed"]) for check in summary()["checks"]]
    assert checks == [(2, True), (2.5, False), (0, True)]
    assert [row["name"] for row in summary()["structures"]] == ["Bone", "GTV"]
    assert summary()["structures"][0]["jacobian_mean"] == pytest.approx(1, abs=0.05)
    assert all(text in printed for text in ("FAIL  Largest landmark", "GTV", "Round trip"))
    page = Path("out/report.html").read_text("utf-8")
    for text in ("&lt;b&gt;7", "Zoë", "Out of tolerance", "Jacobian of each", 'alt="Round trip'):
        assert text in page
    misses_mm = read_image("out/consistency.nrrd").voxels
    assert misses_mm.max() == pytest.approx(summary()["consistency"]["max_mm"])


def test_a_guide_stays_out_of_the_errors_of_every_later_command(shell):
    write_landmarks(Landmarks(POINTS_MM[:1]), "a.csv")
    write_landmarks(Landmarks(POINTS_MM[:1] + SHIFT_MM + 4), "b.csv")
    guides = "--fixed-guides a.csv --moving-guides b.csv"
    rigid = "--rigid-structures fixed.seg.nrrd --structure gtv"
    assert shell(f"{REGISTER} -o out {guides} {rigid} {LANDMARKS}")[0] == 0
    reached_mm = sitk_points(sitk.ReadTransform("out/transform.h5"), POINTS_MM[:1])
    assert reached_mm == pytest.approx(POINTS_MM[:1] + SHIFT_MM + 4, abs=0.2)
    assert summary()["corrections"]["rigid_pieces"] == 1

    write_markups("roi.mrk.json", type="ROI", center=[-20, 10, 0], size=[40, 40, 40])
    local = "--previous out --box roi.mrk.json --until rigid"
    assert shell(f"{REGISTER} -o local {local} {LANDMARKS}")[0] == 0
    assert shell(f"evaluate local/transform.h5 fixed.nrrd moving.nrrd -o seen {LANDMARKS}")[0] == 0
    for folder in ("out", "local", "seen"):
        assert [point["name"] for point in summary(folder)["landmarks"]["points"]] == ["2", "3"]
    assert "is an input" in shell(f"{REGISTER} -o out --previous out --overwrite")[2]


def test_a_dose_contours_and_a_curve_follow_and_go_with_their_transform(shell):
    grid = Grid.axis_aligned((12, 12, 12), 5, -27.5)
    write_image(Image((50 + grid.points_mm() @ [0.2, 0.1, 0.3]).astype("f4"), grid), "dose.nii.gz")
    controls = [{"label": "a", "position": (POINTS_MM[0] + SHIFT_MM) * [-1, -1, 1]}]
    controls = [point | {"position": point["position"].tolist()} for point in controls]
    write_markups("vessel.mrk.json", type="Curve", coordinateSystem="RAS", controlPoints=controls)
    names = "dose.nii.gz", "moving.seg.nrrd", "vessel.mrk.json", "moving.csv"
    line = f"{REGISTER} -o out --until rigid"
    assert shell(line + "".join(f" --also-move {name}" for name in names))[0] == 0

    dose = read_image("out/moved_dose.nii.gz").voxels
    inner = np.abs(GRID.points_mm()).max(axis=-1) < 20
    expected = 50 + (GRID.points_mm()[inner] + SHIFT_MM) @ [0.2, 0.1, 0.3]
    assert dose[inner] == pytest.approx(expected, abs=0.1)
    assert dose[0, 0, 0] == 0
    moved, drawn = read_labels("out/moved_moving.seg.nrrd"), read_labels("fixed.seg.nrrd")
    assert [segment.name for segment in moved.segments] == ["Bone", "GTV"]
    assert np.mean(moved.layers[0].voxels[drawn.layers[0].voxels == 2] == 2) > 0.8
    assert read_landmarks("out/moved_moving.csv").points_mm == pytest.approx(POINTS_MM, abs=0.3)
    curve = Path("out/moved_vessel.mrk.json")
    assert read_landmarks(curve).points_mm == pytest.approx(POINTS_MM[:1], abs=0.3)
    assert json.loads(curve.read_text())["markups"][0]["type"] == "Curve"

    assert shell(f"{line} --overwrite")[0] == 0
    assert not list(Path("out").glob("moved_*"))


def test_models_follow_in_every_format_whether_lps_or_ras(shell):
    pytest.importorskip("vtkmodules")
    from deepregister.files.surfaces import FORMATS, write_surface

    vertices = "".join(f"v {-x} {-y} {z}\n" for x, y, z in POINTS_MM + SHIFT_MM)
    Path("ras.obj").write_text(f"# 3D Slicer output. SPACE=RAS\n{vertices}f 1 2 3\n")
    names = ["ras.obj", *(f"lps{suffix}" for suffix in FORMATS)]
    for name in names[1:]:
        write_surface(read_surface(Path("ras.obj")), Path(name))
    also = "".join(f" --also-move {name}" for name in names)
    assert shell(f"{REGISTER} -o out --until rigid{also}")[0] == 0
    for name in names:
        moved = read_surface(Path("out", f"moved_{name}"))
        assert moved.points_mm == pytest.approx(POINTS_MM, abs=0.3), name


@pytest.mark.parametrize(
    "options, message",
    [
        ("--also-move far.nrrd", "far.nrrd lies outside the moving scan"),
        ("--also-move moving.csv --also-move moving.csv", "would share a name"),
        ("--also-move roi.mrk.json", "only points, lines and curves"),
        ("--also-move empty.stl", "empty.stl"),
        ("--structure GTV", "--rigid-structures, which is not given"),
        ("--mean-tolerance-mm nan", "must be a positive number"),
        ("--box roi.mrk.json", "not a valid Slicer ROI"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(shell, options, message):
    write_image(Image(np.ones((4, 4, 4)), Grid.axis_aligned((4, 4, 4), 1, 900)), "far.nrrd")
    write_markups("roi.mrk.json", type="ROI", controlPoints=[{"position": [0, 0, 0]}])
    Path("empty.stl").touch()
    status, _, error = shell(f"{REGISTER} -o out {options}")
    assert (status, error.count("\n"), Path("out").exists()) == (2, 1, False)
    assert message in error


@pytest.mark.parametrize("system, signs", [("LPS", [1, 1, 1]), ("RAS", [-1, -1, 1])])
def test_a_turned_roi_is_read_as_slicer_writes_it(tmp_path, system, signs):
    path, axes, center_mm = tmp_path / "roi.mrk.json", rotation(10, 20, 30), np.array([5, 8, -3])
    stored = {
        "center": (center_mm * signs).tolist(),
        "orientation": (np.diag(signs) @ axes).ravel().tolist(),
        "size": [60, 20, 30],
    }
    write_markups(path, type="ROI", coordinateSystem=system, **stored)
    inside = np.all(np.abs((GRID.points_mm() - center_mm) @ axes) < [30, 10, 15], axis=-1)
    np.testing.assert_array_equal(as_box(path, GRID).beyond_mm(GRID) == 0, inside)
    write_markups(path, type="ROI", insideOut=True, **stored)
    with pytest.raises(InputError, match="inside out"):
        as_box(path, GRID)


def test_two_corners_make_a_box_along_the_scans_axes(tmp_path):
    (tmp_path / "box.csv").write_text("i,j,k\n2.5,3.5,4.5\n10.5,8.5,6.5\n")
    inside = as_box(tmp_path / "box.csv", GRID, "voxel0").beyond_mm(GRID) == 0
    assert inside[5:7, 4:9, 3:11].all()
    assert inside.sum() == 2 * 5 * 8


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chest").mkdir()
    write_chest(Path("chest"), spacing_mm=6)
    page = (Path(__file__).parents[3] / "docs" / "clinical.md").read_text("utf-8")
    for language, text in re.findall("```(sh|python)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            assert main(shlex.split(text.replace("\\\n", ""))[1:]) == 0, text
        else:
            exec(text, {})
    assert all(check["passed"] for check in summary("checked")["checks"])
    assert summary("corrected")["corrections"]["rigid_pieces"] == 1
