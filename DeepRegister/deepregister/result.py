"""A transform with its two images. What follows from them is computed when it is asked for."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from . import __version__
from .evaluation.evidence import Evaluation
from .evaluation.jacobian import JacobianSummary, jacobian_map
from .evaluation.labels import label_scores
from .evaluation.landmarks import landmark_errors
from .evaluation.truth import LabelPairs, LandmarkPairs, pair_labels, pair_landmarks
from .files import results
from .files.atomic import atomic_folder, write_text
from .files.images import rectangular, write_image
from .files.labels import LabelSource
from .files.landmarks import LandmarkSource
from .files.paths import PathLike
from .files.transforms import write_transform
from .geometry.image import Image
from .geometry.transform import Transform
from .outcome import Outcome
from .report.page import render_report
from .settings import RegistrationSettings
from .warping import background, warp_image


@dataclass(frozen=True, eq=False, repr=False)
class RegistrationResult:
    """`transform` maps fixed points to moving points.

    `outcome` and `settings` are None for a transform that was found elsewhere. `inputs` has the
    files that were read, by role: the report shows the names of `fixed` and `moving`.
    """

    fixed: Image
    moving: Image
    transform: Transform
    outcome: Outcome | None = None
    settings: RegistrationSettings | None = None
    inputs: dict[str, Path] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"RegistrationResult(succeeded={self.succeeded}, message={self.message!r})"

    @property
    def succeeded(self) -> bool | None:
        """Whether the images match now. None for a transform that was found elsewhere."""
        return None if self.outcome is None else bool(self.outcome.verdict.succeeded)

    @property
    def message(self) -> str:
        return "" if self.outcome is None else self.outcome.verdict.message

    @cached_property
    def warped(self) -> Image:
        """The moving image on the fixed image's grid."""
        return warp_image(self.moving, self.transform, self.fixed.grid)

    @cached_property
    def jacobian(self) -> Image:
        """The Jacobian determinant on the fixed image's grid."""
        return jacobian_map(self.transform, self.fixed.grid)

    def evaluate(
        self,
        *,
        fixed_landmarks: LandmarkSource | None = None,
        moving_landmarks: LandmarkSource | None = None,
        fixed_labels: LabelSource | None = None,
        moving_labels: LabelSource | None = None,
        coordinates: str | None = None,
    ) -> Evaluation:
        """The Jacobian's range, and the errors of whichever landmarks and labels are given."""
        grids = self.fixed.grid, self.moving.grid
        return self.measure(
            pair_landmarks(fixed_landmarks, moving_landmarks, *grids, coordinates),
            pair_labels(fixed_labels, moving_labels, *grids),
        )

    def measure(self, landmarks: LandmarkPairs | None, labels: LabelPairs | None) -> Evaluation:
        """`evaluate`, for landmarks and labels that were checked before the registration."""
        return Evaluation(
            JacobianSummary.of(self.jacobian),
            None if landmarks is None else landmark_errors(landmarks, self.transform),
            None if labels is None else label_scores(labels, self.transform, self.fixed.grid),
            landmarks,
            labels,
        )

    def to_dict(self, evaluation: Evaluation | None = None) -> dict[str, Any]:
        """The content of `result.json`."""
        evaluation = evaluation or self.evaluate()
        return {
            "format_version": results.FORMAT_VERSION,
            "deepregister_version": __version__,
            "succeeded": self.succeeded,
            "message": self.message,
            "fixed": self._describe("fixed", self.fixed),
            "moving": self._describe("moving", self.moving),
            "settings": None if self.settings is None else asdict(self.settings),
            **self._course(evaluation.landmark_pairs),
            "linear": self.transform.is_linear,
            "affine_lps": self.transform.matrix.tolist(),
            "outside_value": background(self.moving),
            **evaluation.to_dict(),
        }

    def write_report(
        self,
        path: PathLike,
        evaluation: Evaluation | None = None,
        facts: dict[str, Any] | None = None,
    ) -> None:
        """Write the self-contained HTML report, in the place of any file at `path`.

        For a transform found earlier, `facts` gives back entries of that run's `to_dict()`, such
        as `succeeded`, `message` and `stages`.
        """
        evaluation = evaluation or self.evaluate()
        write_text(path, render_report(self, evaluation, self.to_dict(evaluation) | (facts or {})))

    def save(
        self, folder: PathLike, evaluation: Evaluation | None = None, *, overwrite: bool = False
    ) -> None:
        """Write the transform, the warped image, `result.json` and the report: all, or none."""
        results.check_folder(folder, overwrite=overwrite, inputs=self.inputs.values())
        evaluation = evaluation or self.evaluate()
        grid = rectangular(self.fixed.grid)
        with atomic_folder(Path(folder).expanduser(), last=results.SUMMARY) as staging:
            write_transform(self.transform, staging / results.TRANSFORM, self.fixed.grid)
            warped = (
                self.warped
                if grid is self.fixed.grid
                else warp_image(self.moving, self.transform, grid)
            )
            write_image(warped, staging / results.WARPED)
            self.write_report(staging / results.REPORT, evaluation)
            results.write_summary(self.to_dict(evaluation), staging)

    def _describe(self, role: str, image: Image) -> dict[str, Any]:
        """Only the file's own name: folders are often named after patients."""
        return {
            "name": self.inputs[role].name if role in self.inputs else None,
            "size": image.grid.shape[::-1][: image.dimension],
            "spacing_mm": image.grid.spacing_mm[::-1][: image.dimension].tolist(),
        }

    def _course(self, landmarks: LandmarkPairs | None) -> dict[str, Any]:
        if (outcome := self.outcome) is None:
            return {"stages": [], "notes": []}
        stages = [
            {
                "name": stage.name,
                "seconds": stage.seconds,
                "landmark_mean_mm": landmarks
                and landmark_errors(landmarks, stage.transform).after.mean_mm,
            }
            for stage in outcome.stages
        ]
        return {
            "stages": stages,
            "notes": list(outcome.notes),
            "seconds": sum(stage.seconds for stage in outcome.stages),
            "match_score": float(outcome.verdict.score),
            "device": outcome.device,
            "similarity": outcome.similarity,
            "fcm": None if outcome.fcm is None else outcome.fcm.to_dict(),
        }
