"""Slicer's real scene and logics, without Qt."""

import functools
import tempfile
from pathlib import Path
from types import SimpleNamespace

import slicer
import vtk

LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Models": "vtkSlicerModelsLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Volumes": "vtkSlicerVolumesLogic",
}
SLICE_VIEWS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


@functools.cache
def boot():
    """Set up `slicer.mrmlScene` and `slicer.modules`, once in a process."""
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    slicer.modules = SimpleNamespace()
    app_logic = slicer.vtkSlicerApplicationLogic()
    app_logic.SetMRMLScene(scene)
    app_logic.SetSliceLogics(vtk.vtkCollection())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    scene.AddNewNodeByClass("vtkMRMLLayoutNode")

    cache_folder = tempfile.TemporaryDirectory()  # where an .mrb is unpacked
    Path(cache_folder.name, "share", "ColorFiles").mkdir(parents=True)  # the wheel has none
    app_logic.SetHomeDirectory(cache_folder.name)
    app_logic.SetShareDirectory("share")
    cache, data_io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(Path(cache_folder.name, "cache")))
    data_io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(data_io)

    def attached(logic):
        logic.SetMRMLApplicationLogic(app_logic)
        logic.SetMRMLScene(scene)
        return logic

    for name, class_name in LOGICS.items():
        logic = attached(getattr(slicer, class_name)())
        app_logic.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))

    slicer.modules.sequences.showSequenceBrowser = lambda browser: True  # in the toolbar

    slice_logics = {name: attached(slicer.vtkMRMLSliceLogic()) for name in SLICE_VIEWS}
    for name, logic in slice_logics.items():
        node = logic.AddSliceNode(name)
        node.SetDefaultOrientation(SLICE_VIEWS[name])
        node.SetOrientation(SLICE_VIEWS[name])
        app_logic.GetSliceLogics().AddItem(logic)
    return SimpleNamespace(
        scene=scene, app_logic=app_logic, slice_logics=slice_logics, cache_folder=cache_folder
    )
