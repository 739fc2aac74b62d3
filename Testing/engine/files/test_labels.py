import numpy as np
import pytest

from deepregister.errors import InputError
from deepregister.files.images import write_channels, write_image
from deepregister.files.labels import LabelMap, Segment, as_mask, read_labels, write_labels
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image
from engine.helpers import oblique_grid

GRID = oblique_grid((2, 2, 3))


def image(*values, pixel_type=np.float32):
    return Image(np.resize(np.array(values, pixel_type), GRID.shape), GRID)


def test_float_labels_become_integers(tmp_path):
    write_image(image(0, 2.9999, 70000, np.nan), tmp_path / "a.nrrd")
    labels = read_labels(tmp_path / "a.nrrd")
    assert [segment.value for segment in labels.segments] == [3, 70000]
    assert labels.layers[0].voxels.ravel()[:4].tolist() == [0, 3, 70000, 0]


def test_interpolated_labels_are_refused():
    with pytest.raises(InputError, match="fractional values"):
        LabelMap.from_image(image(0, 1, 0.4))


def test_labels_in_colour_are_refused(tmp_path):
    grid = Grid.axis_aligned((1, 2, 2))
    write_channels(
        [Image(np.full(grid.shape, value, np.uint8), grid, 2) for value in (255, 0, 0)],
        tmp_path / "a.png",
    )
    with pytest.raises(InputError, match="in colour"):
        read_labels(tmp_path / "a.png")


def test_a_segmentation_keeps_names_colours_and_overlap(tmp_path):
    layers = image(0, 1, 2, pixel_type=np.uint8), image(1, 1, 0, pixel_type=np.uint8)
    segments = (
        Segment(1, 0, "Leber ü", (1, 0, 0)),
        Segment(2, 0, "b", (0, 1, 0)),
        Segment(1, 1, "c", (0, 0, 0.5)),
    )
    write_labels(LabelMap(layers, segments), tmp_path / "a.seg.nrrd")
    back = read_labels(tmp_path / "a.seg.nrrd")
    assert back.segments == segments
    assert np.array_equal(back.layers[1].voxels, layers[1].voxels)
    assert as_mask(tmp_path / "a.seg.nrrd").voxels.all()
    with pytest.raises(InputError, match="overlap"):
        write_labels(back, tmp_path / "a.nii.gz")


def test_an_old_segmentation_has_a_layer_for_each_segment(tmp_path):
    layers = [image(0, 1, pixel_type=np.uint8), image(1, 0, pixel_type=np.uint8)]
    write_channels(layers, tmp_path / "a.seg.nrrd", {"Segment0_Name": "a", "Segment1_Name": "b"})
    assert read_labels(tmp_path / "a.seg.nrrd").segments == (Segment(1, 0, "a"), Segment(1, 1, "b"))


@pytest.mark.parametrize("values", [(0, 1, 255), (0.02, 0.6, 0.98), (np.nan, 1, 1)])
def test_masks(values):
    assert as_mask(image(*values)).voxels.ravel()[:3].tolist() == [0, 1, 1]


def test_slicers_overlapping_segmentation(real_data):
    labels = read_labels(real_data / "awkward/segmentations/SegmentationOverlapping.seg.nrrd")
    volumes = {
        item.name: np.sum(labels.layers[item.layer].voxels == item.value)
        for item in labels.segments
    }
    assert (len(volumes), volumes["ribs"], volumes["overlapping sphere"]) == (8, 8487, 19139)
