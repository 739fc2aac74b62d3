import gzip
import locale
import os
import struct
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from deepregister.errors import InputError
from deepregister.files.images import (
    files_of,
    image_from_sitk,
    image_to_sitk,
    read_grid,
    read_image,
    rectangular,
    write_image,
)
from deepregister.geometry.grid import Grid, affine_matrix
from deepregister.geometry.image import Image
from deepregister.report.planes import values_at
from engine.helpers import oblique_grid

SHEARED = Grid((6, 8, 8), affine_matrix([[0, 0, 1], [1, 1, 0], [3, 0, 0]], [1, 2, 3]))


def scan(pixel_type=np.int16, grid=None):
    grid = grid or oblique_grid(mirrored=True)
    return Image(np.random.default_rng(0).integers(0, 120, grid.shape).astype(pixel_type), grid)


@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "Zoë 1.2.NII.GZ", "a.Nii.Gz", "a.MHA"]
)
@pytest.mark.parametrize("pixel_type", [np.uint8, np.uint16, np.int64, np.float32])
def test_a_file_keeps_voxels_and_geometry(tmp_path, name, pixel_type):
    image = scan(pixel_type)
    write_image(image, tmp_path / name)
    read = read_image(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert read.voxels.dtype == pixel_type
    assert np.array_equal(read.voxels, image.voxels)
    assert read.grid.matches(image.grid)
    assert read_grid(tmp_path / name)[0].matches(image.grid)


def test_simpleitk_puts_each_voxel_where_we_do():
    image = scan()
    converted = image_to_sitk(image)
    assert converted.TransformIndexToPhysicalPoint((7, 5, 2)) == pytest.approx(
        image.grid.to_world([2, 5, 7])
    )
    assert converted[7, 5, 2] == image.voxels[2, 5, 7]


def test_a_2d_image_stays_2d():
    picture = sitk.Image(5, 4, sitk.sitkUInt8)
    picture.SetSpacing((2, 3))
    picture.SetOrigin((7, 8))
    picture.SetDirection((0, -1, 1, 0))
    image = image_from_sitk(picture)
    assert image.grid.to_world([0, 3, 1]) == pytest.approx(
        [*picture.TransformIndexToPhysicalPoint((1, 3)), 0]
    )
    assert image_to_sitk(image).IsSameImageGeometryAs(picture)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    "pixel, grey", [((90, 90, 90), 90), ((90, 90, 90, 255), 90), ((0, 200, 0), 143)]
)
def test_pictures_are_read_as_grey(tmp_path, name, pixel, grey):
    sitk.WriteImage(
        sitk.GetImageFromArray(np.full((4, 5, len(pixel)), pixel, np.uint8), True), tmp_path / name
    )
    image = read_image(tmp_path / name)
    assert image.dimension == 2
    assert np.array_equal(image.voxels, np.full((1, 4, 5), grey))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd"])
def test_nan_in_a_ct_does_not_become_water(tmp_path, name):
    image = scan(np.float32)
    image.voxels[0, 0, :3] = -1000, np.nan, 0
    write_image(image, tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name).voxels, image.voxels, equal_nan=True)


def test_a_packed_nifti_is_not_taken_for_the_unpacked_one_beside_it(tmp_path):
    image = scan()
    write_image(image, tmp_path / "a.nii.gz")
    write_image(Image(image.voxels * 0, image.grid), tmp_path / "a.nii")
    assert np.array_equal(read_image(tmp_path / "a.nii.gz").voxels, image.voxels)


def test_a_nifti_packed_in_several_members_is_complete(tmp_path):
    write_image(scan(), tmp_path / "a.nii")
    content = (tmp_path / "a.nii").read_bytes()
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(content[:900]) + gzip.compress(content[900:]))
    assert np.array_equal(read_image(tmp_path / "b.nii.gz").voxels, scan().voxels)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    write_image(scan(grid=oblique_grid((30, 30, 30))), path)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cut short"):
        read_image(path)


def test_a_sheared_sform_is_refused_rather_than_passed_over(tmp_path):
    path = tmp_path / "a.nii"
    write_image(scan(grid=Grid.axis_aligned((4, 5, 6))), path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<f", content, 304, 0.3)  # srow_y[2]
    path.write_bytes(content)
    with pytest.raises(InputError, match="sheared"):
        read_image(path)


@pytest.mark.parametrize(
    "changes, refused",
    [
        ({292: 20}, True),  # the sform's origin
        ({280: -2, 300: -2, 320: 2}, True),  # its steps
        ({280: -1, 300: -1, 320: 1}, False),  # a placeholder
        ({292: 0.4}, False),
    ],
)
def test_an_sform_that_itk_would_pass_over_must_agree_with_the_qform(tmp_path, changes, refused):
    path, grid = tmp_path / "a.nii", Grid.axis_aligned((4, 5, 6), 3)
    write_image(scan(grid=grid), path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<h", content, 254, 2)  # sform_code
    for offset, value in changes.items():
        struct.pack_into("<f", content, offset, value)
    path.write_bytes(content)
    if refused:
        with pytest.raises(InputError, match="sform that contradicts"):
            read_image(path)
    else:
        assert read_image(path).grid.spacing_mm == pytest.approx(3)


@pytest.mark.parametrize("header, data", [("mhd", "raw"), ("nhdr", "raw"), ("hdr", "img")])
def test_a_header_with_its_data_beside_it(tmp_path, header, data):
    folder = tmp_path / "plain"
    folder.mkdir()
    sitk.WriteImage(image_to_sitk(scan()), folder / f"a.{header}")
    (folder / "a.txt").touch()
    folder = folder.rename(tmp_path / os.fsdecode(b"caf\xc3\xa9"))
    path, voxels = folder / f"a.{header}", folder / f"a.{data}"
    assert set(files_of(path)) == {path, voxels}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(locale, "getencoding", lambda: "cp1252")
        assert np.array_equal(read_image(path).voxels, scan().voxels)
    voxels.write_bytes(voxels.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        read_image(path)


def test_on_windows_itk_never_gets_a_name_with_accents(tmp_path, monkeypatch):
    names, write, set_name = [], sitk.WriteImage, sitk.ImageFileReader.SetFileName
    monkeypatch.setattr(locale, "getencoding", lambda: "cp1252")
    monkeypatch.setattr(
        sitk, "WriteImage", lambda image, name, **more: (names.append(name), write(image, name))
    )
    monkeypatch.setattr(
        sitk.ImageFileReader,
        "SetFileName",
        lambda reader, name: (names.append(name), set_name(reader, name)),
    )
    write_image(scan(), tmp_path / "Zoë/肺.nii.gz")
    assert np.array_equal(read_image(tmp_path / "Zoë/肺.nii.gz").voxels, scan().voxels)
    assert [name.isascii() for name in names] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_from_an_old_zip_file(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9/cr\xe2ne.nrrd")
    write_image(scan(), path)
    assert np.array_equal(read_image(path).voxels, scan().voxels)


@pytest.mark.parametrize(
    "lines, cause",
    [
        ("dimension: 3\nsizes: 1200 1200 1200", "too small for 1,728,000,000 voxels"),
        (
            "dimension: 4\nsizes: 1 1 1 1\nspace: right-anterior-superior-time\n"
            "space directions: (1,0,0,0) (0,1,0,0) (0,0,1,0) (0,0,0,1)",
            "ITK misreads",
        ),
    ],
)
def test_a_nrrd_header_that_cannot_be_trusted(tmp_path, lines, cause):
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\ntype: uchar\nencoding: raw\n{lines}\n\nx")
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / "a.nrrd")


def test_a_sheared_grid_survives_in_nrrd_and_is_refused_for_nifti(tmp_path):
    write_image(scan(grid=SHEARED), tmp_path / "a.nrrd")
    assert read_image(tmp_path / "a.nrrd").grid.matches(SHEARED)
    with pytest.raises(InputError, match="cannot hold a sheared grid"):
        write_image(scan(grid=SHEARED), tmp_path / "a.nii.gz")


def test_the_rectangular_grid_covers_a_sheared_one():
    upright = rectangular(SHEARED)
    assert upright.axes.T @ upright.axes == pytest.approx(np.eye(3))
    assert upright.contains(SHEARED.points_mm()).all()


def test_the_rounding_of_a_header_is_no_shear():
    grid = oblique_grid((20, 256, 256))
    rounded = Grid(grid.shape, grid.voxel_to_world.round(4))
    assert rectangular(rounded) is rounded


def test_a_4d_image_needs_its_frame(tmp_path):
    voxels = np.arange(2 * 3 * 4 * 5, dtype=np.int16).reshape(2, 3, 4, 5)
    sitk.WriteImage(sitk.GetImageFromArray(voxels, isVector=False), tmp_path / "a.nii")
    with pytest.raises(InputError, match=r"4D, with 2 frames.*--frame N"):
        read_image(tmp_path / "a.nii", frame_option="--frame")
    with pytest.raises(InputError, match="no frame 2"):
        read_image(tmp_path / "a.nii", 2)
    assert np.array_equal(read_image(tmp_path / "a.nii", 1).voxels, voxels[1])


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(InputError, match="729,000,000,000 voxels"):
        read_image(tmp_path / "a.nrrd")


@pytest.mark.parametrize(
    "name, cause", [("a.png", "where this image lies"), ("a.jpg", "must end in")]
)
def test_a_format_that_would_lose_something_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        write_image(scan(), tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.png", "a.tif"])
def test_a_disk_that_fills_up_at_the_last_bytes_leaves_the_old_file(tmp_path, name):
    resource = pytest.importorskip("resource")
    grid, path = Grid.axis_aligned((1, 90, 90)), tmp_path / name
    image = Image(scan(np.uint8, grid).voxels, grid, 2)
    write_image(image, path)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) - 3, limits[1]))
    try:
        with pytest.raises(OSError, match="could not be written"):
            write_image(image, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old]


def test_real_4d_volumes_in_three_orientations_show_the_same_head(real_data):
    axial, *others = (
        read_image(path, 0) for path in sorted(real_data.glob("awkward/epi-4d/*.nii"))
    )
    assert len(others) == 2
    for image in others:
        values = values_at(image, axial.grid.points_mm())
        shared = np.isfinite(values)
        assert np.corrcoef(values[shared], axial.voxels[shared])[0, 1] > 0.8
