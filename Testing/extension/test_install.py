import subprocess
import sys
import tomllib
from importlib import metadata
from types import SimpleNamespace

import numpy as np
import pytest
import slicer

from DeepRegisterLib import JobError, dependencies
from host.application import ROOT, click, open_panel, user

SHIPPED_WITH_SLICER = {"numpy", "pillow", "pydicom", "scipy", "SimpleITK"}


@pytest.fixture
def bare(app, scene, monkeypatch):
    """A Slicer with the PyTorch extension and none of the packages. Installers only take notes."""
    state = SimpleNamespace(versions={"numpy": np.__version__}, calls=[], torch="2.9.0")

    def version(name):
        if name not in state.versions:
            raise metadata.PackageNotFoundError(name)
        return state.versions[name]

    def install_torch(askConfirmation, torchVersionRequirement):
        state.calls.append(f"torch{torchVersionRequirement}")
        state.versions["torch"] = state.torch

    def pip_install(arguments):
        state.calls.append(arguments)
        state.versions |= dict(text.split(">=") for text in dependencies.NOT_SHIPPED)
        if dependencies.OLD_NUMPY in arguments:
            state.versions["numpy"] = "1.26.0"

    utilities = SimpleNamespace(
        PyTorchUtilsLogic=lambda: SimpleNamespace(installTorch=install_torch)
    )
    monkeypatch.setattr(
        dependencies,
        "metadata",
        SimpleNamespace(version=version, PackageNotFoundError=metadata.PackageNotFoundError),
    )
    monkeypatch.setitem(sys.modules, "PyTorchUtils", utilities)
    monkeypatch.setattr(slicer.modules, "pytorchutils", object(), raising=False)
    monkeypatch.setattr(slicer.util, "pip_install", pip_install)
    monkeypatch.setattr(app, "restarts", 0)
    return state


@pytest.fixture
def ui(bare, demo):
    ui = open_panel("DeepRegister")
    ui.fixedSelector.setCurrentNode(demo.fixed)
    ui.movingSelector.setCurrentNode(demo.moving)
    return ui


def test_requirements_are_those_of_the_package():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    extra = {text for text in required if text.partition(">=")[0] not in SHIPPED_WITH_SLICER}
    assert extra == {dependencies.TORCH, *dependencies.NOT_SHIPPED}


def test_console_names_what_is_missing(bare, logic, demo):
    with pytest.raises(JobError, match=r"needs torch>=2\.2, h5py"):
        logic.register(demo.fixed, demo.moving)


def test_nothing_is_installed_without_consent(bare, ui):
    user.answers = [False]
    click(ui.registerButton)
    assert "torch>=2.2" in user.shown[0] and bare.calls == [] and not ui.progressRow.visible


def test_install_keeps_slicers_numpy_and_goes_on_to_register(bare, ui, app):
    user.answers = [True]
    click(ui.registerButton)
    assert bare.calls[0] == "torch>=2.2" and f"numpy=={np.__version__}" in bare.calls[1]
    assert ui.progressRow.visible and app.restarts == 0
    click(ui.cancelButton)


@pytest.mark.skipif(np.__version__ < "2", reason="this numpy needs no downgrade")
def test_intel_mac_gets_the_old_numpy_and_is_offered_a_restart(bare, ui, app, monkeypatch):
    bare.torch = "2.2.2"
    monkeypatch.setattr(dependencies, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(dependencies, "platform", SimpleNamespace(machine=lambda: "x86_64"))
    user.answers = [True, False]
    click(ui.registerButton)
    assert "numpy>=1.26,<2" in user.shown[0] and "--only-binary=:all:" in bare.calls[1]
    assert ui.errorLabel.text.startswith("Restart Slicer") and app.restarts == 0
    user.answers = [True]
    click(ui.registerButton)
    assert app.restarts == 1 and len(bare.calls) == 2


def test_pytorch_extension_is_installed_first(bare, ui, app, monkeypatch):
    def install(name, restart):
        bare.calls.append(name)
        return True

    monkeypatch.delattr(slicer.modules, "pytorchutils")
    monkeypatch.setattr(
        app, "extensions_manager", SimpleNamespace(installExtensionFromServer=install)
    )
    user.answers = [True, True]
    click(ui.registerButton)
    assert bare.calls == ["PyTorch"] and app.restarts == 1


def test_failed_install_says_so_and_leaves_the_panel_usable(bare, ui, monkeypatch):
    def fail(arguments):
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(slicer.util, "pip_install", fail)
    user.answers = [True]
    click(ui.registerButton)
    assert ui.errorLabel.text.startswith("The installation failed") and ui.registerButton.enabled
