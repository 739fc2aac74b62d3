"""What the pipeline finds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .geometry.transform import Transform
    from .rigid.fcm import FcmResult


@dataclass(frozen=True)
class Verdict:
    """Whether the images match after registration; if not, `message` says what to try."""

    succeeded: bool
    score: float
    message: str


@dataclass(frozen=True)
class StageOutcome:
    """The whole transform as it stood after the stage, and the time that the stage took."""

    name: str  # fcm, rigid, affine, network, deformable or corrections
    transform: "Transform"
    seconds: float


@dataclass(frozen=True)
class GuideFit:
    """How well the guides were obeyed. They steered, so this says nothing of accuracy."""

    count: int
    largest_miss_mm: float
    tolerance_mm: float

    @property
    def met(self) -> bool:
        return self.largest_miss_mm <= self.tolerance_mm


@dataclass(frozen=True)
class Outcome:
    """`transform` is in the exported form: an affine, or a field without folds and an affine."""

    transform: "Transform"
    stages: tuple[StageOutcome, ...]
    verdict: Verdict
    fcm: "FcmResult | None"  # None when the start was given
    similarity: str | None  # the measure that the refinement used, if it ran
    device: str
    notes: tuple[str, ...] = ()  # for the user, such as that the GPU ran out of memory
    guides: GuideFit | None = None
