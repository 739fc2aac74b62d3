"""Batches in real processes: on this machine, and on a Dask cluster of this machine's own."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import SimpleITK as sitk

from deepregister import RegistrationSettings, register_batch
from deepregister.batch import capacity
from deepregister.batch.cases import Case
from deepregister.batch.processes import Processes
from deepregister.batch.records import Task
from deepregister.threads import child_environment

SCRIPT_WITHOUT_A_MAIN_GUARD = """
import deepregister, time
def hang(case):
    print(case.status, flush=True)
    time.sleep(600)
deepregister.register_batch(
    "scans", "out", reference="scans/base.nrrd", until="rigid", jobs=1, on_case=hang
)
"""


class Crash:
    def __reduce__(self):
        return os._exit, (1,)


def task_of(cohort):
    files = {"fixed": cohort / "scans/base.nrrd", "moving": cohort / "gone.nii"}
    return Task(Case("a", files), RegistrationSettings(device="cpu"), None, cohort / "out", None)


def test_a_process_that_dies_is_replaced(cohort):
    processes = Processes(threads=1)
    try:
        assert processes.run(replace(task_of(cohort), coordinates=Crash())) is None
        assert processes.run(task_of(cohort)).message.endswith("gone.nii does not exist")
    finally:
        processes.close()


def test_children_end_when_their_parent_is_killed_and_finished_cases_stay(cohort, started):
    Path("script.py").write_text(SCRIPT_WITHOUT_A_MAIN_GUARD)
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline().strip() == b"registered"
            (child,) = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        psutil.wait_procs([child], timeout=0.1)
    batch = register_batch("scans", "out", reference="scans/base.nrrd", until="rigid")
    assert batch.succeeded and batch.cases[0].reused


def test_a_dask_cluster_runs_the_cases_and_is_left_clean(cohort):
    distributed = pytest.importorskip("distributed")
    Path("scans/damaged.nii").write_text("not an image")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as cluster:
        before = psutil.Process().children()
        batch = register_batch(
            "scans",
            "out",
            reference="scans/base.nrrd",
            until="rigid",
            scheduler=cluster.scheduler_address,
        )
        assert psutil.Process().children() == before
        assert cluster.workers[0].state.executed_count == 4
    assert [case.status for case in batch.cases] == ["registered"] * 3 + ["error"]
    transform = sitk.ReadTransform(batch.cases[1].folder / "transform.h5")
    assert transform.TransformPoint((30, 30)) == pytest.approx((32, 30), abs=0.1)


@pytest.mark.parametrize(
    "cases, gigabytes, jobs, shared",
    [(99, 64, None, (8, 1)), (2, 64, None, (2, 4)), (99, 4, None, (3, 2)), (99, 1, 4, (4, 2))],
)
def test_eight_cores_are_shared_out(cohort, monkeypatch, cases, gigabytes, jobs, shared):
    monkeypatch.setattr(capacity, "cpu_count", lambda: 8)
    monkeypatch.setattr(capacity, "host_bytes", lambda: gigabytes * 1e9)
    assert capacity.share_out([task_of(cohort)] * cases, jobs) == shared


def test_a_child_gets_no_more_threads_than_its_share_or_the_users_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "16")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    environment = child_environment(4)
    assert (environment["OMP_NUM_THREADS"], environment["NUMBA_NUM_THREADS"]) == ("4", "1")
