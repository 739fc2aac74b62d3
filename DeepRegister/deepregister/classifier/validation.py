"""How well held-out patients were told apart. Each figure is a mean over the repeats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.stats import binomtest
from sklearn import metrics

from ..progress import Progress, silent
from .model import Classifier
from .patients import Diagnoses
from .settings import THRESHOLD, ClassifierSettings

Z_95 = 1.959964
THICKNESS_DECIMALS = 1


@dataclass(frozen=True)
class Estimate:
    """With its 95 % confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} (95 % CI {self.low:.2f} to {self.high:.2f})"


@dataclass(frozen=True)
class ThicknessCheck:
    """Whether the scans' slice thickness could stand in for the diagnosis."""

    auc_alone: float  # of the thickness, in whichever direction favours it
    commonest_mm: float
    patients: int  # who have that thickness
    auc_among_them: float | None  # of the classifier; None if they are all of one group

    def __str__(self) -> str:
        among = f"the {self.patients} patients with {self.commonest_mm:g} mm slices"
        alone = f"Slice thickness alone gives AUC {self.auc_alone:.2f}"
        if self.auc_among_them is None:
            return f"{alone}; {among} are all of one group, so it may explain the result."
        return f"{alone}; among {among} the classifier has {self.auc_among_them:.2f}."


@dataclass(frozen=True)
class Validation:
    healthy: int
    diseased: int
    auc: Estimate
    auc_of_repeats: list[float]
    sensitivity: Estimate
    specificity: Estimate
    balanced_accuracy: float
    accuracy: float
    majority_accuracy: float
    roc: dict[str, list[float]]  # false_positive_rate and sensitivity
    thickness: ThicknessCheck | None  # None if all slices are equally thick

    @classmethod
    def of(
        cls, probabilities: np.ndarray, diagnoses: Diagnoses, thickness_mm: np.ndarray
    ) -> "Validation":
        """`probabilities` has a row for each repeat, with the held-out value of each pair."""
        truth = diagnoses.of_patients
        healthy, diseased = int((~truth).sum()), int(truth.sum())
        # An AUC sees only order, and would read meaning into the rounding errors of equal values.
        scores = np.array([diagnoses.by_patient(row) for row in probabilities]).round(9)
        aucs = _aucs(truth, scores)
        confusion = [metrics.confusion_matrix(truth, row > THRESHOLD) for row in scores]
        right_healthy, right_diseased = np.mean(confusion, axis=0).diagonal().tolist()
        return cls(
            healthy,
            diseased,
            auc_estimate(float(np.mean(aucs)), healthy, diseased),
            aucs,
            sensitivity=_share(right_diseased, diseased),
            specificity=_share(right_healthy, healthy),
            balanced_accuracy=(right_diseased / diseased + right_healthy / healthy) / 2,
            accuracy=(right_diseased + right_healthy) / len(truth),
            majority_accuracy=max(healthy, diseased) / len(truth),
            roc=_mean_roc(truth, scores),
            thickness=_thickness_check(truth, scores, diagnoses.by_patient(thickness_mm)),
        )

    @property
    def beats_chance(self) -> bool:
        return self.auc.low > 0.5

    def lines(self) -> list[str]:
        chance = "" if self.beats_chance else ": NOT shown to be better than chance"
        return [
            f"AUC {self.auc}{chance}.",
            f"Sensitivity {self.sensitivity}, specificity {self.specificity}.",
            f"Balanced accuracy {self.balanced_accuracy:.2f} and accuracy {self.accuracy:.2f}; "
            f"always naming the larger group gives 0.50 and {self.majority_accuracy:.2f}.",
            *([str(self.thickness)] if self.thickness else []),
        ]


def cross_validate(
    fit: Callable[[np.ndarray, Diagnoses], Classifier],
    inputs: np.ndarray,
    diagnoses: Diagnoses,
    settings: ClassifierSettings,
    progress: Progress = silent,
) -> np.ndarray:
    """For each repeat, each pair's probability by a classifier that never saw its patient."""
    held_out, count = np.empty((settings.repeats, len(inputs))), settings.repeats * settings.folds
    folds = diagnoses.folds(settings.folds, settings.repeats, settings.seed)
    for index, (training, tested) in enumerate(folds):
        progress(f"validating on fold {index + 1} of {count}", index / (count + 1))
        classifier = fit(inputs[training], diagnoses[training])
        held_out[index // settings.folds, tested] = classifier.probabilities(inputs[tested])
    progress("training on all patients", count / (count + 1))
    return held_out


def auc_estimate(auc: float, healthy: int, diseased: int) -> Estimate:
    """The true values from which `auc` is within 1.96 of their own standard errors.

    The variance is Hanley and McNeil's, made symmetric in the two groups. Unlike a bootstrap's,
    this interval does not shrink to a point when a small cohort happens to separate perfectly.
    """
    others = (healthy + diseased) / 2 - 1

    def excess(true: float) -> float:
        factor = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return (auc - true) ** 2 - Z_95**2 * true * (1 - true) * factor / (healthy * diseased)

    inside = min(max(auc, 1e-9), 1 - 1e-9)
    return Estimate(auc, brentq(excess, 0, inside), brentq(excess, inside, 1))


def _aucs(truth: np.ndarray, scores: np.ndarray) -> list[float]:
    return [float(metrics.roc_auc_score(truth, row)) for row in scores]


def _share(right: float, total: int) -> Estimate:
    low, high = binomtest(round(right), total).proportion_ci(method="wilson")
    return Estimate(right / total, float(low), float(high))


def _mean_roc(truth: np.ndarray, scores: np.ndarray) -> dict[str, list[float]]:
    """Averaged just before and after each healthy patient's step, so that its area is the AUC."""
    steps = np.linspace(0, 1, (~truth).sum() + 1).repeat(2)[1:-1]
    near = steps + np.resize([1e-9, -1e-9], len(steps))
    mean = np.mean([np.interp(near, *metrics.roc_curve(truth, row)[:2]) for row in scores], axis=0)
    return {
        "false_positive_rate": [0.0, *steps.tolist(), 1.0],
        "sensitivity": [0.0, *mean.tolist(), 1.0],
    }


def _thickness_check(
    truth: np.ndarray, scores: np.ndarray, thickness_mm: np.ndarray
) -> ThicknessCheck | None:
    thickness_mm = thickness_mm.round(THICKNESS_DECIMALS)
    values, counts = np.unique(thickness_mm, return_counts=True)
    if len(values) == 1:
        return None
    (alone,), commonest = _aucs(truth, thickness_mm[None]), float(values[counts.argmax()])
    alike = thickness_mm == commonest
    among = None
    if len(set(truth[alike])) == 2:
        among = float(np.mean(_aucs(truth[alike], scores[:, alike])))
    return ThicknessCheck(max(alone, 1 - alone), commonest, int(alike.sum()), among)
