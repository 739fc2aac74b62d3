"""Training settings: the one definition behind the panel and the shell."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from ..errors import InputError
from ..settings import check_settings, setting


@dataclass(frozen=True)
class TrainingSettings:
    """How to train a registration network."""

    architecture: str = setting("pyramid", "The network to train.", ("pyramid", "published"))
    minutes: float = setting(15.0, "Train for at most this long, in this run.")
    steps: int = setting(
        0,
        "Stop after this many batches, earlier runs included; 0 is no limit, or the paper's 30000.",
    )
    width: float = setting(
        0.0, "Scales the channels: 1 is the paper's network, or the usual pyramid; 0 chooses."
    )
    spacing_mm: float = setting(
        0.0, "The voxel size that the network sees; 0 suits the scans, the memory and the time."
    )
    affine_head: bool = setting(True, "Predict an affine transform beside the deformation.")
    similarity: str = setting(
        "auto",
        "What the loss compares; auto suits scans of one modality, and the paper uses mse.",
        ("auto", "mse", "ncc", "local_ncc", "combined", "mutual_information", "mind"),
    )
    label_weight: float = setting(
        10.0, "The weight of the labels' overlap, for a pyramid; 0 leaves labels unread."
    )
    affine_weight: float = setting(1e-6, "α: the weight of the affine's L1 distance from identity.")
    spacing_weight: float = setting(1e-6, "β: the weight of the published spacings' L1 penalty.")
    smoothness: float = setting(
        0.2, "The weight of the deformation's squared gradient; the paper has none."
    )
    learning_rate: float = setting(0.0, "Adam's first learning rate; 0 suits the network.")
    batch_size: int = setting(0, "Pairs in each step, over all processes; 0 suits the memory.")
    augment: bool = setting(True, "Vary the training pairs a little.")
    average_weights: bool = setting(True, "Validate and keep a running average of the weights.")
    seed: int = setting(0, "Sets the first weights, the split and the order of the pairs.")
    notes: str = setting("", "Text for the model's card: what the scans show, credit, licence.")
    cache: str = setting("", "A folder that keeps the preprocessed scans for later runs.")
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        _check_limits(self)

    @property
    def reads_labels(self) -> bool:
        return self.architecture == "pyramid" and self.label_weight > 0

    def for_the_record(self) -> dict[str, Any]:
        """What files store, which is never a path."""
        return {name: value for name, value in asdict(self).items() if name != "cache"}


@dataclass(frozen=True)
class GeneralSettings:
    """How to train a network on generated images."""

    minutes: float = setting(240.0, "Train for at most this long, in this run.")
    steps: int = setting(0, "Stop after this many pairs, earlier runs included; 0 is no limit.")
    width: float = setting(1.0, "Scales the channels: 1 is the bundled model.")
    seed: int = setting(0, "Sets the first weights and the images.")
    notes: str = setting("", "Text for the model's card, such as its licence.")
    device: str = setting("auto", "Where to compute: auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        _check_limits(self)


def _check_limits(settings: TrainingSettings | GeneralSettings) -> None:
    check_settings(settings)
    for name, value in vars(settings).items():
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            raise InputError(f"{name} is {value}, but must be finite and not negative")
    if settings.minutes == 0:
        raise InputError("minutes must be more than 0")
    if settings.width > 4:
        raise InputError(f"width is {settings.width}; it is a factor, from above 0 to 4")
