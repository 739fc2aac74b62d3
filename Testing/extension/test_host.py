"""The host is only worth having if it refuses what Slicer would."""

import numpy as np
import pytest
import slicer

from host import binding
from host.application import raise_slot_errors
from host.widgets import qMRMLNodeComboBox


@pytest.mark.parametrize(
    "code",
    [
        "qt.QLabel().text()",
        "qt.QComboBox().currentIndex()",
        "qt.QLabel().mine = 1",
        "qt.QLabel().text = 1",
        "qt.QLabel(text='a')",
        "qt.QSpinBox().setValue(np.int64(1))",
        "qt.Qt.AlignLeft.value",
        "qt.Qt.AlignmentFlag.AlignLeft",
        "qt.QtWidgets",
        "qt.QPushButton().connect('clicked(int)', print)",
        "selector.setNodeTypes([])",
        "selector.combo",
        "selector.connect('currentNodeChanged()', print)",
    ],
)
def test_binding_refuses(app, code):
    import qt

    with pytest.raises((AttributeError, TypeError)):
        exec(code, {"qt": qt, "np": np, "selector": binding.wrap(qMRMLNodeComboBox())})


def test_signal_arguments_overwrite_defaults_and_slot_errors_surface(app):
    import qt

    button, seen = qt.QPushButton(), []
    button.connect("clicked(bool)", lambda kept="default": seen.append(kept))
    button.connect("clicked(bool)", lambda: 1 / 0)
    button.click()
    assert seen == [False]
    with pytest.raises(ZeroDivisionError):
        raise_slot_errors()


def test_ui_file_with_an_unknown_property_is_refused(app, tmp_path):
    (tmp_path / "bad.ui").write_text(
        '<ui version="4.0"><widget class="qMRMLNodeComboBox" name="a">'
        '<property name="noneAllowed"><bool>true</bool></property></widget></ui>'
    )
    with pytest.raises(AttributeError, match="noneAllowed"):
        slicer.util.loadUI(str(tmp_path / "bad.ui"))
