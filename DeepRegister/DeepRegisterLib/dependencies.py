"""What has to be installed in Slicer's Python. Only metadata is read: nothing is imported."""

import platform
import sys
from importlib import metadata

import numpy as np
from packaging.requirements import Requirement
from packaging.version import Version

from .i18n import _
from .jobs import JobError

TORCH_VERSIONS = ">=2.2"
TORCH = f"torch{TORCH_VERSIONS}"
NOT_SHIPPED = (
    "h5py>=3.10",
    "jinja2>=3.1",
    "joblib>=1.3",
    "matplotlib>=3.8",
    "numba>=0.60",
    "safetensors>=0.4",
    "scikit-learn>=1.4",
    "tifffile>=2023.7",
    "tqdm>=4.66",
)
OLD_NUMPY = "numpy>=1.26,<2"


def installedVersion(name: str) -> Version | None:
    try:
        return Version(metadata.version(name))
    except metadata.PackageNotFoundError:
        return None


def missing() -> list[str]:
    """The requirements that are not met, torch first."""
    wanted = [TORCH, *NOT_SHIPPED, *[OLD_NUMPY] * _torchNeedsOldNumpy()]
    return [text for text in wanted if not _isMet(Requirement(text))]


def pipArguments() -> list[str]:
    """For all but torch. Slicer's own numpy stays, unless torch cannot work with it."""
    numpy = OLD_NUMPY if _torchNeedsOldNumpy() else f"numpy=={installedVersion('numpy')}"
    # Without --only-binary, pip tries to compile the newest numba on an Intel Mac.
    return ["--only-binary=:all:", *NOT_SHIPPED, numpy]


def needsRestart() -> bool:
    """Whether numpy was replaced under the running application."""
    return installedVersion("numpy") not in (None, Version(np.__version__))


def requireReady() -> None:
    if absent := missing():
        message = _("DeepRegister needs {packages}. Its panel offers to install them.")
        raise JobError(message.format(packages=", ".join(absent)))
    if needsRestart():
        raise JobError(_("Restart Slicer to finish the installation."))


def _isMet(requirement: Requirement) -> bool:
    version = installedVersion(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _torchNeedsOldNumpy() -> bool:
    """2.2 is the last torch for Intel Macs, which is what Slicer is on any Mac."""
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        return True
    torch = installedVersion("torch")
    return torch is not None and torch.release[:2] == (2, 2)
