"""The default classifier: logistic regression on how far each statistic departs from health.

Disease lies on both sides of normal (a heart may eject too little or too much), so a departure
upwards and one downwards each have a weight of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..networks.weights import Arrays
from .patients import Diagnoses
from .settings import ClassifierSettings

LEAST_SD = 0.005  # of a strain; no registration resolves less
INVERSE_PENALTY = 0.3
INNER_FOLDS = 10


@dataclass(frozen=True, eq=False)
class RegionalClassifier:
    """Its inputs have the shape (pairs, statistics)."""

    healthy_mean: np.ndarray
    healthy_sd: np.ndarray
    weights: np.ndarray  # of the departures upwards, then of those downwards
    bias: np.ndarray

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        diagnoses: Diagnoses,
        settings: ClassifierSettings,
        check_stop: Callable[[], None],
    ) -> "RegionalClassifier":
        """Calibrated by a cross-validation within these pairs.

        The healthy patients who define the norm lie closer to it than new ones will, so the plain
        fit would call too many of those diseased.
        """
        logits = np.zeros(len(inputs))
        folds = min(INNER_FOLDS, *np.bincount(diagnoses.of_patients).tolist())
        for training, tested in diagnoses.folds(folds, 1, settings.seed):
            check_stop()
            logits[tested] = cls._fit(inputs[training], diagnoses[training])._logits(inputs[tested])
        (slope,), offset = _regression(logits[:, None], diagnoses, 1.0)
        if slope <= 0:  # nothing was learnt, and every probability is one half
            slope, offset = 0.0, 0 * offset
        plain = cls._fit(inputs, diagnoses)
        return replace(plain, weights=slope * plain.weights, bias=slope * plain.bias + offset)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "RegionalClassifier":
        return cls(**arrays)

    def to_arrays(self) -> Arrays:
        return dict(vars(self))

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return expit(self._logits(inputs))

    def _logits(self, inputs: np.ndarray) -> np.ndarray:
        return _departures(inputs, self.healthy_mean, self.healthy_sd) @ self.weights + self.bias

    @classmethod
    def _fit(cls, inputs: np.ndarray, diagnoses: Diagnoses) -> "RegionalClassifier":
        healthy = inputs[~diagnoses.diseased]
        mean, sd = healthy.mean(axis=0), np.maximum(healthy.std(axis=0, ddof=1), LEAST_SD)
        departures = _departures(inputs, mean, sd)
        return cls(mean, sd, *_regression(departures, diagnoses, INVERSE_PENALTY))


def _regression(
    inputs: np.ndarray, diagnoses: Diagnoses, inverse_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression  # prediction needs none of it

    # Scaling the weights sets the penalty, whose own parameter scikit-learn 1.10 renamed.
    regression = LogisticRegression(max_iter=1000)
    regression.fit(inputs, diagnoses.diseased, inverse_penalty * diagnoses.weights)
    return regression.coef_[0], regression.intercept_


def _departures(inputs: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Logarithmic beyond a few standard deviations, so that no single statistic decides.

    A statistic that is NaN, of a border that this patient lacks, departs in neither direction.
    """
    scores = 2 * np.arcsinh((inputs - mean) / sd / 2)
    return np.fmax(np.hstack([scores, -scores]), 0)
