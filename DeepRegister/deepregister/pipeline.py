"""The stages in order. Each takes the transform so far and returns a better one."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from .compilation import announcing_compilation
from .corrections import NO_CORRECTIONS, Corrections, resumable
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

SHARE_DONE_BEFORE = {
    "fcm": 0.02,
    "rigid": 0.1,
    "affine": 0.15,
    "network": 0.2,
    "deformable": 0.25,
    "corrections": 1.0,
}
LABELLED_MODEL_NOTE = (
    "The model's result was not refined, as it did better alone on its held-out labels: "
    "matching intensities would undo what the labels taught."
)
TWO_MODALITIES_NOTE = (
    "The model cannot match scans of two modalities, so it was skipped. The refinement can."
)
UNFAMILIAR_SCANS_NOTE = (
    "The model is unsure of these scans, or they are unlike its own, "
    "so the refinement followed their intensities and not its labels."
)


def run(
    fixed: Image,
    moving: Image,
    settings: RegistrationSettings,
    *,
    fixed_mask: Image | None = None,
    moving_mask: Image | None = None,
    initial: Transform | None = None,
    corrections: Corrections = NO_CORRECTIONS,
    progress: Progress = silent,
) -> Outcome:
    """Register two images. An `initial` transform replaces the search for a start."""

    def run_on(device: torch.device) -> Outcome:
        with torch.no_grad(), announcing_compilation(progress) as report:
            pair = prepare(fixed, moving, fixed_mask, moving_mask, device)
            dimension = max(fixed.dimension, moving.dimension)
            return run_on_pair(pair, settings, initial, dimension, report, corrections)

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
    corrections: Corrections = NO_CORRECTIONS,
) -> Outcome:
    """`run`, for images that are prepared and on their device."""
    grid, device = pair.fixed.grid, pair.fixed.values.device
    names = _stage_names(settings)
    model = None
    if settings.model and "network" in names:
        from .networks.model import load_model  # most runs need neither it nor its imports

        model = load_model(settings.model, device)
    notes: tuple[str, ...] = ()
    if model and model.outdoes_refinement and "deformable" in names:
        names.remove("deformable")
        notes = (LABELLED_MODEL_NOTE,)

    given = initial or corrections.previous or Transform()
    if not given.is_linear and (corrections.box or corrections.constraints):
        initial, corrections = None, replace(corrections, previous=given)
    # A deformable start is kept whole: the stages find what is left to do after it.
    kept = Transform()
    if initial is not None and not initial.is_linear:
        kept = Transform(initial.steps)
        pair, initial = prewarped(pair, initial), Transform.from_matrix(np.eye(4))
    whole, pair = pair, corrections.confined(pair)
    if corrections.previous and settings.until == "deformable":
        initial = corrections.previous
        names = [name for name in names if name not in STAGES[:-1]]
        if "network" in names and not initial.is_linear:
            names.remove("network")
    else:
        initial = initial or corrections.pose_to_correct(pair)
    if corrections.constraints or not names:
        names.append("corrections")

    transform = initial or Transform()
    start = given_start(transform.matrix)
    stages: list[StageOutcome] = []
    similarity = None
    for name in names:
        began = time.perf_counter()
        progress(name, SHARE_DONE_BEFORE[name])
        if name == "fcm":
            if initial is None and settings.start == "search":
                start = find_start(whole)
            start = corrections.guided_start(whole, start)
            transform = Transform.from_matrix(start.matrix)
        elif name == "rigid":
            near = start
            if corrections.box and initial is None:  # a box holds too little to come from afar
                near = given_start(refine_rigid(whole, start, settings.rigid_method))
            transform = Transform.from_matrix(refine_rigid(pair, near, settings.rigid_method))
        elif name == "affine":
            transform = Transform.from_matrix(refine_affine(pair, transform.matrix))
        elif name == "network" and model:
            if model.suits(pair, transform.matrix):
                transform = model.register(pair, transform)
            else:
                notes += (TWO_MODALITIES_NOTE,)
        elif name == "deformable":
            present = corrections.previous and resumable(whole, transform)
            transform = present or transform
            recipe = choose_recipe(whole, transform.matrix, settings.similarity, settings.stiffness)
            matched = pair
            if model and model.segments and settings.model:
                from .atlas.matching import labelled_pair, labelled_recipe

                if labelled := labelled_pair(settings.model, pair):
                    matched, recipe = labelled, labelled_recipe(recipe)
                else:
                    notes += (UNFAMILIAR_SCANS_NOTE,)
            similarity, report = recipe.similarity, _within(name, progress)
            transform = refine(matched, transform, recipe, report, corrections.constraints)
            if present:
                transform = corrections.merged(present, transform, settings.stiffness)
        else:
            transform = stages[-1].transform if stages else exported(transform, grid, device)
            transform = corrections.enforced(pair, transform, affine="affine" in names)
        result = exported(transform.then(kept), grid, device)
        result = corrections.recorded(
            replace(result, dimension=dimension), given, settings.stiffness
        )
        stages.append(StageOutcome(name, result, time.perf_counter() - began))

    verdict = judge(whole, transform)
    if corrections.box and not verdict.succeeded:  # a local fit may well spoil the rest
        verdict = judge(pair, transform)
    guides = corrections.guide_fit(pair, result)
    notes += corrections.shortfalls(pair, result)
    return Outcome(
        result, tuple(stages), verdict, start.fcm, similarity, str(device), notes, guides
    )


def _stage_names(settings: RegistrationSettings) -> list[str]:
    if settings.network_only:
        return ["network"]
    names = list(STAGES[: STAGES.index(settings.until) + 1])
    if names[-1] == "deformable":
        names[-1:] = ["network"] * bool(settings.model) + ["deformable"] * settings.refine
    return names


def _within(stage: str, progress: Progress) -> Callable[[float], None]:
    done = SHARE_DONE_BEFORE[stage]
    return lambda fraction: progress(stage, done + (1 - done) * fraction)
