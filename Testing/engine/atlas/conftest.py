import pytest

from deepregister.atlas.api import train_atlas
from deepregister.atlas.example import EXAMPLE_SETTINGS, write_example_cohort


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_example_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def model(cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "example.safetensors"
    train_atlas(cohort, path, EXAMPLE_SETTINGS)
    return path
