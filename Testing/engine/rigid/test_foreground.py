import numpy as np
import pytest

from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from deepregister.preparation import normalized
from deepregister.rigid.foreground import find_foreground

GRID = Grid.axis_aligned((24, 80, 80), 5.0, (-197.5, -197.5, -57.5))
X, Y, Z = np.moveaxis(GRID.points_mm(), -1, 0)
NOISE = np.random.default_rng(0).normal(size=GRID.shape)


def in_body(x, y):
    return np.hypot(x / 140, y / 95) < 1


def chest_ct(padding):
    lungs = np.hypot((abs(X) - 60) / 40, Y / 55) < 1
    table = (abs(X) < 120) & (abs(Y - 135) < 20)
    units = np.select(
        [np.hypot(X, Y) > 195, lungs, in_body(X, Y), table & (abs(Y - 135) > 15), table],
        [padding, -850, 30, 200, -950],
        -1000,
    )
    return units + 10 * NOISE * (units != padding)


def mr_with_bias():
    return abs(in_body(X, Y) * np.exp(X / 200) + 0.03 * NOISE)


def pet_with_a_hot_bladder():
    uptake = in_body(X, Y) * (1 + 40 * (np.sqrt(X**2 + Y**2 + Z**2) < 25))
    return uptake * (1 + 0.2 * NOISE)


SCANS = {
    "ct": chest_ct(-1024),
    "ct padded far below air": chest_ct(-3024),
    "ct padded with water": chest_ct(0),
    "mr": mr_with_bias(),
    "pet": pet_with_a_hot_bladder(),
}


@pytest.mark.parametrize("name", SCANS)
def test_the_whole_body_is_found_and_nothing_else(name):
    foreground = find_foreground(normalized(Image(SCANS[name], GRID)))
    x, y, _ = np.moveaxis(foreground.grid.points_mm(), -1, 0)
    assert foreground.inside[in_body(1.08 * x, 1.08 * y)].all()
    assert not foreground.inside[~in_body(0.88 * x, 0.88 * y)].any()


def test_both_legs_stay():
    legs = np.hypot(abs(X) - 90, Y) < 55
    foreground = find_foreground(normalized(Image(legs.astype(np.float32), GRID)))
    assert foreground.centroid_mm == pytest.approx(0, abs=1)
