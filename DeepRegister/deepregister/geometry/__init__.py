"""Grids, images and transforms. The world is LPS millimetres; indices are in array order."""
