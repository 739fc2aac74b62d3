"""A transform with its two images. What follows from them is computed when it is asked for."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from . import __version__
from .corrections import NO_CORRECTIONS, Corrections
from .evaluation.consistency import Consistency
from .evaluation.evidence import Evaluation
from .evaluation.jacobian import JacobianSummary, jacobian_map
from .evaluation.labels import label_scores
from .evaluation.landmarks import landmark_errors
from .evaluation.mixups import mixup_notes
from .evaluation.regions import regional_change
from .evaluation.truth import LabelPairs, LandmarkPairs, pair_landmarks, read_truth_labels
from .files import results
from .files.atomic import write_text
from .files.images import rectangular, write_image
from .files.labels import LabelMap, LabelSource
from .files.landmarks import LandmarkSource
from .files.paths import PathLike
from .files.transforms import write_transform
from .followers import Follower, read_followers
from .geometry.image import Image
from .geometry.transform import Transform
from .outcome import Outcome
from .progress import Progress, silent
from .report.page import render_report
from .reversal import check_consistency
from .saving import result_folder
from .settings import RegistrationSettings, Review
from .warping import background, warp_image

CONSISTENCY = "consistency.nrrd"
ALL_STEERED_NOTE = (
    "Every landmark lies on a guide, so no landmark error is reported: "
    "a point that steered the registration cannot test it."
)


@dataclass(frozen=True, eq=False, repr=False)
class RegistrationResult:
    """`transform` maps fixed points to moving points.

    `outcome` and `settings` are None for a transform that was found elsewhere. `inputs` has the
    files that were read, by role: the report shows the names of `fixed` and `moving`. `masks`,
    `initial` and `corrections` are what the registration was given.
    """

    fixed: Image
    moving: Image
    transform: Transform
    outcome: Outcome | None = None
    settings: RegistrationSettings | None = None
    inputs: dict[str, Path] = field(default_factory=dict)
    masks: tuple[Image | None, Image | None] = (None, None)
    initial: Transform | None = None
    corrections: Corrections = NO_CORRECTIONS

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

    def consistency(self, progress: Progress = silent) -> Consistency:
        """Register the other way round, and map how far each point misses its way home."""
        return check_consistency(self, progress)

    def evaluate(
        self,
        *,
        fixed_landmarks: LandmarkSource | None = None,
        moving_landmarks: LandmarkSource | None = None,
        fixed_labels: LabelSource | None = None,
        moving_labels: LabelSource | None = None,
        coordinates: str | None = None,
        review: Review | None = None,
        consistency: Consistency | None = None,
    ) -> Evaluation:
        """The Jacobian's range, and the errors of whichever landmarks and labels are given.

        Fixed labels, even alone, also give the Jacobian of each structure.
        """
        grids = self.fixed.grid, self.moving.grid
        landmarks = pair_landmarks(fixed_landmarks, moving_landmarks, *grids, coordinates)
        labels, structures = read_truth_labels(fixed_labels, moving_labels, *grids)
        return self.measure(
            landmarks, labels, structures=structures, review=review, consistency=consistency
        )

    def measure(
        self,
        landmarks: LandmarkPairs | None,
        labels: LabelPairs | None,
        *,
        structures: LabelMap | None = None,
        review: Review | None = None,
        consistency: Consistency | None = None,
    ) -> Evaluation:
        """`evaluate`, for landmarks and labels that were checked before the registration."""
        kept = landmarks and landmarks.apart_from(self.transform.guides_mm, self.fixed.grid)
        structures = structures or (labels.fixed if labels else None)
        notes: tuple[str, ...] = (ALL_STEERED_NOTE,) if landmarks and not kept else ()
        if kept and self.succeeded is not False:
            notes = mixup_notes(kept, self.transform, self.fixed.grid, self.moving.grid)
        return Evaluation(
            JacobianSummary.of(self.jacobian),
            None if kept is None else landmark_errors(kept, self.transform),
            None if labels is None else label_scores(labels, self.transform, self.fixed.grid),
            kept,
            labels,
            None if structures is None else regional_change(self.jacobian, structures),
            consistency,
            review or Review(),
            notes,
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
            "notes": [*(self.outcome.notes if self.outcome else ()), *evaluation.notes],
            "corrections": self.corrections.to_dict(),
            "guides": self._guides(),
            "stiffness": self.transform.stiffness,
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
        self,
        folder: PathLike,
        evaluation: Evaluation | None = None,
        *,
        overwrite: bool = False,
        also_move: Sequence[PathLike | Follower] = (),
    ) -> None:
        """Write the transform, the warped image, `result.json` and the report: all, or none.

        Each file in `also_move` follows the moving scan, as `moved_NAME`.
        """
        followers = read_followers(also_move, self.fixed, self.moving)
        evaluation = evaluation or self.evaluate()
        names = output_names(followers, consistency=evaluation.consistency is not None)
        inputs = [*self.inputs.values(), *(follower.source for follower in followers)]
        grid = rectangular(self.fixed.grid)
        with result_folder(folder, names, overwrite, inputs) as staging:
            write_transform(self.transform, staging / results.TRANSFORM, self.fixed.grid)
            warped = (
                self.warped
                if grid is self.fixed.grid
                else warp_image(self.moving, self.transform, grid)
            )
            write_image(warped, staging / results.WARPED)
            for follower in followers:
                follower.write(self.transform, staging / follower.name)
            self.write_findings(staging, evaluation, names)

    def write_findings(self, folder: Path, evaluation: Evaluation, names: Sequence[str]) -> None:
        """Write the report, any consistency map, and `result.json`, which lists `names`."""
        if evaluation.consistency:
            write_image(evaluation.consistency.map, folder / CONSISTENCY)
        self.write_report(folder / results.REPORT, evaluation)
        results.write_summary(self.to_dict(evaluation) | {"files": list(names)}, folder)

    def _guides(self) -> dict[str, Any] | None:
        if not len(self.transform.guides_mm):
            return None
        fit = self.outcome and self.outcome.guides
        return {
            "count": fit.count if fit else 0,
            "largest_miss_mm": fit and fit.largest_miss_mm,
            "met": fit and fit.met,
            "steered_mm": self.transform.guides_mm.tolist(),
        }

    def _describe(self, role: str, image: Image) -> dict[str, Any]:
        """Only the file's own name: folders are often named after patients."""
        return {
            "name": self.inputs[role].name if role in self.inputs else None,
            "size": image.grid.shape[::-1][: image.dimension],
            "spacing_mm": image.grid.spacing_mm[::-1][: image.dimension].tolist(),
        }

    def _course(self, landmarks: LandmarkPairs | None) -> dict[str, Any]:
        if (outcome := self.outcome) is None:
            return {"stages": []}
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
            "seconds": sum(stage.seconds for stage in outcome.stages),
            "match_score": float(outcome.verdict.score),
            "device": outcome.device,
            "similarity": outcome.similarity,
            "fcm": None if outcome.fcm is None else outcome.fcm.to_dict(),
        }


def output_names(followers: Sequence[Follower], consistency: bool) -> list[str]:
    """The files that `save` writes."""
    return [*results.FILES, *[CONSISTENCY] * consistency, *(item.name for item in followers)]
