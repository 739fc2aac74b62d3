"""Registers all pairs of a table, or all scans to one reference."""

import os
import queue
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import results
from ..files.images import read_image
from ..files.paths import PathLike, existing
from ..files.presets import with_values
from ..networks.archive import model_file, read_archive
from ..progress import Progress, silent
from ..settings import RegistrationSettings
from . import cluster, records
from .capacity import share_out
from .cases import Case, find_cases
from .outcomes import ERROR, BatchResult, CaseResult
from .processes import Submit, on_this_machine
from .records import Task
from .summary import write_summary

POLL_SECONDS = 0.1
DIED = "its process died, also when it ran alone: it may need more memory, or a file is damaged"

Runner = Callable[[list[Task], int | None], AbstractContextManager[Submit]]


def register_batch(
    data: PathLike,
    output: PathLike,
    settings: RegistrationSettings | None = None,
    *,
    reference: PathLike | None = None,
    reference_labels: PathLike | None = None,
    reference_landmarks: PathLike | None = None,
    reference_mask: PathLike | None = None,
    reference_frame: int | None = None,
    moving_frame: int | None = None,
    coordinates: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    on_case: Callable[[CaseResult], object] | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    **options: Any,
) -> BatchResult:
    """`data` is a table of pairs or, with a `reference`, a folder or a table of moving scans.

    A bad case is recorded, and `InputError` is raised only for what would spoil them all. Cases
    that `output` has from the same files and settings are not run again, and outdated ones move to
    `earlier/`; with `overwrite`, all are run and replaced. `options` replace fields of `settings`.

    `moving_frame` is for every moving scan whose row names none.

    `jobs` is the number of cases at a time on this machine, and `scheduler` the address of a Dask
    cluster to use instead. The callbacks run in the caller's thread.
    """
    settings = _checked(with_values(settings or RegistrationSettings(), options))
    if jobs is not None and (jobs < 1 or scheduler):
        raise InputError("jobs must be 1 or more, and is for this machine, not for a scheduler")
    data, output = existing(data).absolute(), Path(output).expanduser().absolute()
    companions = {
        "fixed_labels": reference_labels,
        "fixed_landmarks": reference_landmarks,
        "fixed_mask": reference_mask,
    }
    cases = find_cases(data, _reference(reference, companions, reference_frame))
    if moving_frame is not None:
        cases = [replace(case, frames={"moving": moving_frame} | case.frames) for case in cases]
    earlier = output / records.EARLIER / f"{datetime.now():%Y-%m-%d_%H%M%S_%f}"
    tasks = [
        Task(case, settings, coordinates, output, None if overwrite else earlier) for case in cases
    ]
    found = {task.case.name: task.result() for task in tasks}
    with ExitStack() as stack:
        client = scheduler and stack.enter_context(cluster.connected(scheduler))
        inputs = [data, *(path for case in cases for path in case.files.values())]
        records.claim_folder(output, settings, inputs, overwrite)

        def runner(todo: list[Task], most: int | None) -> AbstractContextManager[Submit]:
            return cluster.on_cluster(client) if client else on_this_machine(*share_out(todo, most))

        progress(f"0 of {len(tasks)} cases", 0)
        ending = stack.enter_context(closing(_results(tasks, runner, jobs, should_stop)))
        for count, result in enumerate(ending, 1):
            found[result.name] = result
            progress(f"{count} of {len(tasks)} cases", count / len(tasks))
            if on_case:
                on_case(result)
    batch = BatchResult(tuple(found.values()), output / records.TABLE, output / results.REPORT)
    write_summary(batch, tasks)
    return batch


def _checked(settings: RegistrationSettings) -> RegistrationSettings:
    """With a model that opens, under a path that holds in any process."""
    if not settings.model:
        return settings
    read_archive(settings.model, "model")
    if model_file(settings.model).name != Path(settings.model).name:  # a bundled one
        return settings
    return replace(settings, model=os.fspath(model_file(settings.model).absolute()))


def _reference(
    scan: PathLike | None, companions: dict[str, PathLike | None], frame: int | None
) -> Case | None:
    given = {role: existing(path).absolute() for role, path in companions.items() if path}
    if scan is None:
        if given or frame is not None:
            raise InputError("the reference's labels, landmarks, mask and frame need --reference")
        return None
    read_image(scan, frame, "--reference-frame")
    frames = {} if frame is None else {"fixed": frame}
    return Case(files={"fixed": existing(scan).absolute(), **given}, frames=frames)


def _results(
    tasks: list[Task], runner: Runner, jobs: int | None, should_stop: Callable[[], bool]
) -> Generator[CaseResult, None, None]:
    todo, digest = [], cache(records.digest)
    for task in tasks:
        if task.case.problem:
            yield task.result(status=ERROR, message=task.case.problem)
        elif should_stop():
            return
        elif task.earlier and (result := records.finished_earlier(task, digest)):
            yield result
        else:
            todo.append(task)
    died = []
    for task, result in _run(todo, runner, jobs, should_stop):
        if result:
            yield result
        else:
            died.append(task)
    for task in died:  # the system may have ended it for the memory that others took
        for _, result in _run([task], runner, 1, should_stop):
            yield result or task.result(status=ERROR, message=DIED)


def _run(
    tasks: list[Task], runner: Runner, jobs: int | None, should_stop: Callable[[], bool]
) -> Iterator[tuple[Task, CaseResult | None]]:
    """Each task with its result as it ends, until all have or a stop is asked for."""
    if not tasks or should_stop():
        return
    ended: queue.Queue[Future[CaseResult | None]] = queue.Queue()
    with runner(tasks, jobs) as submit:
        running = {submit(task): task for task in tasks}
        for future in running:
            future.add_done_callback(ended.put)
        while running and not should_stop():
            try:
                future = ended.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            task = running.pop(future)
            try:
                result = future.result()
            except Exception as error:  # a cluster has lost the task, or cannot run it
                result = task.result(status=ERROR, message=f"{type(error).__name__}: {error}")
            yield task, result
