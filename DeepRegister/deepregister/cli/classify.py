"""`deepregister classify`."""

from argparse import Namespace
from collections import Counter

from ..classifier.api import classify
from . import DONE, NO_MATCH
from .terminal import progress_bar, say


def run(options: Namespace) -> int:
    with progress_bar() as progress:
        results = classify(
            options.table,
            options.model,
            options.output,
            maps=options.maps,
            overwrite=options.overwrite,
            device=options.device,
            progress=progress,
        )
    counts = Counter(result["predicted"] for result in results)
    say("Classified", f"{counts['healthy']} as healthy, {counts['diseased']} as diseased")
    for note in {result["classifier_note"] for result in results if result["predicted"]} - {""}:
        say("Note", note)
    for result in results:
        if not result["predicted"]:
            say("FAILED", f"{result['case']}: {result['classifier_note']}")
    say("Table", options.output)
    return NO_MATCH if counts[""] else DONE
