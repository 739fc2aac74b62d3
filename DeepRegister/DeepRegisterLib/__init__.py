"""DeepRegister on MRML nodes. Names load on first use, so Slicer's start-up pays for none."""

from importlib import import_module
from typing import Any

_MODULE_OF = {
    "AlignmentLogic": "alignment",
    "AtlasLogic": "atlas",
    "BatchLogic": "batch",
    "Cancelled": "jobs",
    "ClassifierLogic": "classifier",
    "JobError": "jobs",
    "RegistrationLogic": "registration",
    "ResultViews": "views",
    "SequenceLogic": "sequences",
    "TrainingLogic": "training",
    "loadDemo": "demo",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'DeepRegisterLib' has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
