"""Whose the pairs are, and how patients are divided into folds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Diagnoses:
    """For each pair: whether its patient is diseased, and a number that stands for the patient."""

    diseased: np.ndarray
    patients: np.ndarray

    def __getitem__(self, pairs: np.ndarray) -> "Diagnoses":
        return Diagnoses(self.diseased[pairs], self.patients[pairs])

    @property
    def of_patients(self) -> np.ndarray:
        return self.by_patient(self.diseased) > 0

    @property
    def weights(self) -> np.ndarray:
        """Of the pairs, with a mean of 1: both groups weigh the same, as do a group's patients."""
        group_sizes = np.bincount(self.of_patients, minlength=2)[self.diseased.astype(int)]
        weights = 1 / (group_sizes * np.bincount(self.patients)[self.patients])
        return weights / weights.mean()

    def by_patient(self, values: np.ndarray) -> np.ndarray:
        """The mean over each patient's pairs."""
        _, owners = np.unique(self.patients, return_inverse=True)
        return np.bincount(owners, values) / np.bincount(owners)

    def folds(self, count: int, repeats: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the pairs to train and to test on: stratified, and never parting a patient."""
        from sklearn.model_selection import RepeatedStratifiedKFold  # prediction needs none of it

        patients = np.unique(self.patients)
        splitter = RepeatedStratifiedKFold(n_splits=count, n_repeats=repeats, random_state=seed)
        for _, held_out in splitter.split(patients, self.of_patients):
            tested = np.isin(self.patients, patients[held_out])
            yield ~tested, tested
