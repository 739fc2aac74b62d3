from concurrent.futures import Future
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import ndimage

from deepregister.batch import api, child
from deepregister.files.images import write_image
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.report import planes


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    """The current folder, where scans a, b and c are `base` moved by 1, 2 and 3 mm along x."""
    monkeypatch.chdir(tmp_path)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((1, 48, 48)), 2)
    picture = np.pad(noise - noise.min(), ((0, 0), (8, 8), (8, 8))).astype(np.float32)
    grid = Grid.axis_aligned(picture.shape, (1, 1, 1))
    for shift, name in enumerate(("base", "a", "b", "c")):
        scan = np.roll(picture, shift, axis=2)
        write_image(Image(scan, grid, 2), f"scans/{name}.nrrd")
        write_image(Image((scan > 0).astype(np.uint8), grid, 2), f"scans/{name}_seg.nrrd")
    return tmp_path


def in_this_process(names):
    """Stands in for the child processes, and adds the name of each case to `names`."""

    def submit(task):
        names.append(task.case.name)
        future = Future()
        future.set_result(child._attempt(task))
        return future

    return lambda *_: nullcontext(submit)


@pytest.fixture
def started(monkeypatch):
    """Runs cases in this process, with small pictures, and lists their names."""
    names = []
    monkeypatch.setattr(api, "on_this_machine", in_this_process(names))
    monkeypatch.setattr(planes, "LONGEST_SIDE_PIXELS", 48)
    return names
