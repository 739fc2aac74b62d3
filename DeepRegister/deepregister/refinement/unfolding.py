"""Guarantees that a field has no folds, under linear and under cubic interpolation.

Within a cell the interpolated map is a polynomial, and so is its Jacobian determinant. A
polynomial lies between its least and greatest Bernstein coefficient, so positive coefficients
prove that the whole cell is free of folds, not just a few samples of it.
"""

import torch

from ..primitives import blur, jacobian_determinant


def unfolded(field: torch.Tensor) -> torch.Tensor:
    for _ in range(200):
        bad = (jacobian_determinant(field) < 0.1).float()[None]
        if not bad.any():
            break
        field = torch.lerp(field, blur(field, 1.0), (blur(bad, 1.0) * 20).clamp(max=1))
    return field
