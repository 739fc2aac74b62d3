"""Registration settings: the one definition behind the panel, the shell and presets."""

import math
import re
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import InputError

STAGES = ("fcm", "rigid", "affine", "deformable")
STIFFNESSES = ("soft", "normal", "firm", "stiff")


def setting(default: Any, help: str, choices: tuple[str, ...] = ()) -> Any:
    """A dataclass field that carries its description and its allowed values."""
    return field(default=default, metadata={"help": help, "choices": choices})


def check_settings(settings: Any) -> None:
    """Refuse values of the wrong type, or outside their field's choices."""
    for definition in fields(settings):
        value, choices = getattr(settings, definition.name), definition.metadata["choices"]
        if choices and value not in choices:
            raise InputError(f"{definition.name} is {value!r}; choose from {', '.join(choices)}")
        expected: Any = definition.type
        whole_number_for_float = type(value) is int and isinstance(0.0, expected)
        if not (isinstance(value, expected) or whole_number_for_float):
            name = getattr(expected, "__name__", expected)
            raise InputError(f"{definition.name} is {value!r}, but must be of type {name}")


@dataclass(frozen=True)
class RegistrationSettings:
    """What to run. The defaults suit any pair of scans."""

    until: str = setting("deformable", "The last stage to run.", STAGES)
    start: str = setting(
        "search",
        "Search all poses for the start, or trust the pose in the image headers.",
        ("search", "headers"),
    )
    rigid_method: str = setting(
        "mutual_information",
        "How the rigid stage improves the start: by intensities, or by surfaces (ICP).",
        ("mutual_information", "icp"),
    )
    similarity: str = setting(
        "auto",
        "What the deformable stage matches; auto chooses from the images.",
        ("auto", "mse", "ncc", "local_ncc", "combined", "mutual_information", "mind"),
    )
    stiffness: str = setting(
        "normal",
        "How strongly the deformation resists bending: soft follows finer detail, and more noise.",
        STIFFNESSES,
    )
    model: str | None = setting(None, "A trained network to run before the refinement.")
    refine: bool = setting(True, "Refine the deformation on this pair.")
    network_only: bool = setting(False, "Run only the network, from the pose in the headers.")
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        check_settings(self)
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise InputError(f"device is {self.device!r}; choose auto, cpu, cuda or cuda:N")
        if self.network_only and self.until != "deformable":
            raise InputError(f"network_only runs no {self.until} stage; leave one of the two out")
        without_refinement = self.network_only or (self.until == "deformable" and not self.refine)
        if without_refinement and not self.model:
            raise InputError("a deformable registration without refinement needs a model")


@dataclass(frozen=True)
class Review:
    """What a result is checked against, and whose it is."""

    mean_tolerance_mm: float = setting(2.0, "The largest mean landmark error that passes.")
    max_tolerance_mm: float = setting(5.0, "The largest error of any one landmark that passes.")
    case_name: str = setting("", "The case's name, for the report.")
    reviewer: str = setting("", "Who reviews the result, for the report.")

    def __post_init__(self) -> None:
        check_settings(self)
        for name in ("mean_tolerance_mm", "max_tolerance_mm"):
            if not 0 < (value := getattr(self, name)) < math.inf:
                raise InputError(f"{name} is {value}, but must be a positive number")
