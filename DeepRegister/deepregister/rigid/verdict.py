"""Says whether a registration has brought the same anatomy together."""

from ..geometry.transform import Transform
from ..geometry.volume import Pair
from ..outcome import Verdict
from .agreement import agreement_of_poses
from .matching import matching_of


def judge(pair: Pair, transform: Transform) -> Verdict:
    matching = matching_of(pair)
    pose = matching.pose_of(transform.matrix)
    score = float(agreement_of_poses(matching, pose[None]).evidence[0])
    if score > 0.1:
        return Verdict(True, score, "The images match.")
    return Verdict(False, score, "The images do not match. Check that they show the same anatomy.")
