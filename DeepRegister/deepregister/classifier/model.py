"""A trained classifier and its file. It holds no name, path or voxel of a patient."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..errors import InputError
from ..files.paths import PathLike
from ..networks.archive import Archive, read_archive, understanding
from ..networks.card import Card
from ..networks.weights import Arrays
from .deformation import Deformation
from .departure import Norm
from .procedure import Procedure
from .published import PublishedClassifier
from .regional import RegionalClassifier

TASK = "classification"
FORMAT_VERSION = 1  # of what the arrays mean: the statistics, the frame and the norm

Classifier = RegionalClassifier | PublishedClassifier
METHODS: dict[str, type[Classifier]] = {
    "regional": RegionalClassifier,
    "published": PublishedClassifier,
}


@dataclass(frozen=True, eq=False)
class Model:
    procedure: Procedure
    is_flat: bool
    reference: np.ndarray  # the layout of regions that gives the frame its directions
    statistics: Sequence[str]  # what a regional classifier reads, in its order
    classifier: Classifier
    norm: Norm
    card: Card
    settings: dict[str, Any]
    validation: dict[str, Any]
    package_version: str = __version__

    def probability(self, deformation: Deformation) -> float:
        if isinstance(self.classifier, PublishedClassifier):
            inputs = deformation.displacements(self.settings["lattice"])
        else:
            found = deformation.statistics()
            inputs = np.array([found.get(name, np.nan) for name in self.statistics])
        return float(self.classifier.probabilities(inputs[None])[0])

    def write(self, path: Path) -> None:
        procedure, networks = self.procedure.packed()
        description = {
            "networks": {},  # none that could register or segment by itself
            "card": asdict(self.card),
            "settings": self.settings,
            "classifier": {
                "format_version": FORMAT_VERSION,
                "procedure": procedure,
                "needs": self.procedure.needs,
                "is_flat": self.is_flat,
                "reference": self.reference.tolist(),
                "statistics": self.statistics,
                "validation": self.validation,
            },
        }
        parts = {
            "procedure": networks,
            "classifier": self.classifier.to_arrays(),
            "norm": vars(self.norm),
        }
        arrays = {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}
        Archive("model", description, arrays).write(path)


@contextmanager
def opened_model(path: PathLike, device: str = "auto") -> Iterator[Model]:
    archive = read_archive(path, "model")
    description = archive.description

    def arrays_of(part: str) -> Arrays:
        own = (name for name in archive.arrays if name.startswith(f"{part}."))
        return {name.removeprefix(f"{part}."): archive.arrays[name] for name in own}

    with ExitStack() as stack:
        with understanding(path):
            card, version = Card(**description["card"]), description["package_version"]
            if card.task != TASK:
                raise InputError(f"{path} is a model for {card.task}, not for {TASK}")
            entry, settings = description["classifier"], description["settings"]
            if entry["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} is from DeepRegister {version}; update to open it")
            unpacked = Procedure.unpacked(entry["procedure"], arrays_of("procedure"), device)
            model = Model(
                stack.enter_context(unpacked),
                entry["is_flat"],
                np.array(entry["reference"]),
                entry["statistics"],
                METHODS[settings["method"]].from_arrays(arrays_of("classifier")),
                Norm(**arrays_of("norm")),
                card,
                settings,
                entry["validation"],
                version,
            )
        yield model
