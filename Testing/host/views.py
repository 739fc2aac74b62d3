"""Slicer's real slice and 3D views, rendered without a display through OSMesa."""

import atexit
import ctypes.util
import functools

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from .scene import boot

CAN_RENDER = ctypes.util.find_library("OSMesa") is not None
SIZE = (440, 440)
SLICE_MANAGERS = (
    "vtkMRMLColorLegendDisplayableManager",
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLModelSliceDisplayableManager",
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLTransformsDisplayableManager2D",
)
THREE_D_MANAGERS = ("vtkMRMLMarkupsDisplayableManager", "vtkMRMLModelDisplayableManager")


class View:
    def __init__(self, node, factory, managers):
        self.window = vtk.vtkOSOpenGLRenderWindow()
        self.window.SetSize(*SIZE)
        self.window.SetMultiSamples(0)
        atexit.register(self.window.Finalize)  # a box's handles would outlive OSMesa, and crash
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.renderer = vtk.vtkRenderer()
        self.window.AddRenderer(self.renderer)
        factory.SetMRMLApplicationLogic(boot().app_logic)
        for name in managers:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def pixels(self):
        """Rows of RGB, from the top."""
        self.window.Render()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.window)
        capture.ReadFrontBufferOff()
        capture.Update()
        values = vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars())
        return np.array(values.reshape(*SIZE[::-1], 3)[::-1])


class SliceView(View):
    def __init__(self, name):
        self.logic = boot().slice_logics[name]
        self.logic.ResizeSliceNode(*SIZE)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(self.logic.GetSliceNode(), factory, SLICE_MANAGERS)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.mapper, self.actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        self.actor.SetMapper(self.mapper)
        self.actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self.actor)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.style = slicer.vtkMRMLSliceViewInteractorStyle()
        self.style.SetSliceLogic(self.logic)
        self.style.SetDisplayableManagers(self.managers)
        self.style.SetInteractor(self.interactor)

    def click(self, ras):
        """Move the mouse to where a point of the slice is drawn, and click there."""
        self.pixels()
        to_ras = slicer.util.arrayFromVTKMatrix(self.logic.GetSliceNode().GetXYToRAS())
        x, y = np.linalg.solve(to_ras, [*ras, 1])[:2].round().astype(int).tolist()
        self.interactor.SetEventInformation(x, y)
        for event in ("MouseMoveEvent", "LeftButtonPressEvent", "LeftButtonReleaseEvent"):
            self.interactor.InvokeEvent(event)

    def recenter(self):
        """Pan the whole scan into view, on the same slice."""
        offset = self.logic.GetSliceOffset()
        self.logic.FitSliceToAll()
        self.logic.SetSliceOffset(offset)

    def pixels(self):
        self.logic.ResizeSliceNode(*SIZE)
        port = self.logic.GetImageDataConnection()
        self.mapper.SetInputConnection(port)
        self.actor.SetVisibility(port is not None)
        return super().pixels()


class ThreeDView(View):
    def __init__(self):
        node = slicer.vtkMRMLViewNode()
        node.SetLayoutName("1")
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        super().__init__(boot().scene.AddNode(node), factory, THREE_D_MANAGERS)
        self.renderer.SetBackground(0.16, 0.17, 0.25)

    def pixels(self):
        camera = self.renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(-0.3, 1, 0.2)
        camera.SetViewUp(0, 0, 1)
        self.renderer.ResetCamera()
        camera.Zoom(1.3)
        return super().pixels()


@functools.cache
def view(name):
    """Red, Green, Yellow or 3D."""
    return ThreeDView() if name == "3D" else SliceView(name)
