"""`deepregister train classifier`."""

from argparse import Namespace

from ..classifier.settings import ClassifierSettings
from ..classifier.training import train_classifier
from . import DONE, FAILED, INTERRUPTED
from .options import given_settings, registration_settings
from .terminal import progress_bar, stop_requests

STATUSES = {"done": DONE, "time": FAILED, "stopped": INTERRUPTED}


def run(options: Namespace) -> int:
    with stop_requests() as stop, progress_bar() as progress:
        summary = train_classifier(
            options.table,
            options.output,
            ClassifierSettings(**given_settings(options, ClassifierSettings)),
            registration=registration_settings(options),
            overwrite=options.overwrite,
            on_update=lambda update: progress(update["message"], update["fraction"]),
            should_stop=stop.is_set,
        )
    print(summary["message"])
    if summary["report"]:
        print("Report:", summary["report"])
    return STATUSES[summary["ending"]]
