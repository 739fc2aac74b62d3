"""`deepregister train registration` and `deepregister train general`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from ..training.api import train_general, train_registration
from ..training.settings import GeneralSettings, TrainingSettings
from ..training.team import Team
from ..training.updates import Summary, Update
from . import DONE, INTERRUPTED
from .options import given_settings
from .terminal import progress_bar, stop_requests


def run(options: Namespace) -> int:
    if "data" in options:
        settings = TrainingSettings(**given_settings(options, TrainingSettings))
        return train(partial(train_registration, options.data, options.output, settings), options)
    general = GeneralSettings(**given_settings(options, GeneralSettings))
    return train(partial(train_general, options.output, general), options)


def train(trainer: Callable[..., Summary], options: Namespace) -> int:
    """Run it with a progress bar until it ends or is asked to stop; returns the exit status."""
    with stop_requests() as stop, progress_bar() as progress:

        def show(update: Update) -> None:
            progress(update["message"], update["fraction"])
            if update["validation_loss"] is not None and not sys.stderr.isatty():
                print(update["message"], file=sys.stderr)  # a cluster's log gets the validations

        summary = trainer(
            resume=options.resume,
            overwrite=options.overwrite,
            on_update=show,
            should_stop=stop.is_set,
        )
    if Team.of_this_process().leads:
        print(summary["message"])
    return INTERRUPTED if summary["ending"] == "stopped" else DONE
