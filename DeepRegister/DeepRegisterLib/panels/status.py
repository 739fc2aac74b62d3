"""Progress, Cancel, the verdict and the device: the same in both panels."""

from typing import TYPE_CHECKING, Any

import qt

from .. import dependencies
from ..i18n import _
from ..jobs import Job
from ..nodes import Node
from .section import Section, setText
from .watcher import Watcher

if TYPE_CHECKING:
    from .panel import Panel

GOOD = "color: #10401a; background: #d8f0dc; padding: 6px; border-radius: 3px;"
BAD = "color: #601010; background: #fbdcdc; padding: 6px; border-radius: 3px;"
WARM_UP_POLL_MILLISECONDS = 200


def stageTitle(stage: str) -> str:
    if stage.startswith("compiling"):
        return _("Preparing for this computer (first run only, up to a few minutes)")
    titles = {
        "starting": _("Starting"),
        "fcm": _("Finding the pose"),
        "rigid": _("Rigid alignment"),
        "affine": _("Affine alignment"),
        "network": _("Running the network"),
        "deformable": _("Deformable refinement"),
        "frames": _("Registering the frames"),
        "reading": _("Reading"),
        "checking consistency": _("Registering the other way round"),
        "measuring": _("Measuring"),
        "warping": _("Resampling"),
        "reporting": _("Writing the report"),
    }
    return titles.get(stage, stage)


class StatusSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterStatus.ui")
        self.watcher = Watcher(panel.parent, panel.refresh, self._showProgress)
        self.ui.cancelButton.connect("clicked()", self.watcher.cancel)
        self.ui.errorLabel.styleSheet = BAD
        self._worker, self._isInstalled = panel.logic.worker, True
        self._pair: list[Node] = []
        self._warmUpTimer = qt.QTimer()
        self._warmUpTimer.setInterval(WARM_UP_POLL_MILLISECONDS)
        self._warmUpTimer.connect("timeout()", self._pollWarmUp)

    @property
    def isBusy(self) -> bool:
        return self.watcher.job is not None

    def warmUp(self) -> None:
        """Load the engine while the user chooses the scans."""
        self._isInstalled = not (dependencies.missing() or dependencies.needsRestart())
        if self._isInstalled:
            self._worker.start()
            self._warmUpTimer.start()

    def refresh(self) -> None:
        job, result = self.watcher.job, self.panel.result
        pair = [self.parameters.getNode(side) for side in ("fixed", "moving")]
        if pair != self._pair:  # the last pair's error would hide this pair's verdict
            self._pair, self.watcher.error = pair, ""
        self.ui.progressRow.visible = job is not None
        if job:
            self._showProgress(job)
        setText(self.ui.errorLabel, self.watcher.error)
        hasVerdict = not job and not self.watcher.error
        showVerdict(self.ui.verdictLabel, result.summary if result and hasVerdict else None)
        self.ui.deviceLabel.text = self._deviceText()

    def cleanup(self) -> None:
        self._warmUpTimer.stop()
        self.watcher.cancel()
        self._worker.stopIfIdle()

    def _showProgress(self, job: Job) -> None:
        self.ui.stageLabel.text = stageTitle(job.stage)
        self.ui.progressBar.value = round(100 * job.fraction)
        self.ui.deviceLabel.text = self._deviceText()

    def _pollWarmUp(self) -> None:
        self._worker.poll()
        if self._worker.gpus is not None or not self._worker.isRunning:
            self._warmUpTimer.stop()
            self.panel.refresh()

    def _deviceText(self) -> str:
        gpus, wanted = self._worker.gpus, self.parameters.get("device", "auto")
        if gpus is None:
            if self._worker.isRunning:
                return _("Device: looking for a GPU…")
            if self._isInstalled:
                return _("Device: not known before the first run")
            return _("The first run offers to install the Python packages that are missing.")
        index = int(wanted.partition(":")[2] or 0)
        if wanted == "cpu" or (wanted == "auto" and not gpus):
            return _("Device: CPU")
        if index >= len(gpus):
            return _("Device: the chosen GPU is not here")
        return _("Device: {gpu}").format(gpu=gpus[index])


def showVerdict(label: Any, summary: dict[str, Any] | None) -> None:
    setText(label, _verdict(summary) if summary else "")
    label.styleSheet = GOOD if summary and summary["succeeded"] else BAD


def _verdict(summary: dict[str, Any]) -> str:
    if summary["succeeded"]:
        headline = _("Done in {seconds:.1f} s.").format(seconds=summary["seconds"])
    else:
        headline = _("Registration failed.")
    return "\n".join([f"{headline} {summary['message']}", *summary["notes"]])
