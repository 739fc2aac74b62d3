"""The measures of AAPM TG-132, against the user's tolerances."""

from typing import TYPE_CHECKING, Any

import qt

from deepregister.evaluation.checks import run_checks
from deepregister.settings import Review

from ..i18n import _
from ..outputs import structureColumns
from .section import Section, setText
from .task import figure, showTable

if TYPE_CHECKING:
    from .panel import Panel

PASSED_COLORS, FAILED_COLORS = ("#10401a", "#d8f0dc"), ("#601010", "#fbdcdc")
STRUCTURE_LAYOUTS = ("", ".2f", ".2f", ".2f", ".1f", "+z.1f", "+z.1f")


class CheckSection(Section):
    def __init__(self, panel: "Panel") -> None:
        super().__init__(panel, "DeepRegisterCheck.ui")
        self.bindSettings(Review)
        self.bindCaseName(self.ui.caseName, lambda: panel.result)
        self._shown: object = None

    def refresh(self) -> None:
        super().refresh()
        result = self.panel.result
        self.widget.visible = result is not None
        if result is None:
            return
        summary = result.summary
        checks = run_checks(summary, self.parameters.review())
        if (summary, checks) != self._shown:
            self._shown = summary, checks
            self._showChecks(checks)
            setText(self.ui.checkLabel, _leftOut(summary))
            self._showStructures(summary.get("structures"))
            self.ui.consistencyLabel.text = _consistency(summary.get("consistency"))

    def _showChecks(self, checks: list[dict[str, Any]]) -> None:
        def amount(check: dict[str, Any], key: str) -> str:
            layout = ".2f" if check["unit"] == "mm" else ""
            return f"{check[key]:{layout}} {check['unit']}"

        rows = [
            [
                c["name"],
                amount(c, "value"),
                amount(c, "limit"),
                _("Pass") if c["passed"] else _("Fail"),
            ]
            for c in checks
        ]
        table = self.ui.checkTable
        showTable(table, [_("Measure"), _("Found"), _("Tolerance"), _("Verdict")], rows)
        for row, check in enumerate(checks):
            text, ground = PASSED_COLORS if check["passed"] else FAILED_COLORS
            table.item(row, 3).setForeground(qt.QBrush(qt.QColor(text)))
            table.item(row, 3).setBackground(qt.QBrush(qt.QColor(ground)))
        failed = sum(not check["passed"] for check in checks)
        title = _("Check it: {count} failed").format(count=failed) if failed else _("Check it")
        self.ui.checkSection.text = title

    def _showStructures(self, structures: list[dict[str, Any]] | None) -> None:
        self.ui.structureTable.visible = bool(structures)
        if structures:
            columns = structureColumns(structures)
            rows = [
                [
                    figure(value, layout)
                    for value, layout in zip(row, STRUCTURE_LAYOUTS, strict=True)
                ]
                for row in zip(*columns.values(), strict=True)
            ]
            showTable(self.ui.structureTable, [title.replace(" ", "\n") for title in columns], rows)


def _leftOut(summary: dict[str, Any]) -> str:
    landmarks = summary["landmarks"]
    if landmarks is None:
        return _("No landmark error was measured. It needs landmark pairs apart from any guides.")
    if count := landmarks.get("steered"):
        return _("Landmarks left out because a guide lies on them: {count}.").format(count=count)
    return ""


def _consistency(found: dict[str, Any] | None) -> str:
    if found is None:
        return _(
            "Consistency, under Result, shows where not to trust the result. It needs no landmarks."
        )
    if found["mean_mm"] is None or not found["reverse_succeeded"]:
        return _("The registration in the other direction failed, so the map says little.")
    return _(
        "The two directions disagree by {mean_mm:.1f} mm on average, by less than {p95_mm:.1f} mm "
        "in 95 % of the scan, and by {max_mm:.1f} mm at most."
    ).format(**found)
