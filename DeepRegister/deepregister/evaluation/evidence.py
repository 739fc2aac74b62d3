"""All measures of one transform."""

from dataclasses import asdict, dataclass
from typing import Any

from .jacobian import JacobianSummary
from .labels import LabelScores
from .landmarks import LandmarkErrors
from .truth import LabelPairs, LandmarkPairs


@dataclass(frozen=True)
class Evaluation:
    """The measures, and the paired landmarks and labels on which they were taken."""

    jacobian: JacobianSummary
    landmarks: LandmarkErrors | None = None
    labels: LabelScores | None = None
    landmark_pairs: LandmarkPairs | None = None
    label_pairs: LabelPairs | None = None

    def to_dict(self) -> dict[str, Any]:
        """The measures as they stand in `result.json`."""
        measures = {"jacobian": self.jacobian, "landmarks": self.landmarks, "labels": self.labels}
        return {name: None if value is None else asdict(value) for name, value in measures.items()}
