"""A trained registration network, with all that is needed to use it."""

from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..files.paths import PathLike
from ..geometry.transform import Affine, Transform
from ..geometry.volume import Pair
from ..similarity.modality import share_contrast
from .architectures import NAMES, Architecture, Network
from .archive import Archive, model_file, read_archive, understanding
from .card import Card
from .preprocessing import Mass, Preprocessing, network_input, seen_on
from .recurrent import RecurrentNetwork
from .weights import load_weights, to_arrays

ROLE = "registration"  # a file names its networks by role, as it may hold several


@dataclass(frozen=True, eq=False)
class Model:
    architecture: Architecture
    network: Network
    preprocessing: Preprocessing
    card: Card
    settings: dict[str, Any]  # of the training, for the record
    segments: bool = False  # whether its file holds a segmentation network too
    outdoes_refinement: bool = False  # as measured on held-out labels

    def suits(self, pair: Pair, matrix: np.ndarray) -> bool:
        """On real scans of two modalities, the general model does as much harm as good."""
        return not isinstance(self.network, RecurrentNetwork) or share_contrast(pair, matrix)

    @torch.no_grad()
    def register(self, pair: Pair, transform_so_far: Transform) -> Transform:
        """The whole transform: the network's, followed by the one so far.

        A transform without steps means that only the headers are known. The images then start
        as they did in training, with their centroids together if they lie far apart.
        """
        preprocessing, is_flat = self.preprocessing, pair.fixed.grid.is_flat
        if preprocessing.is_flat and not is_flat:
            raise InputError("the model was trained on 2D images, but these are volumes")
        fixed, moving = preprocessing.shrunk(pair.fixed), preprocessing.shrunk(pair.moving)
        if not transform_so_far.steps:
            start = preprocessing.start(Mass.of(fixed), Mass.of(moving))
            transform_so_far = Transform.from_matrix(start, transform_so_far.dimension)
        if isinstance(self.network, RecurrentNetwork):
            return self.network.register(pair, transform_so_far)
        shape = preprocessing.shape_for(fixed.grid, self.network.max_voxels)
        grid = fixed.grid.resized(shape)
        detail = preprocessing.detail_grid(grid)
        if is_flat:
            grid, detail = (fixed.grid.resized((1, *each.shape[1:])) for each in (grid, detail))
        images = network_input(
            seen_on(detail, fixed, Transform()), seen_on(detail, moving, transform_so_far), shape
        )
        (prediction,) = self.network(images[None])
        if is_flat:  # a network for volumes has seen the slice as a stack of copies
            prediction = prediction.within_plane()
        return _with_one_last_affine(prediction.to_transform(grid).then(transform_so_far))

    def write(self, path: Path) -> None:
        self.to_archive().write(path)

    def to_archive(self) -> Archive:
        network = {
            "architecture": asdict(self.architecture),
            "preprocessing": asdict(self.preprocessing),
            "outdoes_refinement": self.outdoes_refinement,
        }
        description = {
            "networks": {ROLE: network},
            "settings": self.settings,
            "card": asdict(self.card),
        }
        return Archive("model", description, to_arrays(self.network.state_dict(), ROLE))


def _with_one_last_affine(transform: Transform) -> Transform:
    """A field and one affine can be handed out without sampling them again."""
    rest = replace(transform, steps=transform.steps[1:])
    if not rest.is_linear:
        return transform
    return replace(transform, steps=(transform.steps[0], Affine(rest.matrix)))


def load_model(name_or_path: PathLike, device: torch.device | str = "cpu") -> Model:
    """The latest models stay loaded until their files change, and are shared: do not alter one."""
    status = model_file(name_or_path).stat()
    stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _loaded(str(name_or_path), torch.device(device), stamp)


@lru_cache(maxsize=2)
def _loaded(name_or_path: str, device: torch.device, stamp: tuple[int, ...]) -> Model:
    archive = read_archive(name_or_path, "model")
    description = archive.description
    with understanding(name_or_path):
        if ROLE not in description["networks"]:
            task = description["card"]["task"]
            raise InputError(f"{name_or_path} is a model for {task}, not for registration")
        entry = description["networks"][ROLE]
        architecture = Architecture(**entry["architecture"])
        if architecture.name not in NAMES:
            raise InputError(
                f"{name_or_path} holds a {architecture.name} network; update DeepRegister to use it"
            )
        network = architecture.build(device).eval()
        load_weights(network, archive.arrays, ROLE)
        preprocessing = Preprocessing.from_dict(entry["preprocessing"])
        card = Card(**description["card"])
        segments = "segmentation" in description["networks"]
        outdoes = entry.get("outdoes_refinement", architecture.labels > 0)
        settings = description["settings"]
        return Model(architecture, network, preprocessing, card, settings, segments, outdoes)
