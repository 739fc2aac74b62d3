"""Child processes for the cases, so that a crash costs one case.

They are not `multiprocessing`'s, which would run the user's script again in each of them, could
not say whose case had died, and cannot limit threads before the libraries load.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from ..threads import child_environment
from .outcomes import CaseResult
from .records import Task

Submit = Callable[[Task], "Future[CaseResult | None]"]
"""Starts a case. Its result is None if its process died."""


class Processes:
    """Warm processes of `threads` each: as many as there are callers of `run` at one time."""

    def __init__(self, threads: int) -> None:
        self._threads, self._lock, self._closed = threads, threading.Lock(), False
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []

    def run(self, task: Task) -> CaseResult | None:
        with self._lock:
            if self._closed:
                return None
            process = self._idle.pop() if self._idle else self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _end([process])
            return None
        self._idle.append(process)
        return result

    def close(self) -> None:
        """End the processes, and with them the cases that are running."""
        with self._lock:
            self._closed = True
        _end(self._all)

    def _start(self) -> "subprocess.Popen[bytes]":
        search_path = os.pathsep.join(folder or os.curdir for folder in sys.path)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # on a bad file, ITK prints pages
            env=child_environment(self._threads) | {"PYTHONPATH": search_path},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._all.append(process)
        return process


@contextmanager
def on_this_machine(jobs: int, threads: int) -> Iterator[Submit]:
    processes, waiters = Processes(threads), ThreadPoolExecutor(jobs)
    try:
        yield lambda task: waiters.submit(processes.run, task)
    finally:
        processes.close()
        waiters.shutdown(cancel_futures=True)


def _end(processes: "list[subprocess.Popen[bytes]]") -> None:
    for process in processes:
        assert process.stdin
        with suppress(OSError):
            process.stdin.close()
    for process in processes:
        assert process.stdout
        try:
            process.wait(timeout=5)
        except subprocess.TimeoutExpired:  # a library that holds Python's lock
            process.kill()
            process.wait()
        process.stdout.close()
