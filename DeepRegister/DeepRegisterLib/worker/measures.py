"""Measures a transform by a pair's landmarks and segments."""

from dataclasses import replace

from deepregister.evaluation.evidence import Evaluation
from deepregister.evaluation.labels import label_scores
from deepregister.evaluation.truth import LabelPairs, pair_landmarks, read_truth_labels
from deepregister.files.labels import LabelMap
from deepregister.geometry.transform import Transform
from deepregister.result import RegistrationResult

from ..messages import Pair, Scan, Segments
from .convert import toLabelMap, toLandmarks
from .moving import Moving, carriedSegments


class Judge:
    """Raises `InputError` at once if the landmarks or the segments do not pair up.

    What only the moving scan has is carried along, and not compared.
    """

    def __init__(self, pair: Pair) -> None:
        self._fixed, self.moving = pair.fixed, Moving(pair.moving, pair.bend)
        shown, self._landmarks = self.moving.shown, None
        if pair.fixed.landmarks:
            points = toLandmarks(pair.fixed.landmarks), toLandmarks(shown.landmarks)
            self._landmarks = pair_landmarks(*points, pair.fixed.image.grid, shown.image.grid)
        self._labels, self._structures = self._labelsWith(shown)

    def resultOf(self, toOwn: Transform) -> RegistrationResult:
        scan = self.moving
        return RegistrationResult(self._fixed.image, scan.shown.image, scan.toShown(toOwn))

    def measure(
        self, result: RegistrationResult, toOwn: Transform, warped: Segments | None = None
    ) -> Evaluation:
        """Without fixed segments, the moving ones, `warped` if that is done, have the Jacobians."""
        structures, labels = self._structures, self.moving.own.labels
        if structures is None and labels:
            structures = toLabelMap(warped or carriedSegments(labels, toOwn, result.fixed.grid))
        evaluation = result.measure(self._landmarks, self._labels, structures=structures)
        return self._withOwnDice(evaluation, toOwn)

    def _labelsWith(self, moving: Scan) -> tuple[LabelPairs | None, LabelMap | None]:
        if self._fixed.labels is None:
            return None, None
        labels = toLabelMap(self._fixed.labels), toLabelMap(moving.labels)
        return read_truth_labels(*labels, self._fixed.image.grid, moving.image.grid)

    def _withOwnDice(self, evaluation: Evaluation, toOwn: Transform) -> Evaluation:
        """Score the segments that the user gets, not those that were bent and carried again."""
        if self.moving.shown is self.moving.own or not (shown := evaluation.labels):
            return evaluation
        pairs = self._labelsWith(self.moving.own)[0]
        assert pairs
        own = label_scores(pairs, toOwn, self._fixed.image.grid)
        before = {score.name: score.before for score in shown.labels}
        scores = [replace(score, before=before[score.name]) for score in own.labels]
        return replace(evaluation, labels=replace(own, before=shown.before, labels=scores))
