"""Damaged files give a value or an `InputError`. DEEPREGISTER_FUZZ sets the number of tries."""

import contextlib
import json
import os
import re

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepregister.batch.cases import find_cases
from deepregister.errors import InputError
from deepregister.files.boxes import as_box
from deepregister.files.images import read_image
from deepregister.files.labels import read_labels
from deepregister.files.landmarks import read_landmarks
from deepregister.files.presets import read_preset
from deepregister.files.transforms import read_transform
from deepregister.geometry.grid import Grid
from engine.files.test_dicom import write_series

TRIES = int(os.environ.get("DEEPREGISTER_FUZZ", 30))
GRID = Grid.axis_aligned((9, 9, 9))
PIECES = [
    *'0 -1 2.5 1,5 1e999 1e300 nan 99999999999 null true [] {} [[1]] "" " # = % ~ .. é x z'.split(),  # noqa: SIM905
    *("", ",", ";", " ", "\t", "\n", "\0", "9" * 5000, "[" * 5000),
]
EDITS = st.lists(st.tuples(st.integers(0, 999), st.sampled_from(PIECES)), min_size=1, max_size=3)
POINT = {"label": "a", "position": [1, 2, 3], "positionStatus": "defined"}
MARKUP = {"coordinateSystem": "RAS", "coordinateUnits": "mm", "controlPoints": [POINT]}
ROI = {"type": "ROI", "coordinateSystem": "LPS", "center": [1, 2, 3], "size": [4, 5, 6]}
NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 1 1\nencoding: ascii\n{}\n0 1\n"
SEGMENT = "Name=a\nLayer=0\nLabelValue=1\nColor=1 0 0.5"


def transform_text(*entries):
    return "#Insight Transform File V1.0\n" + "".join(
        f"Transform: {kind}\nParameters: {values}\nFixedParameters: {fixed}\n"
        for kind, values, fixed in entries
    )


def points(path):
    found = read_landmarks(path, GRID)
    assert found.points_mm.shape[1] == 3 and len(found.names) in (0, len(found.points_mm))
    assert not np.isinf(found.points_mm).any()


def cases(path):
    folders = [case.folder_name.casefold() for case in find_cases(path, None)]
    assert len(set(folders)) == len(folders)
    assert all(re.fullmatch(r"[\w+][\w .+-]*", name) for name in folders)


def transform(path):
    assert read_transform(path).map_points([[1, 2, 0]]).shape == (1, 3)


def labels(path):
    """Only the segments' fields are ours to read; the rest is ITK's."""
    fields = (line.partition("=") for line in path.read_text("utf-8").split("\n"))
    header = "".join(f"Segment0_{key}:={value}\n" for key, _, value in fields)
    path.write_text(NRRD.format(header), "utf-8")
    found = read_labels(path)
    for segment in found.segments:
        assert 0 <= segment.layer < len(found.layers) and len(segment.color) in (0, 3)
        assert all(0 <= share <= 1 for share in segment.color)


SAMPLES = {
    "table.csv": (points, "Study\nname;x;y;z\na;1,5;2;3\nb;4;5;6\n"),
    "elastix.txt": (points, "index\n2\n1 2 3\n4 5 6\n"),
    "outputpoints.txt": (points, "Point\t0\t; OutputPoint = [ 4.0 5.0 6.0 ]\n" * 2),
    "old.fcsv": (points, "# CoordinateSystem = 0\n# columns = id,x,y,z,label\n1,1,2,3,a\n"),
    "list.mrk.json": (points, json.dumps({"markups": [MARKUP]})),
    "roi.mrk.json": (lambda path: as_box(path, GRID), json.dumps({"markups": [ROI]})),
    "pairs.csv": (cases, "id,fixed,moving,moving_frame\np,a.nii,b.nii,1\nq,a.nii,c/b.nii,\n"),
    "preset.json": (
        read_preset,
        '{"format_version": 1, "settings": {"model": "m", "refine": true}}',
    ),
    "labels.seg.nrrd": (labels, SEGMENT),
    "affine.tfm": (transform, transform_text(("AffineTransform_double_2_2", "1 0 0 1 2 3", "0 0"))),
    "spline.tfm": (
        transform,
        transform_text(
            ("BSplineDeformableTransform_double_2_2", "1 " * 8, "2 2 0 0 9 9 1 0 0 1"),
            ("AffineTransform_double_2_2", "1 0 0 1 2 3", "0 0"),
        ),
    ),
    "plate.tfm": (
        transform,
        transform_text(
            (
                "InverseThinPlateSplineKernelTransform_double_3_3",
                "0 0 0 9 0 0 0 9 0 0 0 9 5 5 5",
                "0 0 0 9 0 0 0 9 0 0 0 9 5 6 5",
            )
        ),
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_soundly_or_refused(tmp_path, name):
    (check, text), path = SAMPLES[name], tmp_path / name
    path.write_text(text, "utf-8")
    check(path)

    @settings(max_examples=TRIES, derandomize=True, deadline=None, database=None)
    @given(EDITS)
    def damage(edits):
        tokens = re.findall(r'"[^"]*"|[\w.]+|.', text, re.DOTALL)
        for place, piece in edits:
            tokens[place % len(tokens)] = piece
        path.write_text("".join(tokens), "utf-8")
        with contextlib.suppress(InputError):
            check(path)

    damage()


TAGS = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
    *("NumberOfFrames", "InstanceNumber", "GridFrameOffsetVector"),
)
VALUES = st.lists(st.sampled_from(["0", "1", "-1", "2", "999999999"]), max_size=7)


@pytest.mark.parametrize("heights_mm", [[0], [0, 3, 6]])
def test_a_series_with_odd_tags_has_a_sound_grid_or_is_refused(tmp_path, heights_mm):
    @settings(max_examples=TRIES, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.sampled_from(TAGS), VALUES, min_size=1, max_size=2))
    def damage(tags):
        write_series(tmp_path, heights_mm)
        file = pydicom.dcmread(tmp_path / "1-0")
        file.update(tags)
        file.save_as(tmp_path / "1-0")
        with contextlib.suppress(InputError):
            grid = read_image(tmp_path).grid
            assert np.isfinite(grid.world_to_voxel).all() and grid.shape[1:] == (6, 8)

    damage()
