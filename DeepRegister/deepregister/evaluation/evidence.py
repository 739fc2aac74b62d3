"""All measures of one transform."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..settings import Review
from .checks import run_checks
from .consistency import Consistency
from .jacobian import JacobianSummary
from .labels import LabelScores
from .landmarks import LandmarkErrors
from .regions import RegionChange
from .truth import LabelPairs, LandmarkPairs


@dataclass(frozen=True)
class Evaluation:
    """The measures, and the paired landmarks and labels on which they were taken."""

    jacobian: JacobianSummary
    landmarks: LandmarkErrors | None = None
    labels: LabelScores | None = None
    landmark_pairs: LandmarkPairs | None = None
    label_pairs: LabelPairs | None = None
    structures: list[RegionChange] | None = None
    consistency: Consistency | None = None
    review: Review = field(default_factory=Review)
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether every check that could be made is within its tolerance."""
        return all(check["passed"] for check in self.to_dict()["checks"])

    def to_dict(self) -> dict[str, Any]:
        """The measures as they stand in `result.json`."""
        measures = {
            "jacobian": self.jacobian,
            "landmarks": self.landmarks,
            "labels": self.labels,
            "consistency": self.consistency and self.consistency.summary,
            "review": self.review,
        }
        summary: dict[str, Any] = {
            name: None if value is None else asdict(value) for name, value in measures.items()
        }
        summary["structures"] = self.structures and list(map(asdict, self.structures))
        return summary | {"checks": run_checks(summary, self.review)}
