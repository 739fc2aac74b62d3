"""Training, as the shell, Python and Slicer call it."""

from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..files.atomic import check_output
from ..files.paths import PathLike
from ..networks.architectures import Architecture
from ..networks.archive import Archive, read_archive, understanding
from ..networks.preprocessing import Preprocessing
from .cache import ScanCache
from .cohort import find_cohort
from .loop import Trainer, checkpoint_path, report_path, stopped_early
from .memory import Memory
from .planning import RECIPES, Planner, completed, plan_reach
from .published import PublishedTask
from .pyramid import PyramidTask
from .registration import RegistrationTask
from .scans import Scan, ScanReader, Stopped, fingerprint, label_names
from .settings import TrainingSettings
from .state import TrainingState
from .team import Team
from .updates import OnUpdate, ShouldStop, Summary, Update

TASKS: dict[str, type[RegistrationTask]] = {"published": PublishedTask, "pyramid": PyramidTask}
FREE_ON_RESUME = ("minutes", "steps", "device", "notes", "cache")
REACH_PAIRS = 200

TaskParts = tuple[list[Scan], Architecture, Preprocessing, TrainingSettings]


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
    Under `torchrun` every process calls this, and only the first one reports and writes.
    """
    settings, output = settings or TrainingSettings(), Path(output).expanduser()
    team, checkpoint_file, checkpoint = Team.of_this_process(), checkpoint_path(output), None
    if on_update is None or not team.leads:
        on_update = _ignore
    should_stop = should_stop or (lambda: False)
    if resume:
        if not checkpoint_file.exists():
            raise InputError(f"there is nothing to resume: {checkpoint_file} does not exist")
        checkpoint = read_archive(checkpoint_file, "checkpoint")
        with understanding(checkpoint_file):
            settings = _resumed(settings, checkpoint.description["recipe"]["settings"])
    elif checkpoint_file.exists() and not overwrite:
        raise InputError(f"{output} has been trained before; use --resume or --overwrite")
    settings = completed(settings)
    if settings.batch_size % team.size:
        raise InputError(f"{team.size} processes cannot share batch_size {settings.batch_size}")
    cohort = find_cohort(data, settings.seed, with_labels=settings.reads_labels)
    if team.leads:
        inputs = [data, *cohort.files, *cohort.label_files.values()]
        for path in (output, checkpoint_file, report_path(output)):
            check_output(path, overwrite=overwrite or resume, inputs=inputs)
    cache = ScanCache(settings.cache) if settings.cache else None
    reader = ScanReader(cohort, on_update, should_stop, cache)

    with team.assembled(settings.device) as device:
        memory, task = Memory.at_hand(device, team), None
        with suppress(Stopped):
            if checkpoint is None:
                parts = _planned(reader, Planner(settings, device, memory, team.size))
            else:
                parts = _continued(reader, settings, checkpoint, data, output)
            task = TASKS[settings.architecture](cohort, *parts, device, team)
        if team.most(task is None) or task is None:
            return stopped_early()
        return Trainer(
            task,
            _state(task, checkpoint, checkpoint_file),
            output,
            recipe={
                "task": "registration",
                "settings": task.settings.for_the_record(),
                "architecture": asdict(task.architecture),
                "preprocessing": asdict(task.preprocessing),
                "data": fingerprint(cohort, task.scans),
            },
            seed=settings.seed,
            max_seconds=60 * settings.minutes,
            max_steps=settings.steps,
            epoch_steps=RECIPES[settings.architecture].epoch_steps,
            team=team,
            on_update=on_update,
            should_stop=should_stop,
        ).run()


def _planned(reader: ScanReader, planner: Planner) -> TaskParts:
    cohort, settings = reader.cohort, planner.settings
    architecture, preprocessing, batch = planner.plan(reader.typical_grids(), len(cohort.files))
    scans = reader.scans(preprocessing)
    names = label_names(cohort, scans)
    if cohort.label_files and not names:
        raise InputError(
            "no two training scans have a label in common (segments go by name, label maps by "
            "value); label more scans, or set label_weight to 0"
        )
    random = np.random.default_rng(settings.seed)
    drawn = [cohort.draw(random) for _ in range(REACH_PAIRS)]
    pairs = [(scans[fixed], scans[moving]) for fixed, moving in drawn]
    return (
        scans,
        replace(architecture, labels=len(names)),
        replace(preprocessing, reach=plan_reach(pairs, preprocessing, architecture.name)),
        replace(settings, batch_size=batch),
    )


def _continued(
    reader: ScanReader,
    settings: TrainingSettings,
    checkpoint: Archive,
    data: PathLike,
    output: Path,
) -> TaskParts:
    with understanding(checkpoint_path(output)):
        recipe = checkpoint.description["recipe"]
        architecture = Architecture(**recipe["architecture"])
        preprocessing, then = Preprocessing.from_dict(recipe["preprocessing"]), recipe["data"]
    scans = reader.scans(preprocessing)
    now = fingerprint(reader.cohort, scans)
    same = len(then) == len(now) and np.allclose(then, now, rtol=0, atol=1e-3)
    if not same or architecture.labels != len(label_names(reader.cohort, scans)):
        raise InputError(f"{data} is not the data that {output} was trained on so far")
    return scans, architecture, preprocessing, settings


def _state(task: RegistrationTask, checkpoint: Archive | None, file: Path) -> TrainingState:
    settings = task.settings
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        network = task.architecture.build(task.device)
    halving_steps = RECIPES[settings.architecture].halving_steps
    state = TrainingState(network, settings.learning_rate, settings.average_weights, halving_steps)
    if checkpoint is not None:
        with understanding(file):
            state.restore(checkpoint.description["history"], checkpoint.arrays)
    return state


def _ignore(update: Update) -> None:
    pass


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
