"""The stages in order. Each takes the transform so far and returns a better one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from numba.core import event

from .errors import InputError
from .geometry.image import Image
from .geometry.transform import Transform
from .geometry.volume import Pair
from .outcome import Outcome, StageOutcome
from .preparation import choose_device, prepare
from .progress import Progress, silent
from .refinement.export import exported
from .refinement.refine import refine
from .rigid.stages import refine_affine, refine_rigid
from .rigid.start import find_start, given_start
from .rigid.verdict import judge
from .settings import STAGES, RegistrationSettings

STARTS_AT = {"fcm": 0.02, "rigid": 0.1, "affine": 0.15, "network": 0.2, "deformable": 0.25}
COMPILING = "compiling (first run only)"


def run(
    fixed: Image,
    moving: Image,
    settings: RegistrationSettings,
    *,
    fixed_mask: Image | None = None,
    moving_mask: Image | None = None,
    initial: Transform | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Register two images. An `initial` transform replaces the search for a start."""

    def run_on(device: torch.device) -> Outcome:
        with torch.no_grad():
            pair = prepare(fixed, moving, fixed_mask, moving_mask, device)
            dimension = max(fixed.dimension, moving.dimension)
            return run_stages(pair, settings, initial, dimension, progress)

    try:
        return run_on(choose_device(settings.device))
    except torch.cuda.OutOfMemoryError:
        pass  # leave the handler first: its traceback holds the GPU's tensors
    torch.cuda.empty_cache()
    note = "The GPU ran out of memory, so the registration ran on the CPU."
    return replace(run_on(torch.device("cpu")), notes=(note,))


def run_stages(
    pair: Pair,
    settings: RegistrationSettings,
    initial: Transform | None = None,
    dimension: int = 3,
    progress: Progress = silent,
) -> Outcome:
    device = pair.fixed.values.device
    names = _stage_names(settings)
    model = None
    if "network" in names and settings.model:
        from .networks.model import load_model

        model = load_model(settings.model, device)
    transform = initial or Transform()
    start = given_start(transform.matrix)
    stages = []
    for name in names:
        began = time.perf_counter()
        progress(name, STARTS_AT[name])
        if name == "fcm":
            if initial is None and settings.start == "search":
                start = find_start(pair)
            transform = Transform.from_matrix(start.matrix)
        elif name == "rigid":
            transform = Transform.from_matrix(refine_rigid(pair, start, settings.rigid_method))
        elif name == "affine":
            transform = Transform.from_matrix(refine_affine(pair, transform.matrix))
        elif name == "network" and model:
            transform = exported(model.register(pair, transform), pair.fixed.grid)
        else:
            similarity = "local_ncc" if settings.similarity == "auto" else settings.similarity
            transform = exported(refine(pair, transform, similarity), pair.fixed.grid)
        transform = replace(transform, dimension=dimension)
        stages.append(StageOutcome(name, transform, time.perf_counter() - began))
    return Outcome(
        transform, tuple(stages), judge(pair, transform), start.fcm, "local_ncc", str(device)
    )


def _stage_names(settings: RegistrationSettings) -> list[str]:
    if settings.network_only:
        return ["network"]
    names = list(STAGES[: STAGES.index(settings.until) + 1])
    if names[-1] == "deformable":
        names[-1:] = ["network"] * bool(settings.model) + ["deformable"] * settings.refine
    return names
