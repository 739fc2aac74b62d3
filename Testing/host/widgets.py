"""Stand-ins for the CTK and qMRML widgets that the panels use.

Each declares, as Qt properties, `CALLS` and `SIGNALS`, only names that the real class exposes to
Python in Slicer 5.10 and 5.12: its properties, public slots, Q_INVOKABLE methods and signals.
Look a name up in the class's header before adding it.
"""

from typing import ClassVar

import vtk
from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Qt, Signal


def stored(kind, name, default):
    """A Qt property whose change calls the widget's `_refresh`."""

    def write(self, value):
        setattr(self, f"_{name}", value)
        self._refresh()

    return Property(kind, lambda self: getattr(self, f"_{name}", default), write)


class qMRMLWidget(QtWidgets.QWidget):
    pass


class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    HEADER = 26
    SIGNALS: ClassVar = {"contentsCollapsed(bool)": "contents_collapsed"}
    contents_collapsed = Signal(bool)
    collapsed = stored(bool, "collapsed", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self.HEADER, 0, 0)
        self.clicked.connect(lambda: self.setProperty("collapsed", not self.collapsed))

    def _refresh(self):
        for child in self.findChildren(QtWidgets.QWidget, options=Qt.FindDirectChildrenOnly):
            child.setVisible(not self.collapsed)
        self.setMaximumHeight(self.HEADER if self.collapsed else 1 << 20)
        self.contents_collapsed.emit(self.collapsed)

    def hitButton(self, position):
        return position.y() < self.HEADER

    def paintEvent(self, event):
        option = QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        option.rect = QtCore.QRect(0, 0, self.width(), self.HEADER)
        painter = QtWidgets.QStylePainter(self)
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, option)
        text = f"  {'▸' if self.collapsed else '▾'}  {self.text()}"
        painter.drawText(option.rect, Qt.AlignVCenter | Qt.TextShowMnemonic, text)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it is disabled without a scene, and when its node is deleted it moves on
    to a neighbour and says so."""

    CALLS = ("currentNode", "nodeCount", "setCurrentNode", "setMRMLScene")
    SIGNALS: ClassVar = {"currentNodeChanged(vtkMRMLNode*)": "node_changed"}
    node_changed = Signal(object)
    addEnabled = stored(bool, "addEnabled", True)
    hideChildNodeTypes = stored("QStringList", "hideChildNodeTypes", [])
    nodeTypes = stored("QStringList", "nodeTypes", [])
    noneDisplay = stored(str, "noneDisplay", "None")
    noneEnabled = stored(bool, "noneEnabled", False)
    removeEnabled = stored(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._nodes, self._current, self._tags = None, [], None, []
        self.combo = QtWidgets.QComboBox()
        self.combo.setSizeAdjustPolicy(self.combo.SizeAdjustPolicy(2))  # ignore long names
        self.combo.activated.connect(lambda index: self.setCurrentNode(self._nodes[index]))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.combo)
        self.setEnabled(False)

    def currentNode(self):
        return self._current

    def nodeCount(self):
        return sum(node is not None for node in self._nodes)

    def setCurrentNode(self, node):
        node = node if node in self._nodes else None
        self.combo.setCurrentIndex(self._nodes.index(node) if node in self._nodes else -1)
        if node is not self._current:
            self._current = node
            self.node_changed.emit(node)

    def setMRMLScene(self, scene):
        for tag in self._tags:
            self._scene.RemoveObserver(tag)
        self._scene, self._tags = scene, []
        self.setEnabled(scene is not None)
        if scene is not None:

            def on_removing(scene, event, node):
                self._refresh(without=node)

            on_removing.CallDataType = vtk.VTK_OBJECT
            self._tags = [scene.AddObserver(scene.NodeAboutToBeRemovedEvent, on_removing, -10)]
            for event in (scene.NodeAddedEvent, scene.EndBatchProcessEvent):
                self._tags.append(scene.AddObserver(event, lambda *_: self._refresh(), 10))
        self._refresh()

    def _refresh(self, without=None):
        position = self.combo.currentIndex()
        nodes = [] if self._scene is None else self._scene.GetNodes()
        self._nodes = [None] * self.noneEnabled + [
            node
            for node in nodes
            if node is not without
            and not node.GetHideFromEditors()
            and any(map(node.IsA, self.nodeTypes))
            and not any(map(node.IsA, self.hideChildNodeTypes))
        ]
        self.combo.clear()
        self.combo.addItems([node.GetName() if node else self.noneDisplay for node in self._nodes])
        if self._current in self._nodes or not self._nodes:
            self.setCurrentNode(self._current)
        else:
            self.setCurrentNode(self._nodes[min(max(position, 0), len(self._nodes) - 1)])


class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    """Shows the names of its ticked nodes, and reports when one of them is deleted."""

    CALLS = (*qMRMLNodeComboBox.CALLS, "check", "checkedNodes", "uncheck")
    SIGNALS: ClassVar = {"checkedNodesChanged()": "checks_changed"}
    checks_changed = Signal()
    _checked = ()

    def checkedNodes(self):
        return list(self._checked)

    def check(self, node):
        self._set_checked([*self._checked, node])

    def uncheck(self, node):
        self._set_checked([other for other in self._checked if other is not node])

    def _set_checked(self, nodes):
        before, self._checked = self._checked, tuple(node for node in self._nodes if node in nodes)
        self.combo.setPlaceholderText(", ".join(node.GetName() for node in self._checked) or "None")
        self.combo.setCurrentIndex(-1)
        if self._checked != before:
            self.checks_changed.emit()

    def _refresh(self, without=None):
        super()._refresh(without)
        self._set_checked(self._checked)


STAND_INS = {
    stand_in.__name__: stand_in
    for stand_in in (
        qMRMLWidget,
        ctkCollapsibleButton,
        qMRMLNodeComboBox,
        qMRMLCheckableNodeComboBox,
    )
}


class UiLoader(QtUiTools.QUiLoader):
    """Refuses a .ui file with a widget class or a property that Slicer would not know."""

    def createWidget(self, class_name, parent=None, name=""):
        if class_name in STAND_INS:
            widget = STAND_INS[class_name](parent)
            widget.setObjectName(name)
            return widget
        if class_name not in self.availableWidgets():
            self._refused.append(class_name)
        return super().createWidget(class_name, parent, name)

    def load(self, file):
        self._refused = []
        root = super().load(file)
        for widget in [root, *root.findChildren(QtWidgets.QWidget)]:
            names = [name.toStdString() for name in widget.dynamicPropertyNames()]
            self._refused += [name for name in names if not name.startswith("_")]
            if isinstance(widget, ctkCollapsibleButton):
                widget._refresh()
        if self._refused:
            raise AttributeError(f"{file.fileName()} uses unknown names: {self._refused}")
        return root
