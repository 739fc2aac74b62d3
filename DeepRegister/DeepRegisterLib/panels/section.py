"""One .ui file of a panel, and the ties between its controls and the parameter node."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer

from ..i18n import _

if TYPE_CHECKING:
    from .panel import Panel

UI_FOLDER = Path(__file__).parents[2] / "Resources" / "UI"
MOST_VISIBLE_ROWS = 7
VALUE_OF_CLASS = {  # the property, and the signal of its change
    "QCheckBox": ("checked", "toggled(bool)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QLineEdit": ("text", "textChanged(QString)"),
}


def choiceTitles() -> dict[str, str]:
    return {
        "auto": _("Automatic"),
        "cpu": _("CPU"),
        "cuda": _("GPU (CUDA)"),
        "search": _("Search all poses"),
        "headers": _("Trust the present pose"),
        "none": _("None"),
        "icp": _("Surfaces (ICP)"),
        "mutual_information": _("Mutual information"),
        "mse": _("Mean squared difference"),
        "ncc": _("Correlation"),
        "local_ncc": _("Local correlation"),
        "combined": _("Local correlation and intensity"),
        "mind": _("Structure (MIND)"),
        "soft": _("Soft"),
        "normal": _("Normal"),
        "firm": _("Firm"),
        "stiff": _("Stiff"),
        "pyramid": _("Pyramid network"),
        "published": _("Published CNN"),
    }


class Section:
    def __init__(self, panel: "Panel", uiFile: str | Path) -> None:
        self.panel, self.parameters = panel, panel.parameters
        self.widget = slicer.util.loadUI(str(UI_FOLDER / uiFile))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self._updates: list[Callable[[], None]] = []

    def refresh(self) -> None:
        """Show the parameter node's state."""
        for update in self._updates:
            update()

    def exit(self) -> None:
        """The user has gone to another module."""

    def cleanup(self) -> None:
        """The module is being unloaded."""

    def bindNodes(self, *roles: str) -> None:
        """Tie each selector called `<role>Selector` to that role."""
        for role in roles:
            self.bindNode(getattr(self.ui, f"{role}Selector"), role)

    def bindNode(
        self, selector: Any, role: str, choose: Callable[[Any], None] | None = None
    ) -> None:
        """`choose`, if given, is what puts the user's choice into the parameters."""
        store = self.parameters.setScan if role in ("fixed", "moving") else self.parameters.setNode
        write = choose or partial(store, role)
        selector.setMRMLScene(self.panel.scene)
        self.bindSignal(
            selector, "currentNodeChanged(vtkMRMLNode*)", lambda: write(selector.currentNode())
        )
        self._updates.append(lambda: selector.setCurrentNode(self.parameters.getNode(role)))

    def bindNodeList(self, role: str) -> None:
        """Tie the checkable selector called `<role>Selector` to that role's nodes."""

        def update() -> None:
            chosen, ticked = set(self.parameters.getNodes(role)), set(selector.checkedNodes())
            for node in chosen - ticked:
                selector.check(node)
            for node in ticked - chosen:
                selector.uncheck(node)

        selector = getattr(self.ui, f"{role}Selector")
        selector.setMRMLScene(self.panel.scene)
        self.bindSignal(
            selector,
            "checkedNodesChanged()",
            lambda: self.parameters.setNodes(role, selector.checkedNodes()),
        )
        self._updates.append(update)

    def bindValue(self, control: Any, name: str, default: Any) -> None:
        attribute, signal = VALUE_OF_CLASS[control.className()]

        def update() -> None:
            value = self.parameters.get(name, default)
            value = default if value is None else value
            if getattr(control, attribute) != value:  # or the text cursor would jump
                setattr(control, attribute, value)

        self.bindSignal(
            control, signal, lambda: self.parameters.set(name, getattr(control, attribute))
        )
        self._updates.append(update)

    def bindCaseName(self, control: Any, resultOf: Callable[[], Any]) -> None:
        """Tie a line edit to the result on show, so that no other case gets this one's name."""

        def write() -> None:
            if result := resultOf():
                result.caseName = control.text

        def update() -> None:
            name = result.caseName if (result := resultOf()) else ""
            if control.text != name:
                control.text = name

        self.bindSignal(control, "textChanged(QString)", write)
        self._updates.append(update)

    def bindChoice(self, combo: Any, name: str, default: str, choices: Iterable[str]) -> None:
        def update() -> None:
            value = self.parameters.get(name, default)
            if combo.findData(value) < 0:  # such as a preset's cuda:1
                combo.addItem(value, value)
            combo.currentIndex = combo.findData(value)

        for choice in choices:
            combo.addItem(choiceTitles().get(choice, choice), choice)
        self.bindSignal(
            combo, "currentIndexChanged(int)", lambda: self.parameters.set(name, combo.currentData)
        )
        self._updates.append(update)

    def bindButtons(
        self,
        buttons: Mapping[Any, Any],
        name: str,
        default: Any,
        then: Callable[[], None] | None = None,
    ) -> None:
        """Tie exclusive buttons, given by their values, to a parameter."""

        def connect(value: Any, button: Any) -> None:
            def onClicked() -> None:
                self.parameters.set(name, value)
                if then:
                    then()

            button.connect("clicked()", onClicked)

        def update() -> None:
            buttons.get(self.parameters.get(name, default), buttons[default]).checked = True

        for value, button in buttons.items():
            connect(value, button)
        self._updates.append(update)

    def bindSettings(self, settingsClass: type, prefix: str = "") -> None:
        """Tie each control that is named after a field of the engine's settings to that field."""
        for field in fields(settingsClass):
            name = prefix + field.name
            if (control := getattr(self.ui, name, None)) is None:
                continue
            choices = (
                ("auto", "cpu", "cuda") if field.name == "device" else field.metadata["choices"]
            )
            if choices:
                self.bindChoice(control, name, str(field.default), choices)
            else:
                self.bindValue(control, name, "" if field.default is None else field.default)

    def askSavePath(self, title: str, name: str, nameFilter: str) -> Path | None:
        """Not every system's dialog adds the ending, or then asks before replacing that file."""
        offered = Path(slicer.app.defaultScenePath, name)  # the working directory is Slicer's own
        chosen = qt.QFileDialog.getSaveFileName(self.widget, title, str(offered), nameFilter)
        if not chosen:
            return None
        ending = Path(name).suffix
        if chosen.lower().endswith(ending):
            return Path(chosen)
        path = Path(chosen + ending)
        return path if not path.exists() or self.confirmReplacing(path) else None

    def confirmReplacing(self, path: Path) -> bool:
        question = _('Replace the existing file "{name}"?').format(name=path.name)
        return slicer.util.confirmYesNoDisplay(question, textFormat=qt.Qt.PlainText)

    def bindSignal(self, control: Any, signal: str, write: Callable[[], None]) -> None:
        """Call `write` when the user causes the signal, and not when a refresh does."""

        def onChanged() -> None:
            if self.panel.isUserEditing:
                write()

        control.connect(signal, onChanged)


def setText(label: Any, text: str) -> None:
    """An empty label takes no room."""
    label.text = text
    label.visible = bool(text)


def setReason(button: Any, label: Any, reason: str) -> None:
    """Disable a button for a reason, which the user can read."""
    button.enabled = not reason
    setText(label, reason)


def fillTable(table: Any, titles: list[str], rows: list[list[str]]) -> None:
    table.columnCount, table.rowCount = len(titles), len(rows)
    table.setHorizontalHeaderLabels(titles)
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            item = qt.QTableWidgetItem(text)
            if column:
                item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
            table.setItem(row, column, item)
    header = table.horizontalHeader()
    table.resizeColumnsToContents()
    rowsHeight = table.rowHeight(0) * min(len(rows), MOST_VISIBLE_ROWS)
    table.setFixedHeight(header.sizeHint.height() + rowsHeight + 2 * table.frameWidth)


def sentence(text: str) -> str:
    """The engine's messages are written for a shell, without a capital."""
    firstWord = text.partition(" ")[0]
    return text[0].upper() + text[1:] if firstWord.isalpha() else text
