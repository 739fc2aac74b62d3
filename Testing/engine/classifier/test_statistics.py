import numpy as np
import pytest
from scipy.stats import norm

from deepregister.classifier.patients import Diagnoses
from deepregister.classifier.regional import RegionalClassifier
from deepregister.classifier.settings import ClassifierSettings
from deepregister.classifier.validation import Validation, auc_estimate, cross_validate


def test_the_figures_of_a_small_case():
    diagnoses = Diagnoses(np.array([0, 0, 1, 1, 1, 1, 1], bool), np.array([0, 1, 2, 3, 4, 5, 5]))
    probabilities = np.array([[0.1, 0.6, 0.4, 0.7, 0.8, 0.2, 0.9]])  # the last patient has 0.55
    found = Validation.of(probabilities, diagnoses, np.array([10, 10, 10, 5, 5, 10, 10]))
    assert (found.healthy, found.diseased, found.auc.value) == (2, 4, 0.75)
    assert (found.sensitivity.value, found.specificity.value) == (0.75, 0.5)
    assert (found.sensitivity.low, found.sensitivity.high) == pytest.approx((0.3, 0.95), abs=0.01)
    assert (found.balanced_accuracy, found.majority_accuracy) == (0.625, 4 / 6)
    assert found.roc["false_positive_rate"] == [0, 0, 0.5, 0.5, 1, 1]
    assert found.roc["sensitivity"] == [0, 0.5, 0.5, 1, 1, 1]
    assert vars(found.thickness) == {
        "auc_alone": 0.75,
        "commonest_mm": 10,
        "patients": 4,
        "auc_among_them": 0.5,
    }
    assert not found.beats_chance


@pytest.mark.parametrize("true", [0.5, 0.9, 0.98])
def test_the_interval_covers_the_true_auc(true):
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        diseased = random.normal(2**0.5 * norm.ppf(true), size=(40, 1))
        estimate = auc_estimate(np.mean(diseased > random.normal(size=12)), 12, 40)
        covered.append(estimate.low <= true <= estimate.high)
    assert 0.93 <= np.mean(covered) < 1


def test_a_perfect_result_on_few_patients_stays_uncertain():
    estimate = auc_estimate(1.0, 10, 10)
    assert 0.7 < estimate.low < 0.85
    assert estimate.high == 1


def test_folds_are_stratified_and_keep_a_patient_whole():
    patients = np.repeat(np.arange(30), np.arange(30) % 3 + 1)
    diagnoses = Diagnoses(patients >= 10, patients)
    folds = list(diagnoses.folds(5, 2, seed=0))
    for training, tested in folds:
        assert not set(patients[training]) & set(patients[tested])
        assert np.bincount(diagnoses[tested].of_patients).tolist() == [2, 4]
    assert np.all(np.sum([tested for _, tested in folds], axis=0) == 2)
    by_patient = np.bincount(patients, diagnoses.weights)
    assert by_patient == pytest.approx([by_patient[0]] * 10 + [by_patient[0] / 2] * 20)


def test_noise_that_repeats_within_a_patient_gives_chance():
    """With 200 features, any leak from a held-out patient would give an AUC near 1."""
    random, settings, aucs = np.random.default_rng(0), ClassifierSettings(folds=3, repeats=1), []
    patients = np.arange(40).repeat(2)
    diagnoses = Diagnoses(patients >= 15, patients)
    for _ in range(4):
        inputs = random.normal(size=(40, 200))[patients]
        held_out = cross_validate(
            lambda *known: RegionalClassifier.fit(*known, settings, lambda: None),
            inputs,
            diagnoses,
            settings,
        )
        aucs.append(Validation.of(held_out, diagnoses, np.ones(80)).auc.value)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.12)
