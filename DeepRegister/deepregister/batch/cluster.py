"""Runs the cases on a Dask cluster whose workers see the same files under the same paths."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import InputError
from .outcomes import CaseResult
from .processes import Processes, Submit
from .records import MARK, Task

CONNECT_SECONDS = 10

# On a worker, by batch. Cases run in child processes there too: a crash then spares the worker's
# other tasks, and each of its threads uses one core.
_processes: dict[str, Processes] = {}


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """A client of the scheduler at an address such as `tcp://head-node:8786`."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "distributed>=2024.1"') from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client


@contextmanager
def on_cluster(client: Any) -> Iterator[Submit]:
    batch, executor = uuid.uuid4().hex, client.get_executor(pure=False)
    try:
        yield lambda task: executor.submit(_run, batch, task)
    finally:
        executor.shutdown(wait=False)
        with suppress(OSError):  # a cluster that has gone needs no tidying
            client.run(_close, batch, on_error="ignore")


def _run(batch: str, task: Task) -> CaseResult | None:
    if not (task.output / MARK).is_file():
        raise InputError(f"a worker does not see {task.output}; the cluster needs shared files")
    return _processes.setdefault(batch, Processes(threads=1)).run(task)


async def _close(batch: str) -> None:
    # The closed entry stays, to turn away a case that was already on its way.
    await asyncio.to_thread(_processes.setdefault(batch, Processes(threads=1)).close)
