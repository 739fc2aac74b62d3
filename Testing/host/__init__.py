"""A test host for the extension. It is not desktop Slicer.

Real: the MRML scene, the logics, `slicer.util`, the slice views, Qt's widgets and the worker.
Stand-ins: the PythonQt binding, three CTK and qMRML widgets, and the application object.
"""
