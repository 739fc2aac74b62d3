"""A segmentation network, with all that is needed to use it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..errors import InputError
from ..files.images import ImageSource, as_image
from ..files.labels import Segment
from ..files.paths import PathLike, source_name
from ..geometry.grid import Grid, as_shape
from ..geometry.volume import Volume
from ..networks.archive import model_file, read_archive, understanding
from ..networks.weights import Arrays, load_weights, to_arrays
from ..preparation import normalized
from ..progress import Progress, silent
from .layout import Layout, Upright
from .placement import Placement, Template
from .result import Segmentation
from .shares import Shares, leaders
from .structures import Structures
from .unets import CompactUNet, PublishedUNet

ROLE = "segmentation"
FRAME_OPTION = "--frame (in Python, frame)"
NETWORKS = {"compact": CompactUNet, "published": PublishedUNet}
TILE_VALUES = 80_000_000  # voxels times the network's channels at full resolution
TILE_MARGIN_VOXELS = 12
MAX_SIZE_RATIO = 20  # by volume; in a larger scan, the wrong place may look just as right


@dataclass(frozen=True, eq=False)
class Segmenter:
    name: str
    width: float
    layout: Layout
    structures: Structures
    network: nn.Module

    @classmethod
    def untrained(
        cls, name: str, width: float, layout: Layout, structures: Structures, device: torch.device
    ) -> "Segmenter":
        network = NETWORKS[name](width, layout.strides, structures.classes)
        network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        return cls(name, width, layout, structures, network.eval())

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def segment(
        self, source: ImageSource, progress: Progress = silent, frame: int | None = None
    ) -> Segmentation:
        image, name = as_image(source, frame, FRAME_OPTION), source_name(source, "the image")
        self.layout.check(image.grid, name)
        if misfit := self._size_misfit(image.grid):
            raise InputError(
                f"{name} {misfit}; crop it to the same region, or check its voxel size"
            )
        shares, placement = self._placed_shares(normalized(image, name=name), progress)
        matched = self.layout.template.resembles(placement)
        return Segmentation.of(shares, self.structures, image, matched)

    def shares_if_familiar(self, scan: Volume, name: str) -> Shares | None:
        """For a normalised scan on the CPU. The result lies on a grid of the network's choice.

        None for a scan of another size or anatomy than the training scans.
        """
        self.layout.check(scan.grid, name)
        if self._size_misfit(scan.grid):
            return None
        shares, placement = self._placed_shares(scan, silent)
        return shares if self.layout.template.resembles(placement) else None

    def _placed_shares(self, scan: Volume, progress: Progress) -> tuple[Shares, Placement]:
        progress("aligning", 0.0)
        placement = self.layout.template.place(scan, roughly=True)
        return self.predict(self.layout.known_upright(scan, placement.pose), progress), placement

    def _size_misfit(self, grid: Grid) -> str | None:
        template = self.layout.template
        own_mm, known_mm = (
            each.extent_mm[np.array(each.shape) > 1][::-1]
            for each in (grid, template.reach or template.volume.grid)
        )
        if 1 / MAX_SIZE_RATIO**2 < own_mm.prod() / known_mm.prod() < MAX_SIZE_RATIO:
            return None
        own, known = (" x ".join(f"{mm:.4g}" for mm in x.round(1)) for x in (own_mm, known_mm))
        return f"spans {own} mm, but the model's scans fit into {known} mm"

    @torch.no_grad()
    def predict(self, scan: Upright, progress: Progress = silent) -> Shares:
        shares, tiles = Shares.empty(scan.grid), list(self._tiles(np.array(scan.grid.shape)))
        for number, (core, box) in enumerate(tiles):
            progress("segmenting", 0.1 + 0.8 * number / len(tiles))
            chances = self._logits(scan, box, core).softmax(-1)
            for whole, part in zip(shares.parts, leaders(chances), strict=True):
                whole[tuple(map(slice, *core))] = part
        return shares

    def _logits(self, scan: Upright, box: np.ndarray, core: np.ndarray) -> torch.Tensor:
        """Within `core`, as seen in `box`. Each is a first and a last-but-one corner."""
        within = box.clip(0, scan.grid.shape)
        image = scan.standardized(scan.volume.values[0][tuple(map(slice, *within))])
        image = functional.pad(image, np.abs(box - within).T[::-1].ravel().tolist())
        tile = scan.grid.region(box[0], box[1] - box[0])
        places = self.layout.places(scan.pose, tile.voxel_to_world)
        logits = self.network(image[None, None].to(self.device), places[None].to(self.device))
        return logits[0][tuple(map(slice, *(core - box[0])))]

    def _tiles(self, shape: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Cores that divide the scan, each in a box that gives it context and suits the strides."""
        spacing_mm, multiple = np.array(self.layout.spacing_mm), self.layout.multiple
        margin = np.ceil(TILE_MARGIN_VOXELS * spacing_mm.min() / spacing_mm).astype(int)
        channels = self.structures.classes + self.width * (30 if self.name == "compact" else 100)
        counts = np.ones(3, int)
        while np.minimum(shape / counts + 2 * margin, shape).prod() * channels > TILE_VALUES:
            if (cores := shape / counts / margin).max() < 2:
                break
            counts[cores.argmax()] += 1
        for place in product(*map(range, counts)):
            core = np.array([place, np.add(place, 1)]) * shape // counts
            box = (core + np.array([-margin, margin])).clip(0, shape)
            missing = (box[0] - box[1]) % multiple
            yield core, box + np.array([-(missing // 2), missing - missing // 2])

    def archived(self) -> tuple[dict[str, Any], Arrays]:
        layout, template = self.layout, self.layout.template
        entry: dict[str, Any] = {
            "architecture": {"name": self.name, "width": self.width, "strides": layout.strides},
            "spacing_mm": layout.spacing_mm,
            "patch": layout.patch,
            "mirror": template.mirror,
            "usual_fit": template.usual_fit,
            "segments": [asdict(segment) for segment in self.structures.segments],
        }
        if template.reach:
            entry["reach"] = template.reach.shape, template.reach.voxel_to_world.tolist()
        return entry, to_arrays(self.network.state_dict(), ROLE) | {
            "template.values": template.volume.values.numpy(),
            "template.grid": template.volume.grid.voxel_to_world,
        }


def load_segmenter(name_or_path: PathLike, device: torch.device) -> Segmenter:
    """The latest is remembered while its file stays the same, so leave it unchanged."""
    status = model_file(name_or_path).stat()
    return _load(str(name_or_path), device, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=1)
def _load(name_or_path: str, device: torch.device, stamp: tuple[int, ...]) -> Segmenter:
    archive = read_archive(name_or_path, "model")
    with understanding(name_or_path):
        if ROLE not in archive.description["networks"]:
            task = archive.description["card"]["task"]
            raise InputError(f"{name_or_path} is a model for {task}, not for segmentation")
        entry = archive.description["networks"][ROLE]
        name, width, strides = (entry["architecture"][key] for key in ("name", "width", "strides"))
        if name not in NETWORKS:
            raise InputError(
                f"{name_or_path} holds a {name} network; update DeepRegister to use it"
            )
        values = torch.from_numpy(archive.arrays["template.values"])
        volume = Volume(values, Grid(as_shape(values.shape[1:]), archive.arrays["template.grid"]))
        box = entry.get("reach")
        reach = Grid(as_shape(box[0]), np.array(box[1])) if box else None
        layout = Layout(
            Template(volume, entry["mirror"], entry["usual_fit"], reach),
            tuple(entry["spacing_mm"]),
            tuple(map(as_shape, strides)),
            as_shape(entry["patch"]),
        )
        segments = [Segment(**each | {"color": tuple(each["color"])}) for each in entry["segments"]]
        with torch.random.fork_rng(devices=[]):
            segmenter = Segmenter.untrained(name, width, layout, Structures(segments), device)
        load_weights(segmenter.network, archive.arrays, ROLE)
        return segmenter
