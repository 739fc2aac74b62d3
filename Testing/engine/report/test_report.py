import base64
import io
import itertools
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from deepregister.files.labels import LabelMap, Segment
from deepregister.files.landmarks import Landmarks
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.geometry.transform import Transform
from deepregister.report.planes import planes_through
from deepregister.result import RegistrationResult
from deepregister.settings import Review
from engine.helpers import bent_transform, oblique_grid

LPS_OF = {
    "L": [1, 0, 0],
    "R": [-1, 0, 0],
    "P": [0, 1, 0],
    "A": [0, -1, 0],
    "S": [0, 0, 1],
    "I": [0, 0, -1],
}


def spot(grid, center_mm=(8, -8, 8), dimension=3):
    """A bright ball, by default at the patient's left, front and top."""
    return Image(
        np.exp(-np.sum((grid.points_mm() - center_mm) ** 2, axis=-1) / 30), grid, dimension
    )


def page(tmp_path, result, evaluation=None, facts=None):
    result.write_report(tmp_path / "report.html", evaluation, facts)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
def test_views_are_radiological_however_the_file_is_stored(order, signs):
    grid = Grid((4, 5, 6), affine_matrix(np.eye(3)[:, order] * signs, 0))
    planes = planes_through(spot(grid), grid.center_mm)
    assert [(plane.name, plane.sides["top"], plane.sides["right"]) for plane in planes] == [
        ("axial", "A", "L"),
        ("coronal", "S", "L"),
        ("sagittal", "S", "P"),
    ]


@pytest.mark.parametrize("shape", [(6, 7, 8), (1, 7, 8), (6, 1, 8), (6, 7, 1)])
def test_markers_name_where_the_pixels_lead(shape):
    grid = oblique_grid(shape, degrees=(5, 10, 30), mirrored=True)
    for plane in planes_through(spot(grid), grid.center_mm):
        corner, below, beside = plane.points_mm[0, 0], plane.points_mm[1, 0], plane.points_mm[0, 1]
        for edge, step in (("bottom", below - corner), ("right", beside - corner)):
            assert step @ LPS_OF[plane.sides[edge][0]] > 0.7 * plane.pixel_mm
        assert plane.sides["top"][0] in "AS"


def test_the_pictures_in_the_page_show_a_left_spot_on_the_right(tmp_path):
    image = spot(oblique_grid((20, 20, 20), (2, 2, 2), (0, 0, 0), mirrored=True))
    text = page(tmp_path, RegistrationResult(image, image, Transform()))
    for plane, expected in (("axial", [-1, 1]), ("coronal", [-1, 1]), ("sagittal", [-1, -1])):
        encoded = re.search(f'base64,([^"]+)" alt="After {plane}"', text)[1]
        pixels = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L"))
        offset = np.argwhere(pixels > 200).mean(axis=0) - np.array(pixels.shape) / 2
        assert np.sign(offset).tolist() == expected


def test_the_page_is_complete_self_contained_and_shows_names_as_text(tmp_path):
    grid, name = oblique_grid((16, 16, 16)), "<script>alert(1)"
    image = spot(grid)
    result = RegistrationResult(
        image, image, bent_transform(grid), inputs={"fixed": Path("Jane Doe") / name}
    )
    points = Landmarks(np.zeros((1, 3)), (name,))
    labels = LabelMap((Image((image.voxels > 0.3).astype(np.uint8), grid),), (Segment(1, 0, name),))
    evaluation = result.evaluate(
        fixed_landmarks=points, moving_landmarks=points, fixed_labels=labels, moving_labels=labels
    )
    text = page(tmp_path, result, evaluation)
    for picture in ("Before", "After", "Checkerboard", "Grid", "Jacobian"):
        assert all(
            f'alt="{picture} oblique {plane}"' in text for plane in ("axial", "coronal", "sagittal")
        )
    assert f"{evaluation.landmarks.after.mean_mm:.2f}" in text
    assert text.count("&lt;script&gt;alert(1)") == 4
    assert "<script" not in text and "Jane" not in text
    assert not re.search(r'(src|href)="(?!data:)|url\(', text)


def test_every_printed_page_bears_the_case_name_as_text(tmp_path):
    image, name = spot(oblique_grid((16, 16, 16))), 'Zoë "1" </style>\\'
    result = RegistrationResult(image, image, Transform())
    text = page(tmp_path, result, result.evaluate(review=Review(case_name=name)))
    codes = re.search('@bottom-left { content: "(.*?)"', text)[1].split("\\")[1:]
    assert "".join(chr(int(code, 16)) for code in codes) == name
    assert text.count("</style>") == 1


def test_swapped_landmarks_are_questioned(tmp_path):
    image = spot(oblique_grid((16, 16, 16)))
    result = RegistrationResult(image, image, Transform.from_matrix(affine_matrix(np.eye(3), 3)))
    points_mm = np.random.default_rng(0).uniform(-2, 2, (6, 3))
    evaluation = result.evaluate(fixed_landmarks=points_mm + 3, moving_landmarks=points_mm)
    assert "swapped" in page(tmp_path, result, evaluation)


def test_a_failure_without_any_overlap_says_so(tmp_path):
    grid = Grid.axis_aligned((1, 20, 20))
    far = grid.region((0, 500, 0), grid.shape)
    result = RegistrationResult(
        spot(grid, dimension=2), Image(spot(grid).voxels, far, 2), Transform(dimension=2)
    )
    text = page(tmp_path, result, facts={"succeeded": False, "message": "Try a mask."})
    assert "Registration failed" in text and "Try a mask." in text
    assert '<b class="left">' not in text  # a 2D file does not say which side is which
