import os
from pathlib import Path

import pytest

from deepregister.threads import share_cores

share_cores()  # the tests start processes of their own

DATA = Path(os.environ.get("DEEPREGISTER_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans. Tests that ask for it are skipped where it is missing."""
    if not DATA.is_dir():
        pytest.skip("the real scans are not here: set DEEPREGISTER_DATA to their folder")
    return DATA
