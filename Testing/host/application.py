"""A minimal `slicer.app`: it loads scripted modules as Slicer does, and plays the user's part in
dialogs."""

import functools
import importlib.util
import os
import sys
import time
import types
from pathlib import Path

import slicer
from PySide6 import QtCore, QtTest, QtWidgets

from . import binding, scripted, widgets
from .scene import boot

ROOT = Path(__file__).parents[2]
CHECKOUT = (ROOT / "DeepRegister", ROOT / "FCMInit")


class User:
    """What the user will answer, and what they have been shown. No answer is a test's failure."""

    def __init__(self):
        self.answers, self.shown, self.offered_path = [], [], None

    def ask(self, text):
        self.shown.append(text)
        return self.answers.pop(0)


user = User()


class FileDialog:
    DontConfirmOverwrite = QtWidgets.QFileDialog.Option.DontConfirmOverwrite

    @staticmethod
    def getOpenFileName(parent, caption, folder, name_filter, selected_filter=None, options=None):
        user.offered_path = folder
        return str(user.ask(caption))  # not PySide's tuple

    getSaveFileName = getOpenFileName

    @staticmethod
    def getExistingDirectory(parent, caption, folder):
        return str(user.ask(caption))


class DesktopServices:
    @staticmethod
    def openUrl(url):
        user.shown.append(url.toLocalFile())


class MessageBox:
    """`ctkMessageBox`, as `slicer.util.messageBox` uses it."""

    text, standardButtons = "", 0

    def __init__(self, parent):
        pass

    def deleteLater(self):
        pass

    def exec_(self):
        button = QtWidgets.QMessageBox.StandardButton
        if self.standardButtons == button.Ok.value:
            user.shown.append(self.text)
            return button.Ok.value
        agreed = button.Ok if self.standardButtons & button.Ok.value else button.Yes
        return (agreed if user.ask(self.text) else button.Cancel).value


class ModuleWidget:
    """`qSlicerScriptedLoadableModuleWidget`: the Qt widget that a module's panel fills."""

    def __init__(self, widget_class):
        self.frame = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(self.frame)
        self._instance = widget_class(binding.wrap(self.frame))
        self._instance.setup()

    def self(self):
        return self._instance


class Module:
    """`qSlicerScriptedLoadableModule`."""

    __slots__ = (
        *("acknowledgementText", "categories", "contributors", "dependencies", "helpText"),
        *("name", "path", "title", "instance", "widget"),
    )

    def __init__(self, path):
        self.name, self.path, self.widget = path.stem, str(path), None
        spec = importlib.util.spec_from_file_location(self.name, path)
        sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[self.name])
        self.instance = getattr(sys.modules[self.name], self.name)(self)

    def widgetRepresentation(self):
        if self.widget is None:
            self.widget = ModuleWidget(getattr(sys.modules[self.name], f"{self.name}Widget"))
        return self.widget


class Application:
    """`slicer.app`, which is also its own managers, main window and module selector."""

    applicationName, objectName = "Slicer", "qSlicerMainWindow"
    defaultScenePath = str(Path.home() / "Documents")

    def __init__(self):
        self.modules, self.selected, self.restarts, self._on_startup = {}, None, 0, []
        self.extensions_manager = None

    def connect(self, signature, slot):
        assert signature == "startupCompleted()"
        self._on_startup.append(slot)

    def applicationLogic(self):
        return boot().app_logic

    def extensionsManagerModel(self):
        return self.extensions_manager

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def restart(self):
        self.restarts += 1

    def testingEnabled(self):
        return False

    def topLevelWidgets(self):
        return [self]

    def moduleManager(self):
        return self

    layoutManager = moduleSelector = moduleManager

    def resetThreeDViews(self):
        """The host's 3D view fits itself whenever it is drawn."""

    def module(self, name):
        return self.modules.get(name)

    def selectModule(self, name):
        if self.selected:
            self.selected.self().exit()
            self.selected.frame.hide()
        self.selected = self.modules[name].widgetRepresentation() if name else None
        if self.selected:
            self.selected.frame.show()
            self.selected.self().enter()

    def load_modules(self, folders):
        """Every .py file of a folder is run as a module, and the folder joins `sys.path`."""
        for folder in folders:
            sys.path.insert(0, str(folder))
            for path in sorted(Path(folder).glob("*.py"), reverse=True):  # in no helpful order
                module = self.modules[path.stem] = Module(path)
                setattr(slicer.modules, path.stem.lower(), module)
        for slot in self._on_startup:
            slot()

    def unload_panels(self):
        self.selectModule(None)
        for module in self.modules.values():
            if module.widget:
                module.widget.self().cleanup()
                for selector in module.widget.frame.findChildren(widgets.qMRMLNodeComboBox):
                    selector.setMRMLScene(None)
                module.widget = None


def _on_qt_message(kind, context, message):
    if not message.startswith("This plugin does not support"):  # the offscreen platform's
        print(message, file=sys.stderr)


def _add_module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)


@functools.cache
def start(folders=CHECKOUT):
    """Start the host, once in a process, and load the modules of `folders`."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    boot()
    app = slicer.app = Application()
    QtCore.qInstallMessageHandler(_on_qt_message)
    app.qt = QtWidgets.QApplication([])
    sys.modules["qt"] = binding.qt_module(
        {
            "QUiLoader": widgets.UiLoader,
            "QFileDialog": FileDialog,
            "QDesktopServices": DesktopServices,
        }
    )
    slicer.qSlicerScriptedLoadableModuleWidget = ModuleWidget
    bases = {name: value for name, value in vars(scripted).items() if name.startswith("Scripted")}
    _add_module("slicer.ScriptedLoadableModule", **bases)
    _add_module("slicer.i18n", tr=scripted.tr, translate=scripted.translate)
    _add_module("SampleData", SampleDataLogic=scripted.SampleDataLogic)
    _add_module("ctk", ctkMessageBox=MessageBox)
    app.load_modules(folders)
    return app


def open_panel(name):
    """Switch to a module, and return its widgets by their names in the .ui files."""
    slicer.util.selectModule(name)
    return slicer.util.childWidgetVariables(binding.wrap(slicer.app.selected.frame))


def settle():
    """Nested layouts take one round of events for each level."""
    for _ in range(4):
        slicer.app.processEvents()


def click(control, row=None):
    """Click as a user would, with the mouse, on something that they can see."""
    widget = binding.unwrap(control)
    settle()
    assert widget.isVisible(), f"{widget.objectName()} is hidden"
    assert widget.isEnabled(), f"{widget.objectName()} is disabled"
    position = QtCore.QPoint(8, min(widget.height() // 2, 12))
    if isinstance(widget, QtWidgets.QListWidget):  # on the row's check box
        position = QtCore.QPoint(10, widget.visualItemRect(widget.item(row)).center().y())
        widget = widget.viewport()
    elif row is not None:
        position = widget.visualItemRect(widget.item(row, 0)).center()
        widget = widget.viewport()
    QtTest.QTest.mouseClick(widget, QtCore.Qt.LeftButton, pos=position)
    raise_slot_errors()


def wait_until(condition, seconds=300):
    """Let the window run. The limit only ends a hang, and allows for first-run compilation."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        slicer.app.processEvents()
        raise_slot_errors()
        time.sleep(0.01)


def raise_slot_errors():
    if binding.slot_errors:
        error = binding.slot_errors[0]
        binding.slot_errors.clear()
        raise error
