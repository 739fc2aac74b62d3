import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

SPACING_MM = 6.0  # coarse, so that a registration takes a fraction of a second


@pytest.fixture(scope="session")
def app():
    from DeepRegisterLib.jobs import sharedWorker
    from host import application

    app = application.start()
    yield app
    app.unload_panels()
    sharedWorker().stop()


@pytest.fixture
def scene(app):
    """Empty at the start. At the end, no slot has raised and no answer is left over."""
    from host import application, scene

    application.user.shown.clear()
    yield scene.boot().scene
    unused, application.user.answers = application.user.answers, []
    app.selectModule(None)
    scene.boot().scene.Clear(0)
    application.raise_slot_errors()
    assert not unused


@pytest.fixture(scope="session")
def generate_once():
    from deepregister.demo import breathing_chest

    return functools.cache(breathing_chest)


@pytest.fixture
def demo(scene, generate_once, monkeypatch):
    from DeepRegisterLib import loadDemo

    monkeypatch.setattr("deepregister.demo.breathing_chest", generate_once)
    return loadDemo(scene, SPACING_MM)


@pytest.fixture
def logic(scene):
    from DeepRegisterLib import RegistrationLogic

    return RegistrationLogic(scene)


@pytest.fixture
def run_python(tmp_path):
    """Run code in a process of its own, where no engine test has imported torch."""

    def run(code):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        ended = subprocess.run(
            [sys.executable, "-c", code],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    return run
