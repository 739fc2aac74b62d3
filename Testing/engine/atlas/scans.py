from dataclasses import replace

import numpy as np

from deepregister.atlas.example import example_case
from deepregister.geometry.grid import Grid


def dice(found, truth):
    """The worst structure's, by name."""
    masks = [
        {each.name: labels.layers[each.layer].voxels == each.value for each in labels.segments}
        for labels in (found, truth)
    ]
    pairs = [(masks[0][name], mask) for name, mask in masks[1].items()]
    return min(2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in pairs)


def moved(case, matrix):
    """The same voxels, lying elsewhere in the world."""
    scan, labels = case
    grid = Grid(scan.grid.shape, matrix @ scan.grid.voxel_to_world)
    return replace(scan, grid=grid), replace(labels, layers=(replace(labels.layers[0], grid=grid),))


def examples(count=4, labelled=1, **options):
    cases = [example_case(number, **options) for number in range(count)]
    return cases[:labelled] + [(scan, None) for scan, _ in cases[labelled:]]
