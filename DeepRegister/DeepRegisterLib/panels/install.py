"""First use: installs what is missing, after asking."""

import importlib
from subprocess import CalledProcessError
from typing import Any, NoReturn

import slicer

from .. import dependencies
from ..i18n import _
from ..jobs import JobError, sharedWorker


def ensureInstalled(window: Any = None) -> bool:
    """Whether a job can start now. `window` is disabled while pip keeps the event loop running."""
    if missing := dependencies.missing():
        question = _(
            "DeepRegister needs these Python packages:\n\n{packages}\n\nDownload and install them "
            "into Slicer now? This happens once, and can take several minutes."
        )
        if not slicer.util.confirmOkCancelDisplay(question.format(packages="\n".join(missing))):
            return False
        if dependencies.TORCH in missing and not _hasPyTorchExtension():
            _installPyTorchExtension()
        if window:
            window.enabled = False
        try:
            _install(missing)
        finally:
            if window:
                window.enabled = True
    if dependencies.needsRestart():
        question = _("The installation has replaced numpy, so Slicer must restart. Restart now?")
        _offerRestart(question)
    dependencies.requireReady()
    return True


def _install(missing: list[str]) -> None:
    sharedWorker().stop()  # Windows cannot replace the libraries that it has loaded
    try:
        with slicer.util.WaitCursor():
            if dependencies.TORCH in missing:
                import PyTorchUtils

                PyTorchUtils.PyTorchUtilsLogic().installTorch(
                    askConfirmation=False, torchVersionRequirement=dependencies.TORCH_VERSIONS
                )
                importlib.invalidate_caches()
            if dependencies.missing():
                slicer.util.pip_install(dependencies.pipArguments())
    except CalledProcessError as error:
        message = _("The installation failed. Check the network; the Python console has details.")
        raise JobError(message) from error
    finally:
        importlib.invalidate_caches()


def _hasPyTorchExtension() -> bool:
    return hasattr(slicer.modules, "pytorchutils")


def _installPyTorchExtension() -> NoReturn:
    """The Extensions Manager does this by itself, but not for modules added from a checkout."""
    manager = slicer.app.extensionsManagerModel()
    if not (manager and manager.installExtensionFromServer("PyTorch", False)):
        raise JobError(_('Install the extension "PyTorch" in the Extensions Manager, and restart.'))
    _offerRestart(_("Slicer must restart to load the PyTorch extension. Restart now?"))
    raise JobError(_("Restart Slicer to finish the installation."))


def _offerRestart(question: str) -> None:
    if slicer.util.confirmYesNoDisplay(question + "\n\n" + _("Unsaved work would be lost.")):
        slicer.util.restart()
