import numpy as np
import pytest
import torch

from deepregister import InputError
from deepregister.cli import main
from deepregister.networks.archive import read_archive
from deepregister.primitives import warp
from deepregister.training import general
from deepregister.training.api import train_general, train_registration
from deepregister.training.generated import Generator
from deepregister.training.loop import checkpoint_path
from deepregister.training.settings import GeneralSettings
from deepregister.training.state import TrainingState


def test_the_true_field_brings_the_generated_outlines_together():
    generator, shares = Generator(0), []
    for seed in range(20):
        example = generator.example(np.random.default_rng(seed))
        fixed, moving = example.outlines_mm
        warped = warp(moving, np.eye(4), fixed.shape[1:], example.field)
        shares.append((warped - fixed).abs().median() / (moving - fixed).abs().median())
    assert min(shares) < 0.1
    assert np.median(shares) < 0.5  # two people's shapes differ even so


def test_the_network_learns_a_pair():
    task = general.GeneralTask(GeneralSettings(width=0.5), torch.device("cpu"))
    torch.manual_seed(0)
    state = TrainingState(task.architecture.build("cpu"), 2e-3, False, muon_gain=3)
    losses = []
    for _ in range(15):
        loss = task.training_loss(state.network, np.random.default_rng(2))
        state.descend(loss)
        losses.append(loss.item())
    assert losses[-1] < 0.9 * losses[0]


def test_training_resumes_bit_for_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(general, "VALIDATION_PAIRS", 4)
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    train_general(whole, GeneralSettings(steps=6, width=0.5))
    command = ["train", "general", "-o", str(parts), "--steps"]
    assert main([*command, "3", "--width", "0.5"]) == main([*command, "6", "--resume"]) == 0
    archives = (read_archive(checkpoint_path(path), "checkpoint") for path in (whole, parts))
    np.testing.assert_equal(*(archive.arrays for archive in archives))
    with pytest.raises(InputError, match="train general"):
        train_registration(tmp_path, parts, resume=True)
