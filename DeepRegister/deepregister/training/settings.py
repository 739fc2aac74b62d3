"""Training settings: the one definition behind the panel and the shell."""

import math
from dataclasses import dataclass

from ..errors import InputError
from ..settings import check_settings, setting


@dataclass(frozen=True)
class TrainingSettings:
    """How to train a registration network."""

    architecture: str = setting("published", "The network to train.", ("published",))
    minutes: float = setting(15.0, "Train for at most this long, in this run.")
    steps: int = setting(30_000, "Stop after this many batches in all, earlier runs included.")
    width: float = setting(
        0.0, "Scales the channels: 1 is the paper's network; 0 suits the device and the time."
    )
    spacing_mm: float = setting(
        0.0, "The voxel size that the network sees; 0 suits the scans, the device and the time."
    )
    affine_head: bool = setting(True, "Predict an affine transform beside the deformation.")
    similarity: str = setting(
        "local_ncc",
        "What the loss compares; the paper uses mse.",
        ("mse", "ncc", "local_ncc", "mutual_information", "mind"),
    )
    affine_weight: float = setting(1e-6, "α: the weight of the affine's L1 distance from identity.")
    spacing_weight: float = setting(1e-6, "β: the weight of the spacings' L1 distance from 1.")
    smoothness: float = setting(
        0.2, "The weight of the deformation's squared gradient; the paper has none."
    )
    learning_rate: float = setting(1e-3, "Adam's first learning rate.")
    batch_size: int = setting(2, "Pairs in each step.")
    augment: bool = setting(True, "Vary the pose of the training pairs a little.")
    average_weights: bool = setting(True, "Validate and keep a running average of the weights.")
    seed: int = setting(0, "Sets the first weights, the split and the order of the pairs.")
    notes: str = setting("", "Text for the model's card: what the scans show, credit, licence.")
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        check_settings(self)
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value < math.inf:
                raise InputError(f"{name} is {value}, but must be finite and not negative")
        for name in ("minutes", "steps", "learning_rate", "batch_size"):
            if getattr(self, name) == 0:
                raise InputError(f"{name} must be more than 0")
        if self.width > 4:
            raise InputError(f"width is {self.width}; it is a factor, from above 0 to 4")
