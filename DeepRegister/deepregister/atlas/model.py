"""Both networks in one model file."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..files.paths import PathLike
from ..networks.model import Model, load_model
from .segmenter import ROLE, Segmenter, load_segmenter
from .structures import Structures


@dataclass(frozen=True, eq=False)
class AtlasModel:
    segmenter: Segmenter
    registration: Model

    @classmethod
    def read(cls, name_or_path: PathLike, device: torch.device) -> "AtlasModel":
        return cls(load_segmenter(name_or_path, device), load_model(name_or_path, device))

    def with_structures(self, structures: Structures) -> "AtlasModel":
        """A copy for these structures, which begin with its own. New ones start as unlikely."""
        old = self.segmenter
        new = Segmenter.untrained(old.name, old.width, old.layout, structures, old.device)
        weights, classes = dict(old.network.state_dict()), old.structures.classes
        for name, fill in (("head.weight", 0.0), ("head.bias", -3.0)):
            known = weights[name].unflatten(0, (-1, classes))
            added = known[:, :1].repeat_interleave(structures.classes - classes, dim=1) + fill
            weights[name] = torch.cat([known, added], dim=1).flatten(0, 1)
        new.network.load_state_dict(weights)
        return replace(self, segmenter=new)

    def write(self, path: Path) -> None:
        archive = self.registration.to_archive()
        archive.description["networks"][ROLE], arrays = self.segmenter.archived()
        archive.arrays.update(arrays)
        archive.write(path)
