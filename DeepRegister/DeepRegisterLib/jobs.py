"""Runs the engine in a worker process, so that Slicer never freezes and never imports torch.

There are no threads on this side: Python threads starve while Slicer's window is idle.
Jobs advance when they are polled.
"""

import functools
import json
import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from deepregister.errors import InputError

from .i18n import _
from .worker.channel import EVENTS, LOG, REPLY, REQUEST, STOP

WORKER_SCRIPT = Path(__file__).parent / "worker" / "main.py"
POLL_SECONDS = 0.01
EXIT_SECONDS = 0.7


class JobError(RuntimeError):
    """The job ended without a result, and the message says why."""


class Cancelled(JobError):
    """The user cancelled the job."""


class Job[Value]:
    """A task of the worker. `finish` turns its reply into the result, in Slicer's process.

    The job is abandoned if one of the `needs` nodes leaves its scene.
    """

    def __init__(
        self,
        worker: "Worker",
        task: str,
        arguments: dict[str, Any],
        finish: Callable[[Any], Value],
        needs: Iterable[Any] = (),
    ) -> None:
        self.stage = "starting"
        self.fraction = 0.0
        self.updates: list[dict[str, Any]] = []
        self.done = False
        self.error: Exception | None = None
        self.request: tuple[str, dict[str, Any]] | None = (task, arguments)
        self._worker, self._finish, self._needs = worker, finish, list(needs)
        self._observers = [
            (scene, scene.AddObserver(scene.StartCloseEvent, self._onSceneClosing))
            for scene in {node.GetScene() for node in self._needs}
        ]
        worker.submit(self)

    def poll(self) -> bool:
        """Take in the worker's news, and say whether the job has ended."""
        self._worker.poll()
        return self.done

    def wait(self, onProgress: Callable[[str, float], object] | None = None) -> Value:
        """Block until the job has ended, then return its result or raise its error."""
        try:
            while not self.poll():
                if onProgress:
                    onProgress(self.stage, self.fraction)
                time.sleep(POLL_SECONDS)
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return self._value

    def cancel(self) -> None:
        """End the job now. The scene stays as it was."""
        self._worker.abandon(self, Cancelled(_("Cancelled.")))

    def checkNodes(self) -> None:
        for node in self._needs:
            if node.GetScene() is None:
                message = _('Stopped, because "{name}" was deleted during the run.')
                self._worker.abandon(self, JobError(message.format(name=node.GetName())))

    def end(self, reply: Any = None, error: Exception | None = None) -> None:
        self.done, self.error, self.request, self._needs = True, error, None, []
        for scene, tag in self._observers:
            scene.RemoveObserver(tag)
        if error is None:
            try:
                self._value = self._finish(reply)
            except Exception as failure:  # whoever polls may be waiting for another job
                logging.exception("DeepRegister could not put a result into the scene")
                self.error = failure

    def _onSceneClosing(self, scene: Any, event: str) -> None:
        self._worker.abandon(self, JobError(_("Stopped, because the scene was closed.")))


class Worker:
    """Runs jobs in turn, in a process that stays warm between them and is replaced when lost."""

    def __init__(self) -> None:
        self.gpus: list[str] | None = None  # their names, once a process has looked
        self._process: _Process | None = None
        self._jobs: list[Job] = []

    @property
    def isRunning(self) -> bool:
        return self._process is not None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> "_Process":
        """Load the engine ahead of the first job."""
        if self._process and not self._process.isAlive():
            self.poll()
        self._process = self._process or _Process()
        return self._process

    def submit(self, job: Job) -> None:
        self.start()
        self._jobs.append(job)
        self._sendNext()

    def askToStop(self, job: Job) -> None:
        """Let a task that can stop early, such as training, save its work and return."""
        if self._process and self._jobs[:1] == [job]:
            (self._process.folder / STOP).touch()
        else:
            job.cancel()

    def abandon(self, job: Job, error: Exception) -> None:
        if job not in self._jobs:
            return
        if job is self._jobs[0]:
            self._endProcess()
        self._jobs.remove(job)
        job.end(error=error)
        self._sendNext()

    def stop(self) -> None:
        """Cancel all jobs and end the process. A later job starts another."""
        for job in self._jobs[::-1]:
            job.cancel()
        self._endProcess()

    def stopIfIdle(self) -> None:
        if not self._jobs:
            self._endProcess()

    def poll(self) -> None:
        for job in list(self._jobs):
            job.checkNodes()
        process = self._process
        if process is None:
            return
        alive = process.isAlive()  # asked first, so that its last events are not missed
        for event in process.newEvents():
            self._handle(event, process)
        if not alive and process is self._process:
            error = _deathOf(process)
            self._endProcess()
            if self._jobs:
                self.abandon(self._jobs[0], error)

    def _handle(self, event: dict[str, Any], process: "_Process") -> None:
        if "gpus" in event:
            self.gpus = event["gpus"]
        elif "stage" in event:
            job = self._jobs[0]
            job.stage, job.fraction = event["stage"], event["fraction"]
            job.updates.append(event)
        elif "error" in event:
            if event["traceback"]:
                logging.error("DeepRegister's worker failed:\n%s", event["traceback"])
            process.clearJob()
            kind = JobError if event["traceback"] else InputError
            self._jobs.pop(0).end(error=kind(event["error"]))
        elif "finished" in event:
            reply = process.takeReply()
            self._jobs.pop(0).end(reply)
        self._sendNext()

    def _sendNext(self) -> None:
        if not self._jobs or self._jobs[0].request is None:
            return
        job = self._jobs[0]
        request, job.request = job.request, None
        try:
            self._process = self._process or _Process()
            self._process.send(request)
        except OSError as error:
            message = _("The job could not be handed to the worker process: {reason}")
            self.abandon(job, JobError(message.format(reason=error)))

    def _endProcess(self) -> None:
        if self._process:
            self._process.kill()
            self._process = None


@functools.cache
def sharedWorker() -> Worker:
    """The worker behind both panels and the console."""
    return Worker()


def _deathOf(process: "_Process") -> JobError:
    log = (process.folder / LOG).read_text("utf-8", "replace") if process.folder.exists() else ""
    logging.error("DeepRegister's worker ended unexpectedly. Its output:\n%s", log)
    message = _(
        "The worker process ended unexpectedly. If the computer ran out of memory, crop the "
        "scans or close other programs, then run again."
    )
    return JobError("\n".join([message, *log.strip().splitlines()[-1:]]))


class _Process:
    """One life of the worker, and the private folder through which it is spoken to."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="DeepRegister-"))
        self.pid: int | None = None
        (self.folder / EVENTS).touch()
        self._events = (self.folder / EVENTS).open("rb")
        self._unread = b""
        with (self.folder / LOG).open("wb") as log:
            self._launcher = subprocess.Popen(
                [_python(), str(WORKER_SCRIPT)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                startupinfo=_hiddenConsole(),
            )
        self._release = weakref.finalize(self, _release, self._launcher, self._events, self.folder)
        self._tell(str(self.folder))

    def isAlive(self) -> bool:
        return self._launcher.poll() is None and self.folder.exists()

    def send(self, request: object) -> None:
        with (self.folder / REQUEST).open("wb") as file:
            pickle.dump(request, file, protocol=5)
        self._tell("run")

    def newEvents(self) -> list[dict[str, Any]]:
        *lines, self._unread = (self._unread + self._events.read()).split(b"\n")
        events = [json.loads(line) for line in lines]
        self.pid = next((event["pid"] for event in events if "pid" in event), self.pid)
        return events

    def takeReply(self) -> Any:
        with (self.folder / REPLY).open("rb") as file:
            reply = pickle.load(file)
        self.clearJob()
        return reply

    def clearJob(self) -> None:
        for name in (REQUEST, REPLY, STOP):
            (self.folder / name).unlink(missing_ok=True)

    def kill(self) -> None:
        """PythonSlicer only launches Python, and killing it would leave that running."""
        self.newEvents()
        if self.pid and self._launcher.poll() is None:
            with suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self._release()

    def _tell(self, line: str) -> None:
        assert self._launcher.stdin
        with suppress(OSError):  # if it has died, the next poll says so
            self._launcher.stdin.write(json.dumps(line).encode("ascii") + b"\n")


def _release(launcher: Any, events: Any, folder: Path) -> None:
    events.close()
    launcher.stdin.close()  # a worker that has not yet told its PID ends on this
    try:
        launcher.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        launcher.kill()
        launcher.wait()
    shutil.rmtree(folder, ignore_errors=True)


def _python() -> str:
    """Slicer sets `sys.executable` only after it has opened the user's start-up module."""
    return shutil.which("PythonSlicer") or sys.executable


def _hiddenConsole() -> Any:
    if sys.platform != "win32":
        return None
    return subprocess.STARTUPINFO(
        dwFlags=subprocess.STARTF_USESHOWWINDOW, wShowWindow=subprocess.SW_HIDE
    )
