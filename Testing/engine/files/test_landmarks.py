import json

import numpy as np
import pytest

from deepregister.errors import InputError
from deepregister.files.landmarks import Landmarks, check_inside, read_landmarks, write_landmarks
from deepregister.geometry.grid import Grid

GRID = Grid.axis_aligned((30, 30, 30), (4, 2, 1), (100, 200, 300))
LPS = [[101, 204, 312], [102.5, 210, 320]]


def markups(system, *points, **keys):
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": points, **keys}]})


def read(tmp_path, name, text, coordinates=None):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_landmarks(tmp_path / name, GRID, coordinates)


@pytest.mark.parametrize(
    "name, text, coordinates",
    [
        ("a.csv", "x,y,z\n101,204,312\n102.5,210,320\n", None),
        (
            "a.CSV",
            "Visit 1\nName;Z;Y;X\n;mm;mm;mm\na;312;204;101\nb;320;210;102,5\nMean;316;207;101,75\n",
            None,
        ),
        ("a.txt", "101  204 312 \n102.5 210 320\n", None),
        ("a.csv", "a,101,204,312\nb,102.5,210,320\n", None),
        ("a.csv", "x,y,z\n-101,-204,312\n-102.5,-210,320\n", "ras"),
        ("a.csv", "label,r,a,s,defined\na,-101,-204,312,1\nb,-102.5,-210,320,1\n", None),
        ("a.csv", "i,j,k\n1,2,3\n2.5,5,5\n", "voxel0"),
        ("a.txt", "2\t3\t4\n3.5\t6\t6\n", "voxel1"),
        ("a.txt", "point\n2\n101 204 312\n102.5 210 320\n", "ras"),
        ("a.txt", "index\n2\n1 2 3\n2.5 5 5\n", None),
        (
            "a.fcsv",
            "# columns = label,x,y,z,sel,vis\na,-101,-204,312,1,1\nb,-102.5,-210,320,1,1\n",
            None,
        ),
        (
            "a.csv",
            "# Markups fiducial file;;;\n# columns = "
            "id;x;y;z\n1;-101;-204;312\n2;-102,5;-210;320\n",
            None,
        ),
        ("a.fcsv", "# CoordinateSystem = 0\n1,-101,-204,312\n2,-102.5,-210,320\n", None),
        ("a.fcsv", "# CoordinateSystem = LPS\n1,101,204,312\n2,102.5,210,320\n", "ras"),
        (
            "a.mrk.json",
            markups("RAS", {"position": [-101, -204, 312]}, {"position": [-102.5, -210, 320]}),
            None,
        ),
        (
            "a.mrk.json",
            markups(
                "LPS", *({"position": [1000 * x for x in p]} for p in LPS), coordinateUnits="um"
            ),
            None,
        ),
    ],
)
def test_every_format_gives_the_same_lps_points(tmp_path, name, text, coordinates):
    assert read(tmp_path, name, text, coordinates).points_mm == pytest.approx(np.array(LPS))


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.csv", "i,j,k\n1,2,3\n", "voxel0 or voxel1"),
        ("a.csv", "1,101,204,312\n", "needs a header line"),
        ("a.csv", "slice,row,column\n1,2,3\n", "needs a header line"),
        ("a.csv", "x,y\n1,2\n", "two coordinates"),
        ("a.csv", "x,y,z\n1,,3\n", "line 2: y is ''"),
        ("a.csv", "x,y,z\n", "has 0 points"),
        ("a.txt", "point\n3\n1 2 3\n", "announces 3 points, but has 1"),
        ("a.fcsv", "# CoordinateSystem = 2\n1,1,2,3\n", "coordinate system 2"),
        ("a.mrk.json", "[]", "not a valid Slicer markups file"),
        (
            "a.mrk.json",
            markups("LPS", {"position": [1, None, 3]}),
            "not a valid Slicer markups file",
        ),
        ("a.mrk.json", markups("IJK", {"position": [1, 2, 3]}), "'IJK' is missing or unknown"),
        ("a.mrk.json", '{"markups": [{}, {}]}', "2 point lists"),
    ],
)
def test_doubt_is_refused_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, text)


@pytest.mark.parametrize("name", ["a.csv", "a.fcsv", "a.mrk.json"])
@pytest.mark.parametrize("names", [('é, "1"', "=2", "#3"), ()])
def test_names_and_unplaced_points_survive_writing(tmp_path, name, names):
    points_mm = np.array([LPS[0], [np.nan] * 3, LPS[1]])
    write_landmarks(Landmarks(points_mm, names), tmp_path / name)
    back = read_landmarks(tmp_path / name)
    assert np.array_equal(back.points_mm, points_mm, equal_nan=True)
    assert back.names == (names or ("1", "2", "3"))


@pytest.mark.parametrize(
    "point, hint",
    [
        ([-101, -204, 312], "are they RAS"),
        ([1, 2, 3], "voxel indices"),
        ([900, 0, 0], "another image"),
    ],
)
def test_points_outside_name_the_likely_mix_up(point, hint):
    with pytest.raises(InputError, match=f"1 of 1 points lie outside the scan.*{hint}"):
        check_inside(Landmarks(np.array([point], float)), GRID, "a.csv", "the scan")


def test_slicers_old_files_are_ras(real_data):
    for name, first in (("L1.fcsv", [-43.3769, -23.1343, 0]), ("slicer3.fcsv", [-12.5, 93.5, 7.5])):
        assert read_landmarks(real_data / "awkward/slicer" / name).points_mm[0].tolist() == first


def test_transformix_output_gives_the_transformed_points(tmp_path):
    line = "Point\t{0}\t; InputIndex = [ 1 2 3 ]\t; InputPoint = [ 1.0 2.0 3.0 ]\t; "
    line += "OutputIndexFixed = [ 4 5 6 ]\t; OutputPoint = [ -4.5 5.0 {0}.0 ]\n"
    (tmp_path / "outputpoints.txt").write_text(line.format(0) + line.format(1))
    points_mm = read_landmarks(tmp_path / "outputpoints.txt").points_mm
    assert points_mm.tolist() == [[-4.5, 5, 0], [-4.5, 5, 1]]
