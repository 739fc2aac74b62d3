"""How a classifier's deformations and regions are made, in training and in prediction alike."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..api import register
from ..evaluation.truth import placed_labels
from ..files.labels import LabelMap, LabelSource
from ..files.presets import with_values
from ..geometry.image import Image
from ..networks.archive import model_file
from ..networks.weights import Arrays
from ..progress import Progress, silent
from ..result import RegistrationResult
from ..settings import RegistrationSettings
from .anatomy import Anatomy

STEERING = ("fixed_mask", "moving_mask", "initial")


@dataclass(frozen=True)
class Procedure:
    registration: RegistrationSettings
    steering: tuple[str, ...]  # those of STEERING that every pair has
    source: str  # of the regions: labels, atlas or blocks
    atlas: str = ""
    regions: tuple[str, ...] = ()

    @property
    def needs(self) -> tuple[str, ...]:
        """What each pair must have beside its scans."""
        return self.steering + ("fixed_labels",) * (self.source == "labels")

    def register(
        self, fixed: Image, moving: Image, given: Mapping[str, Any], progress: Progress = silent
    ) -> RegistrationResult:
        """Labels are not passed on: they never steer the registration."""
        steering = {role: given[role] for role in self.steering}
        return register(fixed, moving, self.registration, **steering, progress=progress)

    def labels(self, fixed: Image, given: LabelSource | None) -> LabelMap | None:
        """The atlas's if there is one, and else the `given` ones."""
        if self.atlas:
            from ..atlas.api import segment  # most classifiers need neither it nor its imports

            return segment(fixed, model=self.atlas, device=self.registration.device).labels
        return None if given is None else placed_labels(given, fixed.grid, "the fixed labels")

    def anatomy(self, fixed: Image, labels: LabelMap | None) -> Anatomy:
        if labels is None or self.source == "blocks":
            return Anatomy.of_image(fixed)
        return Anatomy.of_labels(fixed, labels, self.regions)

    def settings_for_the_record(self) -> dict[str, Any]:
        values = asdict(self.registration)
        return {name: value for name, value in values.items() if name not in ("model", "device")}

    def packed(self) -> tuple[dict[str, Any], Arrays]:
        """For the model's file. Its networks go in whole: their files may move or be retrained."""
        description = {
            "registration": self.settings_for_the_record(),
            "steering": self.steering,
            "source": self.source,
            "regions": self.regions,
        }
        networks = {"network": self.registration.model, "atlas": self.atlas}
        return description, {
            role: np.fromfile(model_file(name), np.uint8) for role, name in networks.items() if name
        }

    @classmethod
    @contextmanager
    def unpacked(
        cls, description: dict[str, Any], networks: Arrays, device: str
    ) -> Iterator["Procedure"]:
        with tempfile.TemporaryDirectory(prefix="deepregister-") as folder:
            files = {}
            for role in networks.keys() & {"network", "atlas"}:
                files[role] = str(Path(folder, f"{role}.safetensors"))
                networks[role].tofile(files[role])
            values = description["registration"] | {"model": files.get("network"), "device": device}
            yield cls(
                with_values(RegistrationSettings(), values),
                tuple(description["steering"]),
                description["source"],
                files.get("atlas", ""),
                tuple(description["regions"]),
            )
