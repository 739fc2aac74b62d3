import csv
import uuid

import pytest

from deepregister import train_classifier
from deepregister.files.tables import write_table
from engine.classifier.hearts import write_cohort


@pytest.fixture(scope="session")
def hearts(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("hearts"))


@pytest.fixture(scope="session")
def changed(hearts):
    """Writes the cohort's table again, with what a function makes of its rows."""

    def write(change):
        rows = change(list(csv.DictReader(hearts.read_text().splitlines())))
        table = hearts.with_name(f"{uuid.uuid4().hex}.csv")
        write_table(table, list(rows[0]), [list(row.values()) for row in rows])
        return table

    return write


@pytest.fixture(scope="session")
def train(hearts):
    """All models lie in one folder, and so share their registrations."""

    def run(table=hearts, **options):
        model = hearts.parent / "models" / f"{uuid.uuid4().hex}.safetensors"
        return train_classifier(
            table, model, **{"target": "diseased", "repeats": 1, "folds": 2} | options
        )

    return run


@pytest.fixture(scope="session")
def trained(train):
    return train(folds=5, notes="<b>generated</b>")
