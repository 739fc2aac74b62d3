"""Follows a job from the window's event loop."""

from collections.abc import Callable
from typing import Any

import qt

from deepregister.errors import InputError

from ..jobs import Job, JobError
from .install import ensureInstalled
from .section import sentence

POLL_MILLISECONDS = 50


class Watcher:
    """Holds at most one job, and the message of the last one that went wrong.

    `owner` is whatever the caller of the latest action named, to tell that message as its own.
    """

    def __init__(
        self, window: Any, onChange: Callable[[], None], onTick: Callable[[Job], None]
    ) -> None:
        self.job: Job | None = None
        self.error = ""
        self.owner: object = None
        self._window, self._onChange, self._onTick = window, onChange, onTick
        self._timer = qt.QTimer()
        self._timer.setInterval(POLL_MILLISECONDS)
        self._timer.connect("timeout()", self._poll)

    def run(
        self, start: Callable[[], Job], onDone: Callable[[Any], None], owner: object = None
    ) -> None:
        def begin() -> None:
            if ensureInstalled(self._window):
                self.job, self._onDone = start(), onDone
                self._timer.start()

        self.attempt(begin, owner)

    def attempt(self, action: Callable[[], object], owner: object = None) -> None:
        """Do something that may fail for a reason that the user should read."""
        self.error, self.owner = "", owner
        try:
            action()
        except (InputError, JobError, OSError) as error:
            self.error = sentence(str(error))
        except Exception as error:
            self.error = f"{type(error).__name__}: {error}"
            raise
        finally:
            self._onChange()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self._poll()

    def _poll(self) -> None:
        job = self.job
        if job is None:
            return
        isDone = job.poll()
        self._onTick(job)
        if isDone:
            self._timer.stop()
            self.job = None
            self.attempt(lambda: self._onDone(job.wait()), self.owner)
