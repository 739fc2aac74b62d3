"""How to train an atlas model: the one definition behind the panel and the shell."""

import math
from dataclasses import dataclass

from ..errors import InputError
from ..settings import check_settings, setting

METHODS = ("self_training", "deepatlas", "semi", "separate")


@dataclass(frozen=True)
class AtlasSettings:
    """How to train a segmentation network and a registration network together."""

    minutes: float = setting(15.0, "Train for this long; reading the scans comes on top.")
    steps: int = setting(0, "Plan for this many steps, unless the time ends first; 0 is no limit.")
    mirror: bool = setting(False, "The scans show left and right sides: mirror them to one.")
    recipe: str = setting(
        "ours",
        "The networks and optimisers: ours, or the paper's, which also turn augmentation off.",
        ("ours", "published"),
    )
    method: str = setting(
        "auto",
        "How unlabelled scans teach; auto is self_training, or deepatlas for the published recipe.",
        ("auto", *METHODS),
    )
    spacing_mm: float = setting(
        0.0, "The finest voxels that are segmented; 0 suits the scans, the memory and the time."
    )
    width: float = setting(1.0, "Scales the channels of both networks.")
    anatomy_weight: float = setting(3.0, "λa: the weight of the overlap under the registration.")
    supervised_weight: float = setting(3.0, "λsp: the weight of the overlap with given labels.")
    bending_weight: float = setting(
        0.03, "λr, in voxel units: the paper's 5,000 for brains is 0.03, its 20,000 for knees 0.12."
    )
    seed: int = setting(0, "Sets the first weights and the order of the scans.")
    notes: str = setting("", "Text for the model's card: what the scans show, credit, licence.")
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        check_settings(self)
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value < math.inf:
                raise InputError(f"{name} is {value}, but must be finite and not negative")
        if self.minutes == 0:
            raise InputError("minutes must be more than 0")
        if not 0 < self.width <= 4:
            raise InputError(f"width is {self.width}; it is a factor, from above 0 to 4")

    @property
    def chosen_method(self) -> str:
        if self.method != "auto":
            return self.method
        return "deepatlas" if self.recipe == "published" else "self_training"
