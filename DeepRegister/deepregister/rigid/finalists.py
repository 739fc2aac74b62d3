"""Chooses among the poses that the search ends with, and says when it has seen enough."""

import numpy as np

from .agreement import agreement_of_poses, match_score
from .matching import Matching

# When one pose stands out. By dimension, as in 2D outlines alone agree well.
CLEAR_LEAD = {2: 1.2, 3: 1.5}  # over the best other pose
CLEAR_LEAD_FORETOLD = 1.1
UNBEATABLE_EVIDENCE = 0.85
CLEAR_SCORE_UPRIGHT = {2: 0.22, 3: 0.15}  # for a pose that is turned about as the headers say
CLEAR_SCORE_TURNED = {2: 0.38, 3: 0.25}
UPRIGHT_CHORD = 0.6  # 35 degrees

SAME_SUBJECT = 0.45  # an edge correlation that two subjects seldom reach by chance
HEADERS_TRUST = 0.15  # of what the best pose leaves unexplained


class Finalists:
    """Poses and the evidence for each. The headers' own pose is always among them."""

    def __init__(self, matching: Matching) -> None:
        self._matching = matching
        self._poses, self._evidence = np.empty((0, 4, 4)), np.empty(0)
        self.add(matching.headers[None])

    def add(self, poses: np.ndarray) -> None:
        found = agreement_of_poses(self._matching, poses)
        # A small overlap counts against a pose picked from thousands, not against the headers'.
        excused = self._foretold(poses) & (found.overlap > 0.1) & (found.correlation > SAME_SUBJECT)
        evidence = np.where(excused, found.correlation, found.evidence)
        self._poses = np.concatenate([self._poses, poses])
        self._evidence = np.concatenate([self._evidence, evidence])

    def one_stands_out(self) -> bool:
        matching, best = self._matching, self._poses[self._evidence.argmax()]
        rivals = self._evidence[matching.distances_mm(self._poses, best) > matching.radius_mm / 3]
        lead = CLEAR_LEAD_FORETOLD if self._foretold(best) else CLEAR_LEAD[matching.dimension]
        if self._evidence.max() < min(lead * rivals.max(initial=0), UNBEATABLE_EVIDENCE):
            return False
        needed = CLEAR_SCORE_UPRIGHT if self._chord(best) < UPRIGHT_CHORD else CLEAR_SCORE_TURNED
        return match_score(matching, best) >= needed[matching.dimension]

    def winner(self) -> np.ndarray:
        """The poorer the best fit, the more a pose must gain to overrule one nearer the headers."""
        matching = self._matching
        turns = (2 * self._chord(self._poses)) ** 2
        distances = matching.distances_mm(self._poses, matching.headers) / matching.radius_mm
        # From 0 to 1. Origins are arbitrary far more often than directions are.
        remoteness = 0.75 * turns / (1 + turns) + 0.25 * distances / (1 + distances)
        trust = HEADERS_TRUST * (1.05 - self._evidence.max())
        return self._poses[np.argmax(self._evidence - trust * remoteness)]

    def _foretold(self, poses: np.ndarray) -> np.ndarray:
        """Whether the poses are about where the headers say."""
        matching = self._matching
        return matching.distances_mm(poses, matching.headers) < matching.radius_mm / 8

    def _chord(self, poses: np.ndarray) -> np.ndarray:
        """Of the angle to the headers' rotation: 1 at 60 degrees, and 2 at 180."""
        differences = (poses - self._matching.headers)[..., :3, :3]
        return np.linalg.norm(differences, axis=(-2, -1)) / np.sqrt(2)
