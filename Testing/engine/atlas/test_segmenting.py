import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy.spatial.transform import Rotation

import deepregister
from deepregister.atlas import matching, segmenter
from deepregister.atlas.api import fuse_labels, segment, segment_folder
from deepregister.atlas.example import SEGMENTS, example_case
from deepregister.atlas.layout import Layout
from deepregister.atlas.placement import MIRROR, Template
from deepregister.cli import main
from deepregister.errors import InputError
from deepregister.files.images import image_to_sitk, write_image
from deepregister.files.labels import read_labels, write_labels
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.volume import Volume
from deepregister.networks.archive import Archive, model_file
from deepregister.networks.card import read_card
from deepregister.preparation import normalized
from deepregister.warping import warp_labels
from engine import textures
from engine.atlas.scans import dice, examples, moved

TURNED = affine_matrix(Rotation.from_rotvec([20, -35, 110], degrees=True).as_matrix(), [90, 0, -40])


def test_an_unseen_scan_gets_the_users_names_colours_and_values(model):
    scan, truth = example_case(20)
    result = segment(scan, model)
    assert result.labels.segments == SEGMENTS
    assert dice(result.labels, truth) > 0.8
    voxels = sitk.GetArrayFromImage(result.to_sitk())
    assert result.volumes_ml["Lobe"] == pytest.approx(np.sum(voxels == 7) * 0.064)


def test_any_pose_grid_and_intensity_range(model):
    grid = Grid.axis_aligned((14, 26, 30), (5.0, 2.5, 2.2), -32.0)
    scan, truth = moved(example_case(21, grid), TURNED)
    result = segment(replace(scan, voxels=scan.voxels * 900 - 3000), model)
    assert result.labels.grid.matches(scan.grid)
    assert dice(result.labels, truth) > 0.7  # the model's voxels are 4 mm wide


def test_a_wider_view_is_segmented_where_the_model_has_looked(model):
    scan, truth = example_case(20, Grid.axis_aligned((36, 36, 36), 4.0, -70.0))
    result = segment(scan, model)
    assert result.labels.grid.matches(scan.grid)
    narrow, its_truth = example_case(20)
    assert dice(result.labels, truth) > dice(segment(narrow, model).labels, its_truth) - 0.1


def test_scans_of_mixed_sizes_are_not_cropped_to_the_first():
    wide = Grid.axis_aligned((16, 16, 40), 4.0, -30.0)
    scans = [normalized(example_case(0)[0]), normalized(example_case(1, wide)[0])]
    assert Template.averaged(scans, [np.eye(4)] * 2, False).reach.matches(scans[1].grid)


@pytest.mark.parametrize(("scale", "size"), [(4, "256 x 256 x 256"), (0.1, "6.4 x 6.4 x 6.4")])
def test_a_scan_of_another_scale_is_refused(model, scale, size):
    scan, _ = moved(example_case(20), affine_matrix(scale * np.eye(3), 0))
    with pytest.raises(InputError, match=f"spans {size} mm, but the model's scans fit into"):
        segment(scan, model)


def test_other_anatomy_is_no_match(model, tmp_path, capsys):
    scan = example_case(20)[0]
    noise = np.random.default_rng(0).normal(size=scan.grid.shape).astype(np.float32)
    write_image(scan, tmp_path / "scans/a.nrrd")
    write_image(replace(scan, voxels=noise), other := tmp_path / "scans/b.nrrd")
    assert not fuse_labels(other, examples(1, 1)).succeeded
    for source, output in ((other, "b.seg.nrrd"), (other.parent, "all")):
        assert main(["segment", str(source), f"--model={model}", f"-o{tmp_path / output}"]) == 3
        assert "NO MATCH" in capsys.readouterr().out
    first, second = (tmp_path / "all/volumes.csv").read_text().splitlines()[1:]
    assert first.startswith("b,0") and "does not resemble" in first and second.endswith(",")


def test_a_frame_is_picked_from_a_4d_scan(model, tmp_path):
    cases = [example_case(number) for number in (20, 21)]
    (folder := tmp_path / "Jane Doe").mkdir()
    frames = sitk.JoinSeries([image_to_sitk(scan) for scan, _ in cases])
    sitk.WriteImage(frames, folder / "cine.nii")
    (row,) = segment_folder(folder, tmp_path / "out", model)
    assert row["error"].startswith("cine.nii is 4D") and "--frame" in row["error"]
    assert main(["segment", str(folder), f"--model={model}", "--frame=1", f"-o{tmp_path}/out"]) == 0
    found = read_labels(tmp_path / "out/cine.seg.nrrd")
    assert dice(found, segment(cases[1][0], model).labels) == 1


def test_tiles_give_what_one_piece_gives(model, monkeypatch):
    monkeypatch.setattr(Template, "known_part", lambda self, scan, pose: scan)
    scan, _ = example_case(20, Grid.axis_aligned((16, 16, 64), 4.0, (-126, -30, -30)))
    whole = segment(scan, model)
    monkeypatch.setattr(segmenter, "TILE_VALUES", 1)
    tiles = segmenter.load_segmenter(model, torch.device("cpu"))._tiles(np.array(scan.grid.shape))
    assert len(list(tiles)) > 1
    assert dice(segment(scan, model).labels, whole.labels) > 0.97


@pytest.mark.parametrize("least_certainty", [0.0, 1.0])
def test_the_same_model_registers_by_its_labels_if_it_is_sure(model, monkeypatch, least_certainty):
    monkeypatch.setattr(matching, "MIN_CERTAINTY", least_certainty)
    (fixed, truth), (moving, labels) = example_case(20), example_case(21)
    result = deepregister.register(fixed, moving, model=model)
    assert dice(warp_labels(labels, result.transform, fixed.grid), truth) > dice(labels, truth)
    assert len(result.outcome.notes) == least_certainty


def test_thick_slices_are_turned_in_their_plane_but_never_tilted():
    grid = Grid.axis_aligned((8, 30, 30), (10.0, 1.5, 1.5))
    scan = Volume(torch.rand(1, *grid.shape), grid)
    layout = Layout(Template(scan, False), (10.0, 1.5, 1.5), ((1, 2, 2),), grid.shape)
    pose = affine_matrix(Rotation.from_euler("zx", [50, 35], degrees=True).as_matrix(), [0, 0, 0])
    cosines = np.sum(layout.upright(scan, pose).grid.axes * grid.axes, axis=0)
    assert np.degrees(np.arccos(cosines.clip(max=1))) == pytest.approx([0, 50, 50], abs=0.01)


def test_scans_unlike_the_models_are_refined_on_their_intensities(model):
    grid = Grid.axis_aligned((40, 48, 56), 8.0, (-220, -188, -156))
    fixed, moving = textures.scans(grid, grid, radii_mm=(200, 168, 136), grain_mm=12.0)
    result = deepregister.register(fixed, moving, model=model)
    assert "unlike" in result.outcome.notes[0]
    assert textures.mean_error_mm(result.transform, textures.inner_points(fixed)) < 3


def test_fusion_needs_no_training():
    scan, truth = moved(example_case(20), TURNED)
    result = fuse_labels(scan, examples(3, 3))
    assert result.labels.segments == SEGMENTS
    assert dice(result.labels, truth) > 0.85


def test_fusion_mirrors_and_passes_over_what_was_not_outlined():
    atlases = examples(3, 3)
    for index in (1, 2):
        atlases[index] = atlases[index][0], replace(atlases[index][1], segments=SEGMENTS[:1])
    scan, truth = moved(example_case(20), MIRROR)
    assert dice(fuse_labels(scan, atlases, mirror=True).labels, truth) > 0.8


def test_a_folder_lists_failures_and_doubts_first(cohort, model, tmp_path):
    scans = shutil.copytree(cohort / "images", tmp_path / "scans")
    scan = example_case(20)[0]
    noise = np.random.default_rng(0).normal(0, 25, scan.grid.shape).astype(np.float32)
    write_image(replace(scan, voxels=scan.voxels + noise), scans / "z noisy.nrrd")
    (scans / "x.nrrd").write_text("not a scan")
    rows = segment_folder(scans, tmp_path / "out", model)
    assert [row["name"] for row in rows[:2]] == ["x", "z noisy"]
    assert "x.nrrd" in rows[0]["error"]
    assert read_labels(rows[1]["labels"]).segments == SEGMENTS
    with (tmp_path / "out/volumes.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [line["scan"] for line in lines] == [row["name"] for row in rows]
    assert float(lines[1]["Core (ml)"]) == pytest.approx(rows[1]["volumes_ml"]["Core"])


def test_corrections_survive_another_run(cohort, model, tmp_path):
    first = {row["name"]: row for row in segment_folder(cohort, tmp_path, model)}
    corrected = example_case(30)[1]
    write_labels(corrected, first["scan3"]["labels"])
    (tmp_path / "volumes.csv").write_text("my notes")
    again = segment_folder(cohort, tmp_path, model)
    assert dice(read_labels(first["scan3"]["labels"]), corrected) == 1
    assert (again[-1]["name"], again[-1]["certainty"]) == ("scan3", None)
    assert next(tmp_path.glob("earlier/*/volumes.csv")).read_text() == "my notes"
    assert again[0]["certainty"] == first[again[0]["name"]]["certainty"]
    assert again[-1]["volumes_ml"] != first["scan3"]["volumes_ml"]


@pytest.mark.parametrize("inner", ["images", "labels"])
def test_results_never_land_among_the_training_labels(cohort, model, inner):
    with pytest.raises(InputError, match="true labels"):
        segment_folder(cohort, cohort / inner, model)


def test_the_shell(cohort, model, tmp_path, capsys):
    def shell(*words):
        return main(["segment", *map(str, words)])

    scan, output = cohort / "images/scan5.nrrd", tmp_path / "one.seg.nrrd"
    assert shell(scan, "--model", model, "-o", output) == 0
    assert "ml  Core" in capsys.readouterr().out
    assert shell(scan, "--atlases", cohort, "-o", output) == 2
    assert shell(scan, "--atlases", cohort, "-o", output, "--overwrite") == 0
    assert dice(read_labels(output), example_case(5)[1]) > 0.85
    assert shell(cohort, "--model", model, "-o", tmp_path / "all") == 0
    assert len(list((tmp_path / "all").glob("*.seg.nrrd"))) == 8
    other = tmp_path / "other.safetensors"
    Archive("model", {"networks": {}, "card": {"task": "registration"}}, {"x": np.ones(1)}).write(
        other
    )
    assert shell(scan, "--model", other, "-o", tmp_path / "no.nrrd") == 2
    assert "not for segmentation" in capsys.readouterr().err


def test_the_bundled_model(real_data):
    assert model_file("hippocampus").stat().st_size < 10e6
    assert "CC BY-SA 4.0" in read_card("hippocampus").notes
    scans = sorted((real_data / "hippocampus/images").iterdir())[-4:]
    scores = []
    for scan in scans:
        found = deepregister.segment(scan).labels
        truth = read_labels(scan.parents[1] / "labels" / scan.name)
        scores.append(dice(found, replace(truth, segments=found.segments)))
    assert np.mean(scores) > 0.83
