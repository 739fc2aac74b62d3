import json
import os
import re
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from deepregister import InputError
from deepregister.files.images import read_image, write_image
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.resampling import resample
from deepregister.geometry.transform import Transform
from deepregister.networks.archive import read_archive
from deepregister.networks.model import load_model
from deepregister.preparation import prepare
from deepregister.training import loop, planning, precision, scans
from deepregister.training.api import train_registration
from deepregister.training.example import (
    EXAMPLE_GRID,
    EXAMPLE_SETTINGS,
    example_scan,
    write_example_cohort,
)
from deepregister.training.registration import RegistrationTask

BRIEF = replace(EXAMPLE_SETTINGS, steps=12)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_example_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def short_epochs(monkeypatch):
    for name, recipe in planning.RECIPES.items():
        monkeypatch.setitem(planning.RECIPES, name, replace(recipe, epoch_steps=5))


@pytest.fixture(params=["pyramid", "published"])
def brief(request):
    return replace(BRIEF, architecture=request.param, width=0.125, label_weight=5.0)


def assert_same_run(first, second):
    for suffix, kind in (("", "model"), (".checkpoint", "checkpoint")):
        np.testing.assert_equal(
            *(read_archive(f"{path}{suffix}", kind).arrays for path in (first, second))
        )


def validations(updates):
    return [(u["step"], u["validation_loss"]) for u in updates if u["validation_loss"] is not None]


def test_a_stopped_run_resumes_bit_for_bit_even_if_the_data_has_moved(
    data, output, tmp_path, short_epochs, brief
):
    settings, whole, first, second = replace(brief, steps=42), [], [], []
    train_registration(data, tmp_path / "whole", settings, on_update=whole.append)
    asked = count()
    stopped = train_registration(
        data,
        output,
        settings,
        on_update=first.append,
        should_stop=lambda: bool(validations(first)) and next(asked) == 7,
    )
    assert (stopped["ending"], stopped["steps"]) == ("stopped", 7)
    moved = shutil.copytree(data, tmp_path / "moved")
    resumed = train_registration(moved, output, settings, resume=True, on_update=second.append)
    assert (resumed["ending"], resumed["steps"]) == ("steps", 42)
    assert resumed["best_loss"] < resumed["initial_loss"]
    assert_same_run(output, tmp_path / "whole")
    assert validations(second) == validations(whole)
    assert [step for step, _ in validations(whole)] == [*range(0, 41, 5), 42]
    assert json.loads(json.dumps([second, resumed], allow_nan=False)) == [second, resumed]
    assert second[-1]["fraction"] == 1


def test_a_run_that_dies_resumes_from_its_last_checkpoint(
    data, output, tmp_path, monkeypatch, short_epochs
):
    def die(update):
        if update["step"] == 10:
            raise KeyboardInterrupt

    train_registration(data, tmp_path / "whole", BRIEF)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        train_registration(data, output, BRIEF, on_update=die)
    assert "9 steps" in load_model(output).card.training
    train_registration(data, output, BRIEF, resume=True)
    assert_same_run(output, tmp_path / "whole")


def test_a_run_ends_within_its_time_and_tells_early_how_much_is_left(data, output, monkeypatch):
    clock = SimpleNamespace(seconds=0.0, monotonic=lambda: clock.seconds)
    training_loss = RegistrationTask.training_loss

    def takes_seven_seconds(*arguments):
        clock.seconds += 7
        return training_loss(*arguments)

    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(RegistrationTask, "training_loss", takes_seven_seconds)
    summary = train_registration(data, output, replace(BRIEF, minutes=1))
    assert (summary["ending"], summary["steps"], summary["seconds"]) == ("time", 8, 56)
    for minutes, remaining_seconds in ((60, 70), (1, 46)):
        updates, settings = [], replace(BRIEF, minutes=minutes)
        train_registration(data, output, settings, overwrite=True, on_update=updates.append)
        first = next(update for update in updates if update["remaining_seconds"])
        assert (first["step"], first["remaining_seconds"]) == (2, remaining_seconds)
    assert "1 min left" in first["message"]


def test_the_report_plots_every_validation_and_keeps_notes_as_text(data, output, short_epochs):
    summary = train_registration(data, output, replace(BRIEF, notes="<b>knees</b>"))
    page = loop.report_path(output).read_text("utf-8")
    assert summary["message"] in page and "&lt;b&gt;knees" in page and "<b>" not in page
    points = re.search(r'id="validation" points="(.*?)"', page)[1].split()
    assert [float(point.split(",")[0]) for point in points] == [0, 375, 750, 900]  # of 12 steps


def test_the_cache_spares_reading_and_notices_a_changed_or_damaged_file(
    data, output, tmp_path, monkeypatch
):
    own, cache, read = shutil.copytree(data, tmp_path / "own"), tmp_path / "kept scans", []
    train_registration(own, tmp_path / "whole", BRIEF)
    train_registration(own, output, replace(BRIEF, steps=3, cache=str(cache)))
    monkeypatch.setattr(scans, "read_image", lambda path: read.append(path) or read_image(path))
    next(cache.iterdir()).write_bytes(b"damaged")
    train_registration(own, output, replace(BRIEF, cache=str(cache)), resume=True)
    assert len(read) == 1
    assert_same_run(output, tmp_path / "whole")
    assert not any(b"kept scans" in file.read_bytes() for file in tmp_path.glob("model.*"))
    shutil.copy(own / "images" / "scan00.nrrd", own / "images" / "scan01.nrrd")
    with pytest.raises(InputError, match="is not the data"):
        train_registration(own, output, replace(BRIEF, cache=str(cache)), resume=True)


def test_two_processes_under_torchrun_learn_what_one_does(data, output, tmp_path, monkeypatch):
    """In float32 on both sides, since bfloat16 rounds a batch's gradient and its halves apart."""
    script = tmp_path / "train.py"
    script.write_text(
        "import sys\nfrom deepregister.cli import main\n"
        "from deepregister.training import precision\n"
        "precision._has_bfloat16 = lambda device: False\nsys.exit(main())"
    )
    monkeypatch.setattr(precision, "_has_bfloat16", lambda device: False)
    settings = replace(BRIEF, batch_size=2, learning_rate=1e-3)
    alone = train_registration(data, tmp_path / "alone", settings)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port={port}"
    )
    options = "--steps 12 --width 0.25 --spacing-mm 8 --similarity ncc --learning-rate 1e-3"
    command = [sys.executable, *launch.split(), script, "train", "registration", data, "-o", output]
    run = subprocess.run(
        [*command, *options.split(), "--device", "cpu"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},  # the loopback
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("after 12 steps") == 1
    assert "in 2 processes" in load_model(output).card.training
    one, two = (
        read_archive(f"{path}.checkpoint", "checkpoint") for path in (alone["model"], output)
    )
    assert two.description["recipe"] == one.description["recipe"]
    assert np.abs(one.arrays["network.matchers.0.head.weight"]).max() > 1e-3
    for name, array in one.arrays.items():
        np.testing.assert_allclose(two.arrays[name], array, atol=2e-4, err_msg=name)
    assert f"{alone['best_loss']:.4g}" in run.stdout


def test_earlier_work_is_neither_overwritten_nor_resumed_in_another_way(data, output, tmp_path):
    one_step = replace(BRIEF, steps=1)
    with pytest.raises(InputError, match="nothing to resume"):
        train_registration(data, output, one_step, resume=True)
    train_registration(data, output, one_step)
    before = output.read_bytes()
    with pytest.raises(InputError, match="--resume or --overwrite"):
        train_registration(data, output, one_step)
    with pytest.raises(InputError, match="similarity was ncc"):
        train_registration(data, output, replace(BRIEF, similarity="mse"), resume=True)
    other = shutil.copytree(data, tmp_path / "other")
    shutil.copy(other / "images" / "scan00.nrrd", other / "images" / "scan01.nrrd")
    with pytest.raises(InputError, match="is not the data"):
        train_registration(other, output, BRIEF, resume=True)
    with pytest.raises(InputError, match="inputs are never overwritten"):
        train_registration(other, other / "images" / "scan00.nrrd", BRIEF, overwrite=True)
    loop.checkpoint_path(output).unlink()
    with pytest.raises(InputError, match="exists already"):
        train_registration(data, output, one_step)
    assert output.read_bytes() == before
    assert train_registration(data, output, replace(BRIEF, steps=2), overwrite=True)["steps"] == 2


def test_a_stop_while_reading_writes_nothing(data, output):
    assert train_registration(data, output, BRIEF, should_stop=lambda: True)["model"] is None
    assert not list(output.parent.iterdir())


def test_diverged_weights_are_never_written(data, output, monkeypatch):
    def not_a_number(task, network, random):
        return next(network.parameters()).sum() * torch.nan

    monkeypatch.setattr(RegistrationTask, "training_loss", not_a_number)
    with pytest.raises(InputError, match="diverged"):
        train_registration(data, output, BRIEF)
    assert not list(output.parent.iterdir())


@pytest.mark.parametrize(
    "similarity", ["mse", "local_ncc", "combined", "mutual_information", "mind"]
)
def test_every_similarity_teaches_the_network(data, output, similarity, brief):
    settings = replace(brief, similarity=similarity, steps=60, learning_rate=1e-3)
    summary = train_registration(data, output, settings)
    assert summary["best_loss"] < summary["initial_loss"]


def test_far_apart_scans_are_warped_in_use_as_in_training(tmp_path, output, monkeypatch):
    random, images, tasks = np.random.default_rng(0), [], []
    for index in range(5):
        voxels = example_scan(random.uniform(-4, 4, 3)).voxels
        away = affine_matrix(np.eye(3), random.uniform(-300, 300, 3))
        images.append(Image(voxels, Grid(voxels.shape, away @ EXAMPLE_GRID.voxel_to_world)))
        write_image(images[-1], tmp_path / f"{index}.nrrd")
    monkeypatch.setattr(
        RegistrationTask, "validation_loss", lambda t, n: tasks.append(t) or -len(tasks)
    )
    train_registration(tmp_path, output, replace(BRIEF, architecture="published", width=0.125))
    model, pair = load_model(output), prepare(images[0], images[1])
    assert model.preprocessing.reach == 0

    example = tasks[0].example(tasks[0].draw((0, 1)))
    with torch.no_grad():
        in_training = tasks[0].warped(example, *model.network(example.images[None]))[0].numpy()
    moving = Image(pair.moving.values[0].numpy(), pair.moving.grid)
    in_use = resample(moving, model.register(pair, Transform()), pair.fixed.grid).voxels
    np.testing.assert_allclose(in_use[3:-3, 3:-3, 3:-3], in_training[3:-3, 3:-3, 3:-3], atol=1e-3)
    assert np.abs(in_use - pair.fixed.values[0].numpy()).mean() < 0.02


def test_a_table_of_slices_trains_a_model_for_slices(tmp_path, output, brief):
    plane, random = Grid.axis_aligned((1, 32, 32), 2.0, (-31, -31, 0)), np.random.default_rng(0)
    for index in range(24):
        scan = example_scan(random.uniform(-3, 3, 3) * [1, 1, 0], plane)
        write_image(Image(scan.voxels, plane, 2), tmp_path / f"{index}.nrrd")
    table = tmp_path / "pairs.csv"
    table.write_text("fixed,moving\n" + "".join(f"{n}.nrrd,{n + 12}.nrrd\n" for n in range(12)))
    train_registration(table, output, replace(brief, steps=250, spacing_mm=4.0))
    model, shift_mm = load_model(output), np.array([3.0, -3.0, 0.0])
    pair = prepare(example_scan(np.zeros(3), plane), example_scan(shift_mm, plane))
    found_mm = model.register(pair, Transform.from_matrix(np.eye(4))).map_points([0, 0, 0])
    assert np.linalg.norm(found_mm - shift_mm) < 2

    volume = example_scan(shift_mm)
    with pytest.raises(InputError, match="trained on 2D images"):
        model.register(prepare(volume, volume), Transform())
    write_image(volume, tmp_path / "20.nrrd")
    with pytest.raises(InputError, match=r"20\.nrrd is a volume among slices"):
        train_registration(table, output, BRIEF, overwrite=True)
