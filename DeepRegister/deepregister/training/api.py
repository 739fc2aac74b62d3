"""Training, as the shell, Python and Slicer call it."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..files.atomic import check_output
from ..files.paths import PathLike
from ..networks.architectures import Architecture
from ..networks.archive import read_archive, understanding
from ..networks.preprocessing import Preprocessing
from ..preparation import choose_device
from .cohort import find_cohort
from .loop import Trainer, checkpoint_path, stopped_early
from .planning import plan_architecture, plan_preprocessing, plan_reach
from .registration import RegistrationTask
from .scans import ScanReader, Stopped, fingerprint
from .settings import TrainingSettings
from .state import TrainingState
from .updates import OnUpdate, ShouldStop, Summary

FREE_ON_RESUME = ("minutes", "steps", "device", "notes")
REACH_PAIRS = 200


def train_registration(
    data: PathLike,
    output: PathLike,
    settings: TrainingSettings | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    on_update: OnUpdate | None = None,
    should_stop: ShouldStop | None = None,
) -> Summary:
    """Train on a folder of scans or a table of pairs, and write the best model to `output`.

    A checkpoint beside it, `output.checkpoint`, lets `resume` go on exactly where a run ended.
    `should_stop` is asked before every step; once it is true, both files are written.
    """
    settings, output = settings or TrainingSettings(), Path(output).expanduser()
    on_update, should_stop = on_update or (lambda update: None), should_stop or (lambda: False)
    checkpoint_file, checkpoint = checkpoint_path(output), None
    if resume:
        if not checkpoint_file.exists():
            raise InputError(f"there is nothing to resume: {checkpoint_file} does not exist")
        checkpoint = read_archive(checkpoint_file, "checkpoint")
        with understanding(checkpoint_file):
            recipe = checkpoint.description["recipe"]
            settings = _resumed(settings, recipe["settings"])
            architecture = Architecture(**recipe["architecture"])
            preprocessing = Preprocessing.from_dict(recipe["preprocessing"])
    elif checkpoint_file.exists() and not overwrite:
        raise InputError(f"{output} has been trained before; use --resume or --overwrite")
    device = choose_device(settings.device)
    cohort = find_cohort(data, settings.seed)
    for path in (output, checkpoint_file):
        check_output(path, overwrite=overwrite or resume, inputs=[data, *cohort.files])

    reader = ScanReader(cohort, on_update, should_stop)
    try:
        if checkpoint is None:
            architecture = plan_architecture(settings, device)
            preprocessing = plan_preprocessing(reader.typical_grids(), settings, device)
        scans = reader.scans(preprocessing)
    except Stopped:
        return stopped_early()
    if checkpoint is None:
        random = np.random.default_rng(settings.seed)
        pairs = [cohort.draw(random) for _ in range(REACH_PAIRS)]
        reach = plan_reach([(scans[fixed].mass, scans[moving].mass) for fixed, moving in pairs])
        preprocessing = replace(preprocessing, reach=reach)
    elif not np.allclose(recipe["data"], fingerprint(cohort, scans), rtol=0, atol=1e-3):
        raise InputError(f"{data} is not the data that {output} was trained on so far")

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        network = architecture.build(device)
    state = TrainingState(network, settings.learning_rate, settings.average_weights)
    if checkpoint is not None:
        with understanding(checkpoint_file):
            state.restore(checkpoint.description["history"], checkpoint.arrays)
    return Trainer(
        RegistrationTask(cohort, scans, architecture, preprocessing, settings, device),
        state,
        output,
        recipe={
            "task": "registration",
            "settings": asdict(settings),
            "architecture": asdict(architecture),
            "preprocessing": asdict(preprocessing),
            "data": fingerprint(cohort, scans),
        },
        seed=settings.seed,
        max_seconds=60 * settings.minutes,
        max_steps=settings.steps,
        on_update=on_update,
        should_stop=should_stop,
    ).run()


def _resumed(given: TrainingSettings, stored: dict[str, Any]) -> TrainingSettings:
    """The earlier run's settings, with this run's limits. A default is no wish to change one."""
    earlier = TrainingSettings(**stored)
    for definition in fields(given):
        name, value = definition.name, getattr(given, definition.name)
        if name not in FREE_ON_RESUME and value not in (definition.default, getattr(earlier, name)):
            raise InputError(
                f"{name} was {getattr(earlier, name)} so far, and cannot become {value} on resuming"
            )
    free = {name: getattr(given, name) for name in FREE_ON_RESUME}
    free["notes"] = given.notes or earlier.notes
    return replace(earlier, **free)
