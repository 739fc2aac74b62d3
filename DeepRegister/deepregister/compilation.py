"""Tells the user when a pause is Numba compiling, which happens once for each installation."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from .progress import Progress

COMPILING = "compiling (first run only)"


class _Announcer(event.Listener):
    def __init__(self, progress: Progress) -> None:
        self.progress, self.thread = progress, threading.get_ident()
        self.latest, self.depth = ("reading", 0.0), 0

    def report(self, stage: str, fraction: float) -> None:
        self.latest = stage, fraction
        self.progress(stage, fraction)

    def on_start(self, _: event.Event) -> None:
        if threading.get_ident() == self.thread:
            self.depth += 1
            if self.depth == 1:
                self.progress(COMPILING, self.latest[1])

    def on_end(self, _: event.Event) -> None:
        if threading.get_ident() == self.thread:
            self.depth -= 1
            if self.depth == 0:
                self.progress(*self.latest)


@contextmanager
def announcing_compilation(progress: Progress) -> Iterator[Progress]:
    """Yields a callback to use in place of `progress`, which then also hears of compiling."""
    announcer = _Announcer(progress)
    with event.install_listener("numba:compile", announcer):
        yield announcer.report
