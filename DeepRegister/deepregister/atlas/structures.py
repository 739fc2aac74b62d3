"""What is segmented. Class 0 is the background, and class n is the n-th structure."""

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ..errors import InputError
from ..files.labels import LabelMap, Segment
from ..geometry.grid import Grid
from ..geometry.image import Image
from ..geometry.resampling import resample
from ..geometry.transform import Transform
from .shares import Shares

GOLDEN_TURN = 0.618034  # of the hue, so that neighbouring numbers look unlike


@dataclass(frozen=True, eq=False)
class Outlines:
    """One scan's labels, and the classes that they speak of: the rest may lie in the background."""

    shares: Shares
    classes: frozenset[int]
    names: tuple[str, ...] = ()  # of its segments, the empty ones too

    def outlined(self, count: int) -> torch.Tensor:
        return torch.tensor([not number or number in self.classes for number in range(count)])


@dataclass
class Structures:
    """Grows as labels are read. Segments go by name, as Slicer numbers them as they are drawn."""

    segments: list[Segment] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A label map that a model has written holds that model's values.
        self._inherited = {each.value: number for number, each in enumerate(self.segments, 1)}
        self._numbers = {_key(each.name): number for number, each in enumerate(self.segments, 1)}

    @property
    def classes(self) -> int:
        return len(self.segments) + 1

    def read(self, labels: LabelMap, grid: Grid, name: str) -> Outlines:
        """Where segments overlap the smaller counts, so that a part is not lost in its whole."""
        layers = [resample(layer, Transform(), grid, "nearest").voxels for layer in labels.layers]
        numbers, least = np.zeros(grid.shape, np.int16), np.array(np.inf, np.float32)
        classes = set()
        for index, layer in enumerate(layers):
            values, counts = np.unique(layer[layer != 0], return_counts=True)
            own = {each.value: each for each in labels.segments if each.layer == index}
            known = set(values.tolist())
            number_of = {value: self._number(own[value]) for value in own if value in known}
            classes |= set(number_of.values())
            table = np.array([0, *(number_of.get(value, 0) for value in values.tolist())], np.int16)
            places = np.zeros(grid.shape, np.int16)
            places[layer != 0] = np.searchsorted(values, layer[layer != 0]) + 1
            sizes = np.where(table, [0, *counts], np.inf).astype(np.float32)[places]
            np.copyto(numbers, table[places], where=sizes < least)
            least = np.minimum(least, sizes)
        if not classes:
            raise InputError(f"{name} has no label within its scan; is it empty, or another's?")
        names = tuple(each.name for each in labels.segments)
        return Outlines(Shares.certain(torch.from_numpy(numbers), grid), frozenset(classes), names)

    def with_absent(self, outlines: Outlines) -> Outlines:
        """An empty segment says that a structure is absent. Ask once all labels have been read."""
        numbers = (self._numbers.get(_key(name)) for name in outlines.names)
        return replace(outlines, classes=outlines.classes.union(filter(None, numbers)))

    def label_map(self, numbers: np.ndarray, like: Image) -> LabelMap:
        values = [0, *(each.value for each in self.segments)]
        kind = np.result_type(*map(np.min_scalar_type, (min(values), max(values))))
        image = Image(np.array(values, kind)[numbers], like.grid, like.dimension)
        return LabelMap((image,), tuple(self.segments))

    def check_shared(self, outlines: Iterable[tuple[str, Outlines]]) -> None:
        """Labels that have nothing in common with the others' were probably named differently."""
        (first_name, first), *others = outlines
        reached, left = set(first.classes), others
        while joined := [each for each in left if each[1].classes & reached]:
            reached.update(*(each.classes for _, each in joined))
            left = [each for each in left if each not in joined]
        if left:
            name, apart = left[0]
            raise InputError(
                f"{name} ({self._some(apart)}) has no segment in common with {first_name} "
                f"({self._some(first)}); segments go by name, and label maps by value"
            )

    def _some(self, outlines: Outlines) -> str:
        return ", ".join(self.segments[number - 1].name for number in sorted(outlines.classes)[:3])

    def _number(self, segment: Segment) -> int:
        if not segment.name.strip() and segment.value in self._inherited:
            return self._inherited[segment.value]
        name = segment.name.strip() or f"Label {segment.value}"
        if _key(name) not in self._numbers:
            taken = {each.value for each in self.segments}
            value = max(0, *taken) + 1 if segment.value in taken else segment.value
            color = colorsys.hsv_to_rgb(len(taken) * GOLDEN_TURN % 1, 0.6, 0.9)
            self.segments.append(Segment(value, 0, name, segment.color or color))
            self._numbers[_key(name)] = len(self.segments)
        return self._numbers[_key(name)]


def _key(name: str) -> str:
    return " ".join(name.casefold().split())
