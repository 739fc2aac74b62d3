import numpy as np
import PIL.Image
import pytest
import tifffile

from deepregister.errors import InputError
from deepregister.files.images import read_grid, read_image
from deepregister.files.labels import read_labels

STACK = np.arange(5 * 6 * 7, dtype=np.uint8).reshape(5, 6, 7)


@pytest.mark.parametrize("pixel_type", ["uint16", "float16", "float32", "float64", "int64"])
@pytest.mark.parametrize("voxels", [STACK[0], STACK])
def test_a_tiff_of_any_pixel_type_keeps_its_values_and_size(tmp_path, pixel_type, voxels):
    path = tmp_path / "a.TIF"
    tifffile.imwrite(path, voxels.astype(pixel_type), resolution=(20, 5), resolutionunit=3)
    assert np.array_equal(read_image(path).voxels.squeeze(), voxels)
    grid, dimension = read_grid(path)
    assert (grid.spacing_mm, dimension) == (pytest.approx([1, 2, 0.5]), voxels.ndim)


def test_grey_with_alpha(tmp_path):
    PIL.Image.fromarray(STACK[0]).convert("LA").save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png").voxels, STACK[:1])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_labels_with_a_palette_are_its_numbers(tmp_path, name):
    picture = PIL.Image.fromarray(STACK[0] % 3)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    picture.save(tmp_path / name)
    assert np.array_equal(read_labels(tmp_path / name).layers[0].voxels, STACK[:1] % 3)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"imagej": True, "metadata": {"axes": "ZYX", "spacing": 3}}, "3 pixels apart"),
        ({"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 4}}, "4 pixels apart"),
        ({"imagej": True, "metadata": {"axes": "TYX"}}, "is 4D"),
    ],
)
def test_a_stack_whose_pages_itk_would_misplace_is_refused(tmp_path, options, cause):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / "a.tif")
