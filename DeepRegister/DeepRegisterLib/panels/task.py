"""What the sections with jobs of their own share: paths, progress, Stop, and the last message."""

import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer

from deepregister.errors import InputError

from ..background import BackgroundLogic, Notes
from ..i18n import _
from ..jobs import Job
from .section import UI_FOLDER, Section, fillTable, sentence, setText
from .status import BAD, stageTitle
from .watcher import Watcher

if TYPE_CHECKING:
    from .panel import Panel


class TaskSection(Section):
    """Its .ui file has an empty `taskHolder`, where the progress and the messages go."""

    def __init__(self, panel: "Panel", uiFile: str, logic: BackgroundLogic) -> None:
        super().__init__(panel, uiFile)
        self.watcher = Watcher(panel.parent, panel.refresh, self._onTick)
        self.message, self.wasStopped = "", False  # how the last job ended
        self._background, self._updatesShown = logic, 0
        self._stop: Callable[[Job], None] = logic.stop
        self._subject: tuple[object, ...] = ()
        self._shown: dict[str, str] = {}
        self.embed("DeepRegisterTask.ui")
        self.ui.taskErrorLabel.styleSheet = BAD
        self.ui.taskStopButton.connect("clicked()", self._onStop)

    @property
    def isRunning(self) -> bool:
        return self.watcher.job is not None

    def whyNot(self) -> str:
        """What the user must still choose."""
        raise NotImplementedError

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        setText(ui.taskReasonLabel, "" if self.isRunning else self.whyNot())
        ui.taskProgressRow.visible, ui.taskStopButton.enabled = self.isRunning, not self.wasStopped
        setText(ui.taskErrorLabel, self.watcher.error)
        if not self.isRunning:
            setText(ui.taskMessageLabel, self.message)

    def cleanup(self) -> None:
        self.watcher.cancel()
        self._background.worker.stop()

    def embed(self, uiFile: str) -> None:
        """Put another file's widgets first in the holder."""
        widget = slicer.util.loadUI(str(UI_FOLDER / uiFile))
        self.ui.taskHolder.layout().insertWidget(0, widget)
        vars(self.ui).update(vars(slicer.util.childWidgetVariables(widget)))

    def run(
        self, start: Callable[[], Job], onDone: Callable[[Any], None], canSave: bool = False
    ) -> None:
        """Stop lets a job that `canSave` its work do so, and cancels any other."""
        self._stop = self._background.stop if canSave else Job.cancel
        self._updatesShown, self.message, self.wasStopped = 0, "", False
        self.ui.taskProgressBar.value = 0
        self.ui.taskStopButton.text = _("Stop") if canSave else _("Cancel")
        setText(self.ui.taskMessageLabel, _("Starting"))
        self.watcher.run(start, onDone)

    def setSubject(self, *subject: object) -> None:
        """The last error is forgotten once the user has chosen something else."""
        if subject != self._subject:
            self._subject, self.watcher.error = subject, ""

    def onUpdate(self, job: Job) -> None:
        update = job.updates[-1]
        self.ui.taskProgressBar.value = round(100 * job.fraction)
        setText(self.ui.taskMessageLabel, sentence(update.get("message") or stageTitle(job.stage)))

    def bindPath(self, name: str, ask: Callable[[], object]) -> None:
        """Tie the line edit `name`, and the button `<name>Button`, to the parameter `name`."""
        self.bindValue(getattr(self.ui, name), name, "")
        self.bindBrowser(getattr(self.ui, f"{name}Button"), name, ask)

    def bindBrowser(self, button: Any, name: str, ask: Callable[[], object]) -> None:
        def browse() -> None:
            if chosen := ask():
                self.parameters.set(name, str(chosen))

        button.connect("clicked()", browse)

    def path(self, name: str) -> Path | None:
        """None until a whole path is there: Slicer's working directory means nothing to a user."""
        text = self.parameters.get(name, "").strip().strip('"')  # Windows copies a path in quotes
        path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises on a half-typed ~x)
        return path if path.is_absolute() else None

    def folderFor(self, data: Path, name: str, purpose: str) -> Path | None:
        """The folder chosen as `name` or, if that is left empty, a new one beside the data."""
        if self.parameters.get(name, "").strip():
            return self.path(name)
        return data.parent / f"{data.name.removesuffix('.csv')}-{purpose}"

    def hasChanged(self, table: Any, notes: Notes | None) -> bool:
        """Whether a table must be filled anew, which would lose the user's place in it."""
        text = notes.node.GetID() + notes.text if notes else ""
        shown = self._shown.get(table.objectName, "")
        self._shown[table.objectName] = text
        return text != shown

    def askFolder(self) -> str:
        return qt.QFileDialog.getExistingDirectory(self.widget, _("Choose the folder"), "")

    def askTable(self) -> str:
        nameFilter = _("Tables") + " (*.csv *.tsv *.txt);;" + _("All files") + " (*)"
        return qt.QFileDialog.getOpenFileName(self.widget, _("Choose the table"), "", nameFilter)

    def chosen(self, settingsClass: type, prefix: str) -> dict[str, Any]:
        """The values of the settings that `bindSettings` tied under `prefix`."""
        return {
            f.name: self.parameters.get(prefix + f.name, f.default) for f in fields(settingsClass)
        }

    def _onTick(self, job: Job) -> None:
        if len(job.updates) != self._updatesShown:
            self._updatesShown = len(job.updates)
            self.onUpdate(job)

    def _onStop(self) -> None:
        if job := self.watcher.job:
            self.wasStopped, self.ui.taskStopButton.enabled = True, False
            self._stop(job)
            self.ui.taskMessageLabel.text = _("Stopping")


def openInBrowser(page: str) -> None:
    if not Path(page).is_file():
        raise InputError(_("{file} is no longer there.").format(file=page))
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(page))


def showTable(table: Any, titles: list[str], rows: list[list[str]]) -> None:
    """The first column takes the room that the others leave."""
    fillTable(table, titles, rows)
    table.clearSelection()
    table.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)


def selectedRow(table: Any) -> int | None:
    return table.currentRow() if table.selectedItems() else None


def figure(value: float | None, layout: str) -> str:
    return "" if value is None else format(value, layout)
