"""The worker process's side. Nothing here imports slicer or qt."""
