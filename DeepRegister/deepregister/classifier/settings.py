"""The classifier's settings: the one definition behind the panel and the shell."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from ..errors import InputError
from ..settings import check_settings, setting

THRESHOLD = 0.5  # a probability above it means diseased
RANGES = {
    "folds": (2, 10),
    "repeats": (1, 100),
    "epochs": (1, 10_000),
    "lattice": (4, 64),
    "seed": (0, 2**31),
    "minutes": (0, math.inf),
}


@dataclass(frozen=True)
class ClassifierSettings:
    """How to train and validate a classifier."""

    target: str = setting("", "The table's column with the diagnoses.")
    healthy: str = setting(
        "", "The diagnosis that means healthy, unless they are 0/1, no/yes or healthy/diseased."
    )
    method: str = setting(
        "regional",
        "Strain statistics by region, or the paper's network on the displacements.",
        ("regional", "published"),
    )
    regions: str = setting(
        "auto",
        "The table's fixed_labels, or equal blocks of the image; auto takes labels where given.",
        ("auto", "labels", "blocks"),
    )
    atlas: str = setting("", "A DeepAtlas model that finds the regions, in place of labels.")
    folds: int = setting(5, "The parts into which cross-validation divides the patients.")
    repeats: int = setting(5, "How often cross-validation is repeated, with other parts.")
    epochs: int = setting(150, "Passes of the published network over the training pairs.")
    lattice: int = setting(24, "Points along each axis of the published network's input.")
    seed: int = setting(0, "Sets the folds and the network's first weights.")
    minutes: float = setting(0.0, "Stop after this long, keeping the registrations; 0 is no limit.")
    notes: str = setting("", "Text for the model's card: what the scans show, credit, licence.")
    cache: str = setting(
        "", "The folder that keeps the registrations; by default registrations.cache by the model."
    )

    def __post_init__(self) -> None:
        check_settings(self)
        for name, (least, most) in RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(f"{name} is {value}, but must be from {least} to {most}")
        if self.atlas and self.regions != "auto":
            raise InputError(f"regions come from the atlas or from {self.regions}, not from both")

    def for_the_record(self) -> dict[str, Any]:
        """What files store, which is never a path."""
        left_out = {"atlas", "cache", "minutes", "notes"}
        if self.method != "published":
            left_out |= {"epochs", "lattice"}
        return {name: value for name, value in asdict(self).items() if name not in left_out}
