"""What a model says about itself: counts and measurements, and no name, path or voxel."""

from dataclasses import dataclass

from ..files.paths import PathLike
from .archive import read_archive, understanding


@dataclass(frozen=True)
class Card:
    task: str
    network: str
    data: str
    grid: str
    training: str
    validation: str
    notes: str = ""  # the user's own words: what the scans show, their credit and licence

    def describe(self) -> str:
        """One line of plain text for each entry."""
        return "\n".join(
            f"{name.capitalize()}: {text}" for name, text in vars(self).items() if text
        )


def read_card(path: PathLike) -> Card:
    description = read_archive(path, "model").description
    with understanding(path):
        return Card(**description["card"])
