"""The few operations that all algorithms are written in.

Volumes are float32 tensors of shape (channels, depth, height, width). Positions and
displacements are in voxels, in array order.
"""

from .derivatives import jacobian_determinant, spatial_gradient
from .inversion import invert_displacement
from .resizing import resize
from .sampling import sample, warp
from .smoothing import blur

__all__ = [
    "blur",
    "invert_displacement",
    "jacobian_determinant",
    "resize",
    "sample",
    "spatial_gradient",
    "warp",
]
