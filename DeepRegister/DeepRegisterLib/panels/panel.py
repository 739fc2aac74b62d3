"""A stack of sections that follow one parameter node."""

from typing import Any

import slicer
import vtk

from ..nodes.segments import isSegmentation
from ..nodes.sequences import SEQUENCE
from ..parameters import Parameters
from ..registration import RegistrationLogic
from ..result import Result
from .section import Section
from .status import StatusSection

NODE_EVENTS = (
    "PointAddedEvent",
    "PointRemovedEvent",
    "PointPositionDefinedEvent",
    "ImageDataModifiedEvent",
)
SEGMENT_EVENTS = ("SegmentAdded", "SegmentRemoved", "SegmentModified")
FIRST, LAST = 100.0, -100.0  # observer priorities, around those of the node selectors


class Panel:
    """A subclass adds its sections. Each writes to `parameters`, and reads them in `refresh`."""

    status: StatusSection

    def __init__(self, parent: Any, moduleName: str, logic: RegistrationLogic) -> None:
        self.parent, self.logic, self.scene = parent, logic, logic.scene
        self.parameters = Parameters(self.scene, moduleName)
        self.sections: list[Section] = []
        self._isRefreshing = self._isSceneChanging = self._isUnloaded = False
        self._fittedRecord = None
        self._nodeObservers = slicer.util.VTKObservationMixin()
        self._sceneObservers = slicer.util.VTKObservationMixin()
        for event, method, priority in (
            (self.scene.StartBatchProcessEvent, self._onSceneChanging, FIRST),
            (self.scene.NodeAboutToBeRemovedEvent, self._onSceneChanging, FIRST),
            (self.scene.EndBatchProcessEvent, self._onSceneChanged, LAST),
            (self.scene.NodeRemovedEvent, self._onSceneChanged, LAST),
        ):
            self._sceneObservers.addObserver(self.scene, event, method, priority=priority)

    @property
    def isUserEditing(self) -> bool:
        """A selector whose node is removed picks a neighbour, which is not the user's choice."""
        return not (self._isRefreshing or self._isSceneChanging or self._isUnloaded)

    @property
    def result(self) -> Result | None:
        inputs = self.parameters.inputs()
        return self.logic.resultOf(inputs.fixed, inputs.moving)

    def stack(self, *sections: Section) -> None:
        self.sections += sections
        for section in sections:
            self.parent.layout().addWidget(section.widget)
        self.parent.layout().addStretch(1)
        self.refresh()

    def refresh(self) -> None:
        if not self.isUserEditing:
            return
        self._isRefreshing = True
        try:
            self._observeNodes()
            for section in self.sections:
                section.refresh()
        finally:
            self._isRefreshing = False

    def fitViews(self, result: Result) -> None:
        """Once for each pair, so that a second run keeps the user's zoom."""
        if result.node is not self._fittedRecord:
            self._fittedRecord = result.node
            slicer.app.applicationLogic().FitSliceToAll()
            slicer.util.resetThreeDViews()

    def enter(self) -> None:
        self.status.warmUp()
        self.refresh()

    def exit(self) -> None:
        for section in self.sections:
            section.exit()

    def cleanup(self) -> None:
        self._isUnloaded = True  # Reload only hides the old widgets
        self._nodeObservers.removeObservers()
        self._sceneObservers.removeObservers()
        for section in self.sections:
            section.cleanup()

    def _observeNodes(self) -> None:
        """Also the inputs: placing one more landmark can enable a button."""
        wanted = {(self.parameters.node, vtk.vtkCommand.ModifiedEvent)}
        for node in self.parameters.nodes():
            for name in NODE_EVENTS:
                if hasattr(node, name):
                    wanted.add((node, getattr(node, name)))
            if isSegmentation(node):
                wanted |= {(node, getattr(slicer.vtkSegmentation, name)) for name in SEGMENT_EVENTS}
            if node.IsA(SEQUENCE):
                wanted.add((node, vtk.vtkCommand.ModifiedEvent))
        if wanted != {observation[:2] for observation in self._nodeObservers.Observations}:
            self._nodeObservers.removeObservers()
            for node, event in wanted:
                self._nodeObservers.addObserver(node, event, self._onNodeModified)

    def _onNodeModified(self, node: Any, event: str) -> None:
        self.refresh()

    def _onSceneChanging(self, scene: Any, event: str) -> None:
        self._isSceneChanging = True

    def _onSceneChanged(self, scene: Any, event: str) -> None:
        self._isSceneChanging = bool(scene.IsBatchProcessing())
        self.refresh()
