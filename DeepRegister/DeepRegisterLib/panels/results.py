"""Views of the result, its measures, and the report."""

from typing import TYPE_CHECKING, Any

import qt
import slicer

from ..i18n import _
from ..outputs import ERROR_KEYS
from ..result import Result
from ..views import COMPARISONS, DEFORMATIONS, ResultViews
from .section import Section, fillTable, setText

if TYPE_CHECKING:
    from .panel import Panel

FLICKER_MILLISECONDS = 500


def viewHints() -> dict[str, str]:
    return {
        "blend": _("The two scans, each at half strength."),
        "overlay": _(
            "Green is the fixed scan, magenta the moving, and grey is both. Green also remains "
            "where the moving scan ends. For different modalities, use the checkerboard."
        ),
        "checkerboard": _("Edges should run on unbroken from square to square."),
        "flicker": _("The scans take turns. What jumps is not aligned."),
        "grid": _("The moving scan's grid, as it was bent. Blue moved least, orange most."),
        "arrows": _("How far, and which way, the moving scan was carried."),
        "jacobian": _(
            "Moving volume over fixed volume: blue is smaller in the moving scan, red larger."
        ),
        "consistency": _(
            "Colour marks where a second registration, in the other direction, disagrees: do not "
            "trust the result there. Agreement does not prove it right."
        ),
    }


class ResultsSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterResults.ui")
        ui, self._watcher = self.ui, panel.status.watcher
        self._shownSummary: dict[str, Any] | None = None
        self._flickering: ResultViews | None = None
        self._timer = qt.QTimer()
        self._timer.setInterval(FLICKER_MILLISECONDS)
        self._timer.connect("timeout()", lambda: self._flickering and self._flickering.flick())
        buttons = {view: getattr(ui, f"{view}Button") for view in COMPARISONS + DEFORMATIONS}
        self.bindButtons(buttons, "view", "overlay", self._onViewChosen)
        self.bindButtons(
            {True: ui.beforeButton, False: ui.afterButton}, "before", False, self._onStateChosen
        )
        ui.landmarkTable.connect("cellClicked(int,int)", self._onLandmarkClicked)
        ui.plotButton.connect("clicked()", self._showPlot)
        ui.reportButton.connect("clicked()", self._saveReport)

    def present(self, result: Result) -> None:
        """Show a new result, unless the user has meanwhile chosen other scans."""
        current = self.panel.result
        if current and current.node is result.node:
            if self.parameters.get("view", "overlay") in DEFORMATIONS:
                self.parameters.set("view", "overlay")
            self.parameters.set("before", False)
            self._apply(result)
            self.panel.fitViews(result)

    def refresh(self) -> None:
        super().refresh()
        result = self.panel.result
        summary = result.summary if result else None
        self.widget.visible = result is not None
        self.ui.resultControls.enabled = not self.panel.status.isBusy
        self.ui.hintLabel.text = viewHints().get(self.parameters.get("view", "overlay"), "")
        self.ui.plotButton.visible = bool(result and result.errorPlotNode)
        if summary != self._shownSummary:
            self._shownSummary = summary
            if self._flickering and not (result and result.node is self._flickering.result.node):
                self.exit()
            if summary:
                self._showLandmarks(summary["landmarks"])
                self._showDice(summary["labels"])
                self._showJacobian(summary)

    def exit(self) -> None:
        self._timer.stop()
        self._flickering = None

    cleanup = exit

    def _onViewChosen(self) -> None:
        result, view = self.panel.result, self.parameters.get("view", "overlay")
        if result is None:
            return
        if view in DEFORMATIONS:
            self.parameters.set("before", False)
        logic = self.panel.logic
        start = {"jacobian": logic.startJacobian, "consistency": logic.startConsistency}.get(view)
        if start and not result.get(view):
            self._watcher.run(lambda: start(result), lambda node: self._apply(result))
        else:
            self._watcher.attempt(lambda: self._apply(result))

    def _onStateChosen(self) -> None:
        if self.parameters.get("before", False) and self.parameters.get("view", "") in DEFORMATIONS:
            self.parameters.set("view", "overlay")
        self._onViewChosen()

    def _apply(self, result: Result) -> None:
        self.exit()
        views = ResultViews(result, self.parameters.review())
        view = self.parameters.get("view", "overlay")
        views.show(view, self.parameters.get("before", False))
        if view == "flicker":
            self._flickering = views
            self._timer.start()

    def _onLandmarkClicked(self, row: int) -> None:
        if result := self.panel.result:
            self._watcher.attempt(lambda: ResultViews(result).jumpToLandmark(row))

    def _showPlot(self) -> None:
        if result := self.panel.result:
            slicer.modules.plots.logic().ShowChartInLayout(result.errorPlotNode)

    def _saveReport(self) -> None:
        result = self.panel.result
        path = self.askSavePath(_("Save the report"), "report.html", _("Web pages") + " (*.html)")
        if result and path:
            review = vars(self.parameters.review()) | {"case_name": result.caseName}
            self._watcher.run(
                lambda: self.panel.logic.startReport(result, path, **review),
                lambda saved: qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(saved)),
            )

    def _showLandmarks(self, errors: dict[str, Any] | None) -> None:
        self.ui.landmarkGroup.visible = errors is not None
        if errors is None:
            return
        text = _(
            "Mean landmark error: {before:.1f} mm before, {after:.1f} mm after "
            "(largest {largest:.1f} mm)."
        )
        before, after = errors["before"], errors["after"]
        text = text.format(
            before=before["mean_mm"], after=after["mean_mm"], largest=after["max_mm"]
        )
        if errors["unplaced"]:
            text += " " + _("Pairs left out as unplaced: {count}.").format(count=errors["unplaced"])
        self.ui.landmarkLabel.text = text
        states = {"before": _("before"), "after": _("after")}
        names = dict(zip(ERROR_KEYS, ("dx", "dy", "dz", _("Distance")), strict=True))
        columns = [(state, "distance_mm") for state in states]  # first, for a narrow panel
        columns += [(state, key) for state in ("after", "before") for key in ERROR_KEYS[:3]]
        rows = [
            [point["name"], *(f"{point[state][key]:z.1f}" for state, key in columns)]
            for point in errors["points"]
        ]
        titles = [f"{names[key]}\n{states[state]}" for state, key in columns]
        fillTable(self.ui.landmarkTable, [_("Point"), *titles], rows)

    def _showDice(self, scores: dict[str, Any] | None) -> None:
        self.ui.diceGroup.visible = scores is not None
        if scores is None:
            return
        rows = [
            [label["name"], *(f"{label[state]['dice']:.3f}" for state in ("before", "after"))]
            for label in scores["labels"]
        ]
        fillTable(self.ui.diceTable, [_("Segment"), _("Dice before"), _("Dice after")], rows)
        self.ui.diceTable.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        alone = _("In one scan only: {names}.").format(names=", ".join(scores["unpaired"]))
        setText(self.ui.unpairedLabel, alone if scores["unpaired"] else "")

    def _showJacobian(self, summary: dict[str, Any]) -> None:
        text = _("Volume ratio from {min:.2f} to {max:.2f}. Folded voxels: {folded_voxels}.")
        setText(
            self.ui.jacobianLabel, "" if summary["linear"] else text.format(**summary["jacobian"])
        )
