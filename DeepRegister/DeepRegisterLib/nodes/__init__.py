"""Conversions between MRML nodes, which are in RAS, and the engine's arrays, which are in LPS.

A reader takes the VTK transform that places the node; by default, where the user sees it.
"""

from typing import Any

Node = Any  # Slicer's classes have no type stubs
Scene = Any


def nodesOf(scene: Scene, className: str) -> list[Node]:
    count = scene.GetNumberOfNodesByClass(className)
    return [scene.GetNthNodeByClass(index, className) for index in range(count)]
