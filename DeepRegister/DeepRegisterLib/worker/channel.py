"""The private folder through which Slicer's process and the worker speak, one job at a time.

Requests and replies are pickles, which keeps arrays uncompressed. Events are lines of ASCII
JSON, which no locale can damage.
"""

import json
from collections.abc import Mapping
from pathlib import Path

REQUEST, REPLY, EVENTS, STOP, LOG = "request", "reply", "events", "stop", "log"


class Channel:
    """The worker's end."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def emit(self, **event: object) -> None:
        with (self.folder / EVENTS).open("ab") as file:
            file.write(json.dumps(event).encode("ascii") + b"\n")

    def progress(self, stage: str, fraction: float) -> None:
        self.emit(stage=stage, fraction=fraction)

    def update(self, update: Mapping[str, object]) -> None:
        """A trainer's progress, which also has a message and the losses."""
        self.emit(**update)

    def shouldStop(self) -> bool:
        return (self.folder / STOP).exists()
