import numpy as np
import pytest
import slicer

from DeepRegisterLib import ResultViews
from DeepRegisterLib.steering import addGuideLists, placeGuide
from host.nodes import world_points
from host.scene import boot
from host.views import CAN_RENDER, view

pytestmark = pytest.mark.skipif(not CAN_RENDER, reason="rendering needs OSMesa (libosmesa6)")
YELLOW, MAGENTA, GREEN = (255, 230, 25), (200, 20, 200), (20, 200, 20)


def count(name, color):
    return int((np.abs(view(name).pixels() - np.array(color)).max(axis=-1) < 45).sum())


def test_the_views_draw_what_their_names_say(logic, demo):
    result = logic.register(**demo.byRole())
    views = ResultViews(result)
    view("Green")
    views.show("overlay", before=True)
    boot().app_logic.FitSliceToAll()
    views.jumpToLandmark(15)
    mismatch, lines_2d, lines_3d = (
        count("Green", MAGENTA),
        count("Green", YELLOW),
        count("3D", YELLOW),
    )
    assert mismatch > 2000 and count("Green", GREEN) > 500 and lines_2d > 20 and lines_3d > 500
    view("Green").logic.SetSliceOffset(115)  # far in front of all landmarks
    assert count("Green", YELLOW) == 0

    views.jumpToLandmark(15)
    views.show("overlay")
    assert count("Green", MAGENTA) < mismatch / 10 and count("3D", YELLOW) < lines_3d / 5

    for node in (demo.fixedLabels, result.warpedLabelsNode):
        node.GetDisplayNode().SetVisibility2D(False)
    logic.startJacobian(result).wait()
    for name, least, most in (
        ("blend", 0, 0.01),
        ("grid", 0.03, 0.3),
        ("arrows", 0.02, 0.3),
        ("jacobian", 0.1, 1),
    ):
        views.show(name)
        coloured = np.ptp(view("Green").pixels(), axis=-1) > 40
        assert least <= coloured.mean() < most, name


def test_clicks_in_a_view_place_a_pair_of_guides_where_they_are_seen(logic, demo, scene):
    result, red = logic.register(demo.fixed, demo.moving), view("Red")
    lists = addGuideLists(scene)
    for index, point in enumerate(world_points(demo.fixedLandmarks)[[4, 9]]):
        for side, guides in zip(("fixed", "moving"), lists, strict=True):
            placeGuide(result, side, *lists)
            red.logic.FitSliceToAll()
            red.logic.GetSliceNode().JumpSliceByOffsetting(*point)
            red.click(point)
            assert guides.GetNumberOfControlPoints() == index + 1
            assert guides.GetNthControlPointLabel(index) == f"G{index + 1}"
            assert guides.GetNumberOfDefinedControlPoints() == index + 1
            assert world_points(guides)[index] == pytest.approx(point, abs=1)
    stored = slicer.util.arrayFromMarkupsControlPoints(lists[1])
    assert stored == pytest.approx(world_points(demo.movingLandmarks)[[4, 9]], abs=2.5)
