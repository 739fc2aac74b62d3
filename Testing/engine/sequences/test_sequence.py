import base64
import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from scipy import ndimage

from deepregister import InputError, register, register_sequence
from deepregister.cli import main
from deepregister.files.images import image_to_sitk
from deepregister.files.labels import LabelMap, Segment, read_labels, write_labels
from deepregister.files.landmarks import Landmarks, write_landmarks
from deepregister.geometry.image import Image
from deepregister.sequences import contours
from deepregister.sequences.result import pair_frame_landmarks
from engine.helpers import bent_transform, oblique_grid, sitk_points
from engine.textures import anatomy

GRID = oblique_grid((32, 38, 44), (2.8, 2.5, 2.5))
DEPTHS = (0.5, 0.0, 1.0)  # of the breath; the reference is frame 1
CENTERS_MM = {"GTV": np.array([15.0, 0, 0]), "=$^$ <b>node": np.array([15.0, 0, -20])}
RADIUS_MM = 9


def breath(points_mm, depth):
    """From the reference to a frame: 8 mm down, and 10 % wider."""
    return points_mm * [1 + 0.1 * depth, 1, 1] + [0, 0, -8 * depth]


def at_rest(depth):
    return (GRID.points_mm() - [0, 0, -8 * depth]) / [1 + 0.1 * depth, 1, 1]


def ball(name):
    return np.linalg.norm(at_rest(0) - CENTERS_MM[name], axis=-1) < RADIUS_MM


def carried_ball(name, depth):
    """The reference's voxels, where the true motion takes them."""
    indices = np.moveaxis(GRID.to_voxel(at_rest(depth)), -1, 0)
    return ndimage.map_coordinates(ball(name), indices, order=0)


def voxels_of(labels, name):
    (segment,) = (item for item in labels.segments if item.name == name)
    return labels.layers[segment.layer].voxels == segment.value


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.fixture(scope="module")
def frames():
    return [Image(anatomy(at_rest(depth)).astype(np.float32), GRID) for depth in DEPTHS]


@pytest.fixture(scope="module")
def labels():
    voxels = sum(value * ball(name) for value, name in enumerate(CENTERS_MM, 1))
    segments = (Segment(value, 0, name, (1, 0, 0)) for value, name in enumerate(CENTERS_MM, 1))
    return LabelMap((Image(voxels.astype(np.uint8), GRID),), tuple(segments))


@pytest.fixture(scope="module")
def result(frames, labels):
    return register_sequence(frames, 1, labels=labels)


def test_each_frame_gets_the_transform_of_its_pair(frames, result):
    assert result.succeeded
    np.testing.assert_array_equal(result.transforms[1].matrix, np.eye(4))
    alone = register(frames[1], frames[2]).transform
    np.testing.assert_array_equal(result.transforms[2].field.vectors_mm, alone.field.vectors_mm)


def test_contours_follow_and_their_unions_may_overlap(result):
    for name in CENTERS_MM:
        for index, depth in enumerate(DEPTHS):
            assert dice(voxels_of(result.labels_on(index), name), carried_ball(name, depth)) > 0.95
        carried = [voxels_of(result.labels_on(index), name) for index in range(3)]
        np.testing.assert_array_equal(voxels_of(result.union, name), np.any(carried, axis=0))
    assert np.all([voxels_of(result.union, name) for name in CENTERS_MM], axis=0).any()


def test_centroids_and_volumes_are_finer_than_a_voxel(result):
    motion, center_mm = result.motion[0], CENTERS_MM["GTV"]
    expected_mm = np.array([breath(center_mm, depth) - center_mm for depth in DEPTHS])
    assert motion.shifts_mm == pytest.approx(expected_mm, abs=0.2)
    assert motion.centroids_mm[1] == pytest.approx(center_mm, abs=0.3)
    assert motion.volumes_ml[1] == pytest.approx(ball("GTV").sum() * 2.8 * 2.5 * 2.5 / 1000)
    assert motion.volumes_ml / motion.volumes_ml[1] == pytest.approx([1.05, 1, 1.1], abs=0.03)
    assert motion.peak_to_peak_mm == pytest.approx(np.hypot(8, 1.5), abs=0.2)


def test_the_report_draws_contours_in_their_own_colour(result, tmp_path):
    result.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    encoded = re.search('base64,([^"]+)" alt="Frame 2', page)[1]
    pixels = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(encoded))), int)
    assert pixels[np.ptp(pixels, axis=-1) > 100].mean(axis=0) == pytest.approx([255, 0, 0], abs=25)


def test_landmark_files_in_the_wrong_order_are_noted(frames, result):
    points_mm = np.random.default_rng(0).uniform(-15, 15, (6, 3))
    points = [breath(points_mm, depth) for depth in DEPTHS]
    assert not result.to_dict(pair_frame_landmarks(points, frames, 1))["notes"]
    swapped = pair_frame_landmarks([points[0], points[2], points[1]], frames, 1)
    assert (
        "Frame 2: Are the fixed and moving landmarks swapped"
        in result.to_dict(swapped)["notes"][-1]
    )


def test_a_large_structure_is_carried_like_a_small_one(labels, monkeypatch):
    transform = bent_transform(GRID, peak_mm=5)
    exact = contours.carried(labels, transform, GRID).layers[0].voxels
    monkeypatch.setattr(contours, "MAX_SOLVED_VOXELS", 0)
    assert dice(contours.carried(labels, transform, GRID).layers[0].voxels > 0, exact > 0) > 0.97


def test_a_frame_that_does_not_match_is_named(frames):
    noise = replace(frames[0], voxels=np.random.default_rng(0).random(GRID.shape))
    result = register_sequence([frames[0], frames[1], noise], until="rigid")
    assert not result.succeeded
    assert result.message.startswith("Frame 2: ")


def test_the_shell_follows_a_4d_file_and_replaces_all_earlier_output(
    frames, labels, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(sitk.JoinSeries(list(map(image_to_sitk, frames))), "4d.nii.gz")
    write_labels(labels, "rest.seg.nrrd")
    points_mm = np.array(list(CENTERS_MM.values()))
    for index, depth in enumerate(DEPTHS):
        write_landmarks(Landmarks(breath(points_mm, depth)), f"{index}.csv")
    line = "sequence 4d.nii.gz --reference 1 -o out"
    more = "--labels rest.seg.nrrd --landmarks 0.csv 1.csv 2.csv --reviewer <i>Ann"
    assert main(f"{line} {more}".split()) == 0
    assert "pass  Mean landmark error" in capsys.readouterr().out

    out = tmp_path / "out"
    reached_mm = sitk_points(sitk.ReadTransform("out/transform_002.h5"), points_mm)
    assert reached_mm == pytest.approx(breath(points_mm, 1), abs=0.4)
    assert (
        dice(voxels_of(read_labels("out/labels_002.seg.nrrd"), "GTV"), carried_ball("GTV", 1))
        > 0.95
    )
    assert voxels_of(read_labels("out/union.seg.nrrd"), "GTV").sum() > 1.5 * ball("GTV").sum()
    rows = list(csv.DictReader((out / "motion.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["dz_mm"]) for row in rows[:3]] == pytest.approx([-4, 0, -8], abs=0.2)
    assert rows[3]["structure"] == "'=$^$ <b>node"
    assert json.loads((out / "result.json").read_text())["landmarks"]["after"]["max_mm"] < 0.5
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;i&gt;Ann" in page
    assert "&lt;b&gt;node" in page

    assert main(line.split()) == 2
    (out / "mine.txt").touch()
    assert main(f"{line} --until rigid --overwrite".split()) == 0
    left = {path.name for path in out.iterdir() if path.suffix != ".h5"}
    assert left == {"mine.txt", "report.html", "result.json"}


def test_structures_are_chosen_by_name(frames, labels):
    result = register_sequence(frames[:2], 1, labels=labels, structures=["gtv"], until="rigid")
    assert [item.name for item in result.motion] == ["GTV"]
    assert result.labels_on(0).layers[0].voxels.max() == 1
    with pytest.raises(InputError, match="no structure 'PTV'; it has GTV"):
        register_sequence(frames, labels=labels, structures=["PTV"])


def test_bad_sequences_are_named(frames):
    with pytest.raises(InputError, match="no second frame"):
        register_sequence(frames[:1])
    with pytest.raises(InputError, match="no frame -1: its frames are 0 to 2"):
        register_sequence(frames, -1)
    with pytest.raises(InputError, match="frame 1 against frame 0: the moving image is constant"):
        register_sequence([frames[0], replace(frames[1], voxels=np.zeros(GRID.shape))])
