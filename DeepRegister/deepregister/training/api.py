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
from ..networks.architectures import Architecture, Network
from ..networks.archive import Archive, read_archive, understanding
from ..networks.preprocessing import Preprocessing
from ..preparation import choose_device
from . import general
from .cache import ScanCache
from .cohort import find_cohort
from .loop import Trainer, checkpoint_path, report_path, stopped_early
from .memory import Memory
from .planning import RECIPES, UNLIMITED_STEPS, Planner, completed, plan_reach
from .published import PublishedTask
from .pyramid import PyramidTask
from .registration import RegistrationTask
from .scans import Scan, ScanReader, Stopped, fingerprint, label_names
from .settings import GeneralSettings, TrainingSettings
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
    team = Team.of_this_process()
    if on_update is None or not team.leads:
        on_update = _ignore
    should_stop = should_stop or (lambda: False)
    settings, checkpoint = _earlier_run(output, settings, "registration", resume, overwrite)
    settings = completed(settings)
    if settings.batch_size % team.size:
        raise InputError(f"{team.size} processes cannot share batch_size {settings.batch_size}")
    cohort = find_cohort(data, settings.seed, with_labels=settings.reads_labels)
    if team.leads:
        _check_outputs(
            output, overwrite or resume, [data, *cohort.files, *cohort.label_files.values()]
        )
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
        recipe = RECIPES[settings.architecture]
        state = TrainingState(
            _first_network(task.architecture, settings.seed, device),
            settings.learning_rate,
            settings.average_weights,
            recipe.halving_steps,
            recipe.muon_gain,
        )
        return Trainer(
            task,
            _restored(state, checkpoint, output),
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
            epoch_steps=recipe.epoch_steps,
            team=team,
            on_update=on_update,
            should_stop=should_stop,
        ).run()


def train_general(
    output: PathLike,
    settings: GeneralSettings | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    on_update: OnUpdate | None = None,
    should_stop: ShouldStop | None = None,
) -> Summary:
    """Train a model for any scans on generated images. Otherwise as `train_registration`."""
    output = Path(output).expanduser()
    if Team.of_this_process().size > 1:
        raise InputError("the general model trains in one process; start it without torchrun")
    settings, checkpoint = _earlier_run(
        output, settings or GeneralSettings(), "general", resume, overwrite
    )
    _check_outputs(output, overwrite or resume, [])
    task = general.GeneralTask(settings, choose_device(settings.device))
    state = TrainingState(
        _first_network(task.architecture, settings.seed, task.device),
        general.LEARNING_RATE,
        average_weights=True,
        halving_steps=general.HALVING_STEPS,
        muon_gain=general.MUON_GAIN,
    )
    return Trainer(
        task,
        _restored(state, checkpoint, output),
        output,
        recipe={"task": "general", "settings": asdict(settings)},
        seed=settings.seed,
        max_seconds=60 * settings.minutes,
        max_steps=settings.steps or UNLIMITED_STEPS,
        epoch_steps=general.EPOCH_STEPS,
        team=Team(),
        on_update=on_update or _ignore,
        should_stop=should_stop or (lambda: False),
    ).run()


def _earlier_run[Settings: (TrainingSettings, GeneralSettings)](
    output: Path, settings: Settings, task: str, resume: bool, overwrite: bool
) -> tuple[Settings, Archive | None]:
    file = checkpoint_path(output)
    if not resume:
        if file.exists() and not overwrite:
            raise InputError(f"{output} has been trained before; use --resume or --overwrite")
        return settings, None
    if not file.exists():
        raise InputError(f"there is nothing to resume: {file} does not exist")
    checkpoint = read_archive(file, "checkpoint")
    with understanding(file):
        recipe = checkpoint.description["recipe"]
        if recipe["task"] != task:
            raise InputError(f"{output} is from `train {recipe['task']}`; resume it with that")
        return _resumed(settings, recipe["settings"]), checkpoint


def _check_outputs(output: Path, overwrite: bool, inputs: list[PathLike]) -> None:
    for path in (output, checkpoint_path(output), report_path(output)):
        check_output(path, overwrite=overwrite, inputs=inputs)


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


def _first_network(architecture: Architecture, seed: int, device: torch.device) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return architecture.build(device)


def _restored(state: TrainingState, checkpoint: Archive | None, output: Path) -> TrainingState:
    if checkpoint is not None:
        with understanding(checkpoint_path(output)):
            state.restore(checkpoint.description["history"], checkpoint.arrays)
    return state


def _ignore(update: Update) -> None:
    pass


def _resumed[Settings: (TrainingSettings, GeneralSettings)](
    given: Settings, stored: dict[str, Any]
) -> Settings:
    """The earlier run's settings, with this run's limits. A default is no wish to change one."""
    earlier = type(given)(**stored)
    for definition in fields(given):
        name, value = definition.name, getattr(given, definition.name)
        if name not in FREE_ON_RESUME and value not in (definition.default, getattr(earlier, name)):
            raise InputError(
                f"{name} was {getattr(earlier, name)} so far, and cannot become {value} on resuming"
            )
    free = {name: value for name, value in vars(given).items() if name in FREE_ON_RESUME}
    free["notes"] = given.notes or earlier.notes
    return replace(earlier, **free)
