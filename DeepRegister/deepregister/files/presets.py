"""Presets: settings in a JSON file, shared by the panel and the shell. Standard library only."""

import json
import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import __version__
from ..errors import InputError
from ..settings import RegistrationSettings
from .atomic import write_text
from .paths import PathLike, read_json

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FORMAT_VERSION = 1


def read_preset(path: PathLike) -> RegistrationSettings:
    """Settings that the file leaves out keep their defaults. A `result.json` serves as a preset."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("settings"), dict):
        raise InputError(f'{path} is not a preset: it has no "settings" object')
    version = content.get("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version!r}; "
            f"this release reads a number up to {FORMAT_VERSION}"
        )
    values = content["settings"]
    if isinstance(model := values.get("model"), str) and model:
        beside_preset = Path(path).parent / model
        values["model"] = str(beside_preset) if beside_preset.is_file() else model
    try:
        return with_values(RegistrationSettings(), values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_preset(settings: RegistrationSettings, path: PathLike) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "deepregister_version": __version__,
        "settings": asdict(settings),
    }
    write_text(path, json.dumps(content, indent=2) + "\n")


def with_values[T: DataclassInstance](settings: T, values: dict[str, Any]) -> T:
    """`settings` with some of them replaced. A misspelt name is refused, not passed over."""
    known = [definition.name for definition in fields(settings)]
    if unknown := [name for name in values if name not in known]:
        raise InputError(f"there is no setting {unknown[0]!r}; choose from {', '.join(known)}")
    texts = {
        name: os.fspath(value) for name, value in values.items() if isinstance(value, os.PathLike)
    }
    return replace(settings, **values | texts)
