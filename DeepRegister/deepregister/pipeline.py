"""The stages in order. Each takes the transform so far and returns a better one."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from .compilation import announcing_compilation
from .geometry.image import Image
from .geometry.transform import Transform
from .geometry.volume import Pair
from .outcome import Outcome, StageOutcome
from .preparation import choose_device, prepare, prewarped
from .progress import Progress, silent
from .refinement.export import exported
from .refinement.recipes import choose_recipe
from .refinement.refine import refine
from .rigid.stages import refine_affine, refine_rigid
from .rigid.start import find_start, given_start
from .rigid.verdict import judge
from .settings import STAGES, RegistrationSettings

SHARE_DONE_BEFORE = {"fcm": 0.02, "rigid": 0.1, "affine": 0.15, "network": 0.2, "deformable": 0.25}
LABELLED_MODEL_NOTE = (
    "The model was trained with labels, so its result was not refined: "
    "matching intensities would undo what the labels taught."
)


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
        with torch.no_grad(), announcing_compilation(progress) as report:
            pair = prepare(fixed, moving, fixed_mask, moving_mask, device)
            dimension = max(fixed.dimension, moving.dimension)
            return run_on_pair(pair, settings, initial, dimension, report)

    try:
        return run_on(choose_device(settings.device))
    except torch.cuda.OutOfMemoryError:
        pass  # leave the handler first: its traceback holds the GPU's tensors
    torch.cuda.empty_cache()
    note = "The GPU ran out of memory, so the registration ran on the CPU."
    outcome = run_on(torch.device("cpu"))
    return replace(outcome, notes=(*outcome.notes, note))


def run_on_pair(
    pair: Pair,
    settings: RegistrationSettings,
    initial: Transform | None = None,
    dimension: int = 3,
    progress: Progress = silent,
) -> Outcome:
    """`run`, for images that are prepared and on their device."""
    device = pair.fixed.values.device
    names = _stage_names(settings)
    model = None
    if settings.model and "network" in names:
        from .networks.model import load_model  # most runs need neither it nor its imports

        model = load_model(settings.model, device)
    notes: tuple[str, ...] = ()
    if model and model.architecture.labels and "deformable" in names:
        names.remove("deformable")
        notes = (LABELLED_MODEL_NOTE,)

    # A deformable start is kept whole: the stages find what is left to do after it.
    kept = Transform()
    if initial is not None and not initial.is_linear:
        pair, kept, initial = prewarped(pair, initial), initial, Transform.from_matrix(np.eye(4))

    transform = initial or Transform()
    start = given_start(transform.matrix)
    stages, similarity = [], None
    for name in names:
        began, done = time.perf_counter(), SHARE_DONE_BEFORE[name]
        progress(name, done)
        if name == "fcm":
            if initial is None and settings.start == "search":
                start = find_start(pair)
            transform = Transform.from_matrix(start.matrix)
        elif name == "rigid":
            transform = Transform.from_matrix(refine_rigid(pair, start, settings.rigid_method))
        elif name == "affine":
            transform = Transform.from_matrix(refine_affine(pair, transform.matrix))
        elif name == "network" and model:
            transform = model.register(pair, transform)
        else:
            recipe = choose_recipe(pair, transform.matrix, settings.similarity)
            similarity = recipe.similarity
            transform = refine(pair, transform, recipe, _within(name, done, progress))
        result = exported(transform.then(kept), pair.fixed.grid, device)
        result = replace(result, dimension=dimension)
        stages.append(StageOutcome(name, result, time.perf_counter() - began))

    verdict = judge(pair, transform)
    return Outcome(result, tuple(stages), verdict, start.fcm, similarity, str(device), notes)


def _stage_names(settings: RegistrationSettings) -> list[str]:
    if settings.network_only:
        return ["network"]
    names = list(STAGES[: STAGES.index(settings.until) + 1])
    if names[-1] == "deformable":
        names[-1:] = ["network"] * bool(settings.model) + ["deformable"] * settings.refine
    return names


def _within(stage: str, done: float, progress: Progress) -> Callable[[float], None]:
    return lambda fraction: progress(stage, done + (1 - done) * fraction)
