"""What the logics of long jobs share: a worker of their own, Stop, and the paths that they send."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from deepregister.settings import RegistrationSettings

from .dependencies import requireReady
from .jobs import Job, Worker, sharedWorker
from .nodes import Node, Scene
from .record import KIND_ATTRIBUTE, Record, addRecordNode, recordNodes

PathLike = str | os.PathLike[str]


class Notes(Record):
    """A record that also keeps a job's figures."""

    @property
    def text(self) -> str:
        """The summary unparsed, which is cheap to compare."""
        return self.node.GetParameter("Notes")

    @property
    def summary(self) -> Any:
        return json.loads(self.text or "null")

    @summary.setter
    def summary(self, value: Any) -> None:
        self.node.SetParameter("Notes", json.dumps(value, default=os.fspath))


class BackgroundLogic:
    """Long jobs get a worker of their own, so that registrations need not wait for hours."""

    kind: str  # of the record that holds the outputs

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.worker = Worker()

    def stop(self, job: Job) -> None:
        """Have the job save its work and end."""
        self.worker.askToStop(job)

    def _startLong[Value](
        self, task: str, arguments: dict[str, Any], finish: Callable[[Any], Value]
    ) -> Job[Value]:
        def finishAndRest(reply: Any) -> Value:
            self.worker.stopIfIdle()  # gives the scans' memory back
            return finish(reply)

        requireReady()
        return Job(self.worker, task, arguments, finishAndRest)

    def _find(self, topic: str = "", **about: Node) -> Notes | None:
        """The record on this topic that is about these nodes, given by their roles."""
        for node in recordNodes(self.scene):
            isSame = all(node.GetNodeReference(role) is about[role] for role in about)
            if isSame and node.GetAttribute(KIND_ATTRIBUTE) == self.kind + topic:
                return Notes(node)
        return None

    def _record(self, topic: str = "", **about: Node) -> Notes:
        """`_find`, or else a new record."""
        record = self._find(topic, **about) or Notes(addRecordNode(self.scene, self.kind + topic))
        for role, subject in about.items():
            record.node.SetNodeReferenceID(role, subject.GetID())
        return record


def startCard(task: str, model: PathLike) -> Job[str]:
    """Begin to read a model's card. The job fails with the reason if `task` cannot use it."""
    requireReady()
    return Job(sharedWorker(), f"{task}.card", {"model": modelArgument(model)}, str)


def absolute(path: PathLike) -> Path:
    """The worker does not follow the working directory."""
    return Path(path).expanduser().absolute()


def withModelPath(settings: RegistrationSettings) -> RegistrationSettings:
    return replace(settings, model=settings.model and modelArgument(settings.model))


def modelArgument(model: PathLike) -> str:
    """A file by its whole path, and a bundled model by its name."""
    return str(absolute(model) if absolute(model).is_file() else model)
