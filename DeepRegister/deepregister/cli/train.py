"""`deepregister train`."""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from ..training.api import train_registration
from ..training.settings import TrainingSettings
from ..training.team import Team
from ..training.updates import Update
from . import DONE, INTERRUPTED
from .options import given_settings
from .terminal import progress_bar


def run(options: Namespace) -> int:
    settings = TrainingSettings(**given_settings(options, TrainingSettings))
    with _stop_requests() as stop, progress_bar() as progress:

        def show(update: Update) -> None:
            progress(update["message"], update["fraction"])
            if update["validation_loss"] is not None and not sys.stderr.isatty():
                print(update["message"], file=sys.stderr)  # a cluster's log gets the validations

        summary = train_registration(
            options.data,
            options.output,
            settings,
            resume=options.resume,
            overwrite=options.overwrite,
            on_update=show,
            should_stop=stop.is_set,
        )
    if Team.of_this_process().leads:
        print(summary["message"])
    return INTERRUPTED if summary["ending"] == "stopped" else DONE


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, asks training to save and stop. A second one ends it."""
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    earlier = {
        number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
