"""Options made from a settings dataclass, so that each setting is defined once."""

import argparse
from dataclasses import fields
from typing import Any

from ..files.presets import read_preset, with_values
from ..settings import RegistrationSettings


def add_settings(
    parser: argparse.ArgumentParser, settings_class: Any, title: str = "settings"
) -> None:
    """An option that is not given stays out of the namespace, so a preset's value survives."""
    group = parser.add_argument_group(title)
    for definition in fields(settings_class):
        default, choices = definition.default, definition.metadata["choices"]
        text = definition.metadata["help"].replace("%", "%%")
        details: dict[str, Any]
        if isinstance(default, bool):
            details = {"action": argparse.BooleanOptionalAction}
            default = "on" if default else "off"
        elif choices:
            details = {"choices": choices}
        else:
            details = {"type": definition.type if definition.type in (int, float) else str}
        if default not in (None, ""):
            text += f" Default: {default}."
        flag = "--" + definition.name.replace("_", "-")
        group.add_argument(flag, default=argparse.SUPPRESS, help=text, **details)


def given_settings(options: argparse.Namespace, settings_class: Any) -> dict[str, Any]:
    names = (definition.name for definition in fields(settings_class))
    return {name: getattr(options, name) for name in names if name in options}


def registration_settings(options: argparse.Namespace) -> RegistrationSettings:
    """The preset's, or else the defaults, under the options that were given."""
    preset = read_preset(options.preset) if options.preset else RegistrationSettings()
    return with_values(preset, given_settings(options, RegistrationSettings))
