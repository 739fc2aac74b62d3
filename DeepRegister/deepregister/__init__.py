"""Medical image registration. Names load on first use, so importing the package is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULE_OF = {
    "register": "api",
    "load_result": "api",
    "register_sequence": "sequences.api",
    "register_batch": "batch.api",
    "segment": "atlas.api",
    "train_atlas": "atlas.api",
    "train_classifier": "classifier.api",
    "classify_pair": "classifier.api",
    "ClassifierSettings": "classifier.settings",
    "Review": "settings",
    "Box": "geometry.box",
    "classify": "classifier.api",
    "train_registration": "training.api",
    "RegistrationResult": "result",
    "InputError": "errors",
    "RegistrationSettings": "settings",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'deepregister' has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
