"""The transforms of a 4D scan. What follows from them is computed when it is asked for."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..errors import InputError
from ..evaluation.checks import landmark_checks
from ..evaluation.landmarks import landmark_errors
from ..evaluation.mixups import mixup_notes
from ..evaluation.truth import LandmarkPairs, pair_landmarks
from ..files import results
from ..files.atomic import write_text
from ..files.labels import LabelMap, write_labels
from ..files.landmarks import LandmarkSource
from ..files.paths import PathLike
from ..files.tables import write_table
from ..files.transforms import write_transform
from ..geometry.image import Image
from ..geometry.transform import Transform
from ..outcome import Outcome, Verdict
from ..report.sequence import render_sequence_report
from ..saving import result_folder
from ..settings import RegistrationSettings, Review
from . import contours
from .motion import StructureMotion, structure_motion

UNION, MOTION = "union.seg.nrrd", "motion.csv"
MOTION_COLUMNS = (
    *("structure", "frame", "x_mm", "y_mm", "z_mm"),
    *("dx_mm", "dy_mm", "dz_mm", "distance_mm", "volume_ml"),
)
FrameLandmarks = Sequence[LandmarkPairs | None]


@dataclass(frozen=True, eq=False, repr=False)
class SequenceResult:
    """The reference frame is the fixed image of every registration, and has no outcome.

    `inputs` are the files that were read, and `names` those of the frames, if each had its own.
    """

    frames: list[Image]
    reference: int
    outcomes: list[Outcome | None]
    settings: RegistrationSettings
    labels: LabelMap | None = None
    inputs: list[Path] = field(default_factory=list)
    names: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"SequenceResult(succeeded={self.succeeded}, message={self.message!r})"

    @cached_property
    def transforms(self) -> list[Transform]:
        """From the reference's points to each frame's."""
        identity = Transform.from_matrix(np.eye(4), self.frames[self.reference].dimension)
        return [outcome.transform if outcome else identity for outcome in self.outcomes]

    @property
    def verdicts(self) -> list[Verdict]:
        itself = Verdict(True, 1.0, "This is the reference.")
        return [outcome.verdict if outcome else itself for outcome in self.outcomes]

    @property
    def succeeded(self) -> bool:
        return all(verdict.succeeded for verdict in self.verdicts)

    @property
    def message(self) -> str:
        failed = [index for index, verdict in enumerate(self.verdicts) if not verdict.succeeded]
        if not failed:
            return f"Every frame matches frame {self.reference}."
        numbers = f"Frame{'s' * (len(failed) > 1)} {', '.join(map(str, failed))}"
        return f"{numbers}: {self.verdicts[failed[0]].message}"

    def labels_on(self, index: int) -> LabelMap:
        """The contours on a frame, on that frame's grid."""
        if self.labels is None:
            raise InputError("the sequence was registered without labels")
        if index not in self._carried:
            grid = self.frames[index].grid
            self._carried[index] = contours.carried(self.labels, self.transforms[index], grid)
        return self._carried[index]

    @cached_property
    def _carried(self) -> dict[int, LabelMap]:
        return {}

    @cached_property
    def union(self) -> LabelMap | None:
        """Each structure's internal target volume, on the reference's grid."""
        if (labels := self.labels) is None:
            return None
        grid = self.frames[self.reference].grid
        return contours.union(
            self.labels_on(index)
            if frame.grid.matches(grid)
            else contours.carried(labels, self.transforms[index], grid)
            for index, frame in enumerate(self.frames)
        )

    @cached_property
    def motion(self) -> list[StructureMotion]:
        if self.labels is None or self.union is None:
            return []
        return structure_motion(self.labels, self.union, self.transforms)

    def motion_rows(self) -> list[dict[str, Any]]:
        """The content of `motion.csv`: one row for each structure and frame."""
        return [
            dict(zip(MOTION_COLUMNS, [item.name, frame, *row], strict=True))
            for item in self.motion
            for frame, row in enumerate(_table(item).tolist())
        ]

    def to_dict(
        self, landmarks: FrameLandmarks = (), review: Review | None = None
    ) -> dict[str, Any]:
        """The content of `result.json`. `landmarks` come from `pair_frame_landmarks`."""
        review = review or Review()
        frames = [
            self._frame(index, landmarks[index] if landmarks else None)
            for index in range(len(self.frames))
        ]
        errors = [frame["landmarks"] for frame in frames if frame["landmarks"]]
        overall = {
            side: {
                "mean_mm": float(np.mean([each[side]["mean_mm"] for each in errors])),
                "max_mm": max(each[side]["max_mm"] for each in errors),
            }
            for side in ("before", "after")
            if errors
        }
        return {
            "format_version": results.FORMAT_VERSION,
            "deepregister_version": __version__,
            "succeeded": self.succeeded,
            "message": self.message,
            "notes": self._notes(landmarks),
            "reference": self.reference,
            "dimension": self.frames[self.reference].dimension,
            "settings": asdict(self.settings),
            "seconds": sum(frame["seconds"] for frame in frames),
            "frames": frames,
            "landmarks": overall or None,
            "review": asdict(review),
            "checks": landmark_checks(overall, review),
            "structures": list(map(_structure, self.motion)),
        }

    def write_report(
        self, path: PathLike, landmarks: FrameLandmarks = (), review: Review | None = None
    ) -> None:
        write_text(path, render_sequence_report(self, self.to_dict(landmarks, review)))

    def save(
        self,
        folder: PathLike,
        landmarks: FrameLandmarks = (),
        review: Review | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write the transforms, any contours and their motion, and the report: all, or none."""
        count, grid = len(self.frames), self.frames[self.reference].grid
        names = output_names(count, self.labels is not None)
        with result_folder(folder, names, overwrite, self.inputs) as staging:
            for name, transform in zip(_transform_names(count), self.transforms, strict=True):
                write_transform(transform, staging / name, grid)
            if self.union:
                for index, name in enumerate(_label_names(count)):
                    write_labels(_named(self.labels_on(index)), staging / name)
                write_labels(self.union, staging / UNION)
                rows = (list(row.values()) for row in self.motion_rows())
                write_table(staging / MOTION, MOTION_COLUMNS, rows)
            self.write_report(staging / results.REPORT, landmarks, review)
            results.write_summary(self.to_dict(landmarks, review) | {"files": names}, staging)

    def _notes(self, landmarks: FrameLandmarks) -> list[str]:
        notes = [note for outcome in self.outcomes if outcome for note in outcome.notes]
        for index, pairs in enumerate(landmarks):
            if pairs and self.verdicts[index].succeeded:
                grids = self.frames[self.reference].grid, self.frames[index].grid
                found = mixup_notes(pairs, self.transforms[index], *grids)
                notes += [f"Frame {index}: {note}" for note in found]
        return list(dict.fromkeys(notes))

    def _frame(self, index: int, pairs: LandmarkPairs | None) -> dict[str, Any]:
        outcome, verdict = self.outcomes[index], self.verdicts[index]
        errors = pairs and landmark_errors(pairs, self.transforms[index])
        return {
            "name": self.names[index] if self.names else None,
            "succeeded": bool(verdict.succeeded),
            "match_score": float(verdict.score),
            "seconds": sum(stage.seconds for stage in outcome.stages) if outcome else 0.0,
            "landmarks": errors
            and {"before": asdict(errors.before), "after": asdict(errors.after)},
        }


def pair_frame_landmarks(
    sources: Sequence[LandmarkSource],
    frames: Sequence[Image],
    reference: int,
    coordinates: str | None = None,
) -> FrameLandmarks:
    """From one list of points for each frame, the pairs on which each transform is measured."""
    if len(sources) != len(frames):
        raise InputError(f"there are {len(frames)} frames, but landmarks for {len(sources)}")
    fixed, grid = sources[reference], frames[reference].grid
    return [
        None if index == reference else pair_landmarks(fixed, source, grid, frame.grid, coordinates)
        for index, (source, frame) in enumerate(zip(sources, frames, strict=True))
    ]


def output_names(frame_count: int, with_labels: bool) -> list[str]:
    """The files that `save` writes."""
    followed = [*_label_names(frame_count), UNION, MOTION] if with_labels else []
    return [results.SUMMARY, results.REPORT, *_transform_names(frame_count), *followed]


def _transform_names(count: int) -> list[str]:
    return [f"transform_{index:03}.h5" for index in range(count)]


def _label_names(count: int) -> list[str]:
    return [f"labels_{index:03}.seg.nrrd" for index in range(count)]


def _named(labels: LabelMap) -> LabelMap:
    """A segmentation file needs names."""
    segments = (replace(item, name=item.name or str(item.value)) for item in labels.segments)
    return replace(labels, segments=tuple(segments))


def _table(item: StructureMotion) -> np.ndarray:
    columns = item.centroids_mm, item.shifts_mm, item.distances_mm, item.volumes_ml
    return np.column_stack(columns).round(4) + 0.0  # and no negative zero


def _structure(item: StructureMotion) -> dict[str, Any]:
    return {
        "name": item.name,
        "color": item.color,
        "peak_to_peak_mm": item.peak_to_peak_mm,
        "range_dx_dy_dz_mm": np.ptp(item.shifts_mm, axis=0).tolist(),
        "union_ml": item.union_ml,
        "centroids_mm": item.centroids_mm.tolist(),
        "volumes_ml": item.volumes_ml.tolist(),
    }
