"""Conversions between MRML nodes, which are in RAS, and the engine's arrays, which are in LPS.

A `frame` is the transform node in whose child coordinates a node is read; None is the world.
"""

from typing import Any

Node = Any  # Slicer's classes have no type stubs
Scene = Any
