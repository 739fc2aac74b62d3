from dataclasses import replace

import numpy as np
import pytest
import torch

from deepregister.atlas.shares import Shares, leaders
from deepregister.atlas.structures import Structures
from deepregister.errors import InputError
from deepregister.files.labels import LabelMap, Segment
from deepregister.geometry.grid import Grid
from deepregister.geometry.image import Image

GRID = Grid.axis_aligned((2, 2, 4))


def layer(*row):
    return Image(np.tile(np.array(row, np.int16), (2, 2, 1)), GRID)


def named(row, **values):
    return LabelMap((layer(*row),), tuple(Segment(v, 0, name) for name, v in values.items()))


def read(structures, labels):
    return structures.read(labels, GRID, "a file").shares.first[0, 0].tolist()


def test_segments_go_by_name_whatever_their_values():
    structures = Structures()
    assert read(structures, named([0, 1, 2, 0], Femur=1, Tibia=2)) == [0, 1, 2, 0]
    assert read(structures, named([0, 1, 2, 3], TIBIA=1, Patella=2, femur=3)) == [0, 2, 3, 1]
    found = [(each.name, each.value) for each in structures.segments]
    assert found == [("Femur", 1), ("Tibia", 2), ("Patella", 3)]


def test_label_values_need_not_be_consecutive():
    structures, image = Structures(), layer(0, 2035, -4, 17)
    numbers = structures.read(LabelMap.from_image(image), GRID, "").shares.first.numpy()
    assert numbers.max() == 3
    assert np.array_equal(structures.label_map(numbers, image).layers[0].voxels, image.voxels)


def test_a_models_label_maps_match_its_names():
    structures = Structures([Segment(5, 0, "Femur"), Segment(2, 0, "Tibia")])
    assert read(structures, LabelMap.from_image(layer(2, 5, 0, 0))) == [2, 1, 0, 0]


def test_a_part_is_not_lost_in_its_whole():
    segments = Segment(1, 0, "Tumour"), Segment(1, 1, "Liver")
    labels = LabelMap((layer(0, 0, 1, 0), layer(0, 1, 1, 1)), segments)
    assert read(Structures(), labels) == [0, 2, 1, 2]


def test_a_missing_segment_is_unknown_and_an_empty_one_is_absent():
    structures = Structures()
    missing, empty = named([0, 1, 0, 0], Femur=1), named([0, 1, 0, 0], Femur=1, Tibia=2)
    whole = named([0, 1, 2, 0], Femur=1, Tibia=2)
    outlines = [structures.read(labels, GRID, "") for labels in (missing, empty, whole)]
    outlined = [structures.with_absent(each).outlined(3).tolist() for each in outlines]
    assert outlined == [[True, True, False], [True] * 3, [True] * 3]


def test_labels_with_nothing_in_common_are_refused():
    structures = Structures()
    files = {"a": named([0, 1, 0, 0], Femur=1), "b": LabelMap.from_image(layer(0, 1, 0, 0))}
    outlines = [(name, structures.read(labels, GRID, name)) for name, labels in files.items()]
    with pytest.raises(InputError, match=r"b \(Label 1\) has no segment in common with a \(Femur"):
        structures.check_shared(outlines)


def test_labels_beside_their_scan_are_refused():
    far = replace(layer(1, 1, 1, 1), grid=Grid.axis_aligned(GRID.shape, origin_mm=50))
    with pytest.raises(InputError, match="a file has no label within its scan"):
        read(Structures(), LabelMap.from_image(far))


def test_shares_are_interpolated_like_one_channel_for_each_class():
    votes = torch.tensor([[0.0, 0.8, 0.2], [0.4, 0.0, 0.6]]).expand(1, 1, 2, 3)
    shares = Shares(*leaders(votes), Grid.axis_aligned((1, 1, 2)))
    found = shares.at(torch.tensor([[0, 0, 0.25], [0, 0, 1.6]]), 3)
    torch.testing.assert_close(found, torch.tensor([[0.1, 0.6, 0.3], [1, 0, 0]]), atol=3e-3, rtol=0)
    assert shares.certainty == pytest.approx((1.6 / 1.8 + 1.2 / 1.8) / 2, abs=3e-3)


@pytest.mark.parametrize(("rival", "certainty"), [(0.0, 1.0), (0.4, (1.2 / 1.6 + 0) / 2)])
def test_a_structure_that_was_nearly_found_lowers_the_certainty(rival, certainty):
    votes = torch.tensor([0, 1 - rival, rival]).repeat(*GRID.shape, 1)
    assert Shares(*leaders(votes), GRID).certainty == pytest.approx(certainty, abs=3e-3)
