"""Tolerances, the Jacobian of each structure, the consistency map and the report."""

import re
from pathlib import Path

import numpy as np
import pytest
import slicer
from slicer.util import arrayFromSegmentBinaryLabelmap, arrayFromVolume, getNode

from DeepRegisterLib import ResultViews
from host.application import ROOT, open_panel
from host.nodes import column, make_oblique, pose, put_under, save_and_reopen


def test_tolerances_decide_what_passes(logic, demo):
    result = logic.register(**demo.byRole(), until="affine")
    errors = column(result.landmarkTableNode, "Distance after (mm)")
    mean, largest, _folding = result.checks()
    assert (mean["limit"], largest["limit"]) == (2, 5)
    assert (mean["value"], largest["value"]) == pytest.approx(
        (errors.mean(), errors.max()), abs=0.01
    )
    checks = result.checks(
        mean_tolerance_mm=errors.mean() + 0.1, max_tolerance_mm=errors.max() - 0.1
    )
    assert [check["passed"] for check in checks] == [True, False, True]


@pytest.mark.parametrize("role", ["fixedLabels", "movingLabels"])
def test_the_segments_of_either_scan_get_their_jacobians(logic, demo, role):
    result = logic.register(demo.fixed, demo.moving, **{role: getattr(demo, role)})
    jacobian = arrayFromVolume(logic.startJacobian(result).wait())
    labels, table = result.warpedLabelsNode or demo.fixedLabels, result.structureTableNode
    assert table.GetNumberOfRows() == 3
    for row, mean in enumerate(column(table, "Jacobian mean")):
        key = labels.GetSegmentation().GetSegmentIdBySegmentName(table.GetCellText(row, 0))
        inside = arrayFromSegmentBinaryLabelmap(labels, key, demo.fixed) > 0
        assert mean == pytest.approx(jacobian[inside].mean(), abs=1e-3)


def test_consistency_shows_a_result_that_is_off(logic, demo):
    def median_mm():
        distances = arrayFromVolume(logic.startConsistency(result).wait())
        return np.median(distances[distances > 0])

    put_under(pose(20, (9, 0, -5)), demo.moving)
    result = logic.register(demo.fixed, demo.moving)
    assert median_mm() < 2
    put_under(pose(0, (0, 12, 0)), result.transformNode)
    assert median_mm() == pytest.approx(12, abs=2)
    ResultViews(result).show("consistency")
    assert result.consistencyNode.GetDisplayNode().GetWindowLevelMax() == 5
    assert logic.register(demo.fixed, demo.moving, until="fcm").consistencyNode is None


def test_the_report_of_a_reopened_scene_has_the_review_and_the_map(logic, demo, scene, tmp_path):
    make_oblique(demo)
    result = logic.register(**demo.byRole())
    logic.startConsistency(result).wait()
    found = result.summary["consistency"]
    save_and_reopen(scene, tmp_path)
    result = logic.resultOf(getNode("Inhale"), getNode("Exhale"))
    review = {"case_name": "Lung <7>", "reviewer": "Physicist Ü", "max_tolerance_mm": 7.75}
    logic.saveReport(result, tmp_path / "report.html", **review)
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in ("Lung &lt;7&gt;", "Physicist Ü", "7.75", f"{found['p95_mm']:.2f}"):
        assert text in page


def test_a_scene_of_the_first_format_is_checked_and_corrected(logic, scene, tmp_path):
    assert scene.ReadFromMRB(str(Path(__file__).parent / "scenes" / "format-1.mrb"), True)
    ui = open_panel("DeepRegister")
    assert ui.checkTable.rowCount == 3 and ui.verdictLabel.text.startswith("Done in")
    result = logic.resultOf(getNode("Inhale"), getNode("Exhale"))
    logic.saveReport(result, tmp_path / "report.html")
    logic.startConsistency(result).wait()
    count = len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))
    result = logic.undo(logic.correct(result, stiffness="stiff"))
    assert result.succeeded and result.transformNode is getNode("Exhale to Inhale")
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == count


def test_the_clinical_manual_runs_as_written(scene, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs" / "slicer-clinical.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)), {"slicer": slicer})
    checks, jacobian, motion_mm = capsys.readouterr().out.splitlines()
    assert checks == "[True, True, True]" and float(jacobian) == pytest.approx(1, abs=0.03)
    assert 10 < float(motion_mm) < 30
    assert (tmp_path / "check.html").is_file() and (tmp_path / "cycle.html").is_file()
