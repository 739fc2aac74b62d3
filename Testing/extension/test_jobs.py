import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from DeepRegisterLib import Cancelled, JobError, RegistrationLogic
from DeepRegisterLib.jobs import Worker
from host.application import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests read /proc")


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary files é"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def logic(scene, tmp_path, temporary, monkeypatch):
    """With a worker behind a launcher, which like PythonSlicer is not the Python process."""
    launcher = tmp_path / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(sys, "executable", "")  # as when the panel is the start-up module
    logic = RegistrationLogic(scene, Worker())
    yield logic
    logic.worker.stop()


def started(logic, demo):
    job = logic.start(demo.fixed, demo.moving)
    wait_until(lambda: job.poll() or logic.worker.pid)
    return job, logic.worker.pid


def test_worker_survives_a_death_stays_warm_and_cancels_cleanly(logic, demo, scene, temporary):
    job, pid = started(logic, demo)
    queued = logic.start(demo.moving, demo.fixed, until="rigid")
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(JobError, match="ended unexpectedly"):
        job.wait()

    assert queued.wait().succeeded
    stages = list(
        dict.fromkeys(u["stage"] for u in queued.updates if "compiling" not in u["stage"])
    )
    assert stages == ["fcm", "rigid", "measuring", "warping"]
    assert {file.name for file in temporary.glob("*/*")} == {"events", "log"}

    warm_pid, count = logic.worker.pid, scene.GetNumberOfNodes()
    job = logic.start(demo.fixed, demo.moving)
    wait_until(lambda: job.poll() or job.stage != "starting")
    assert logic.worker.pid == warm_pid != pid
    assert not list(temporary.glob("*/request"))
    job.cancel()
    assert not is_running(warm_pid) and not list(temporary.iterdir())
    assert scene.GetNumberOfNodes() == count
    with pytest.raises(Cancelled):
        job.wait()


def test_cancel_before_the_worker_has_spoken(logic, demo, temporary):
    logic.start(demo.fixed, demo.moving).cancel()
    assert not logic.worker.isRunning and not list(temporary.iterdir())


def test_deleting_an_input_stops_the_job(logic, demo, scene, temporary):
    job, pid = started(logic, demo)
    scene.RemoveNode(demo.moving)
    with pytest.raises(JobError, match='"Exhale" was deleted'):
        job.wait()
    assert not is_running(pid) and not list(temporary.iterdir())


def test_closing_the_scene_stops_the_job_at_once(logic, demo, scene, temporary):
    job, pid = started(logic, demo)
    scene.Clear(0)
    assert not is_running(pid) and not list(temporary.iterdir())
    with pytest.raises(JobError, match="scene was closed"):
        job.wait()


def test_worker_cleans_up_after_slicer_has_crashed(run_python):
    pid, folder = run_python("""
import os, time
from DeepRegisterLib.jobs import Job, Worker
worker = Worker()
job = Job(worker, "jacobian", {}, print)
while not worker.pid:
    time.sleep(0.01)
    job.poll()
print(worker.pid, worker.start().folder, sep="\\n", flush=True)
os._exit(0)
""").splitlines()
    deadline = time.monotonic() + 60
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not Path(folder).exists()
