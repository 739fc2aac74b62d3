"""Models and checkpoints on disk: safetensors files with one JSON description in the header.

Opening one runs no code, and nothing here needs torch.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .. import __version__
from ..errors import InputError
from ..files.atomic import atomic_file
from ..files.paths import PathLike, existing

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parents[1] / "models"


@dataclass(frozen=True, eq=False)
class Archive:
    kind: str  # model or checkpoint
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def write(self, path: Path) -> None:
        versions = {"format_version": FORMAT_VERSION, "package_version": __version__}
        text = json.dumps({**self.description, "kind": self.kind, **versions})
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        with atomic_file(path) as staged:
            metadata = {"deepregister": text, "sha256": _checksum(text, arrays)}
            staged.write_bytes(save(arrays, metadata))


def bundled_models() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.safetensors"))


def model_file(name_or_path: PathLike) -> Path:
    """A bundled model's name means that model; a file of the same name is `./name`."""
    if name_or_path in bundled_models():
        return BUNDLED / f"{name_or_path}.safetensors"
    return existing(name_or_path)


def read_archive(path: PathLike, kind: str) -> Archive:
    source = model_file(path) if kind == "model" else existing(path)
    if source.is_dir():
        raise InputError(f"{path} is a folder, not a {kind} file")
    try:
        with safe_open(source, framework="numpy") as file:
            metadata = file.metadata() or {}
            if "deepregister" not in metadata:
                raise InputError(f"{path} holds weights, but is not a DeepRegister {kind}")
            arrays = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} file ({error})") from None
    with understanding(path):
        description = json.loads(metadata["deepregister"])
        if description["format_version"] > FORMAT_VERSION:
            version = description["package_version"]
            raise InputError(f"{path} is from DeepRegister {version}; update to open it")
        if metadata["sha256"] != _checksum(metadata["deepregister"], arrays):
            raise InputError(f"{path} is damaged: its content does not match its checksum")
        if description["kind"] != kind:
            raise InputError(f"{path} is a {description['kind']}, not a {kind}")
    return Archive(kind, description, arrays)


@contextmanager
def understanding(path: PathLike) -> Iterator[None]:
    """Blame the file for a description, or for weights, that do not fit the code inside."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.name}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
