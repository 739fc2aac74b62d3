"""Runs the examples of the manual's pages on the shell, Python and files."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from deepregister.cli import main
from deepregister.files.images import read_image
from deepregister.files.landmarks import read_landmarks
from deepregister.files.presets import read_preset

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    blocks = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    return blocks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the shell's examples have run, the demo first."""
    folder = tmp_path_factory.mktemp("docs")
    with contextlib.chdir(folder):
        for line in "".join(examples("command-line.md", "sh")).replace("\\\n", "").splitlines():
            assert main(shlex.split(line)[1:]) == 0, line
    return folder


def test_the_demo_recovers_the_breathing(folder):
    result = json.loads((folder / "chest/result.json").read_text())
    assert result["landmarks"]["before"]["mean_mm"] > 15
    assert result["landmarks"]["after"]["mean_mm"] < 1
    assert result["jacobian"]["folded_voxels"] == 0
    assert "right lung" in (folder / "chest/report.html").read_text("utf-8")


def test_the_shells_examples_carry_things_where_they_say(folder):
    carried, fixed = (
        read_landmarks(folder / name)
        for name in ("landmarks.mrk.json", "chest/fixed_landmarks.csv")
    )
    assert carried.points_mm == pytest.approx(fixed.points_mm, abs=2)
    back, moving = (
        read_image(folder / name).voxels for name in ("back.nii.gz", "chest/moving.nii.gz")
    )
    assert np.median(np.abs(back - moving)) < 20


def test_the_python_examples(folder):
    with contextlib.chdir(folder):
        exec("".join(examples("python.md", "python")), {})
    assert (folder / "saved/report.html").exists()


def test_the_preset_example(tmp_path):
    (tmp_path / "preset.json").write_text(examples("files.md", "json")[0])
    assert read_preset(tmp_path / "preset.json").until == "affine"
