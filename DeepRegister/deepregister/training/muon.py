"""Muon (Jordan et al., 2024): momentum whose step is equally long in all of a layer's directions.

torch has it only from 2.9 on, and not for convolutions.
"""

from collections.abc import Iterable

import torch

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ROUNDS = 5


def is_matrix(weights: torch.Tensor) -> bool:
    """Biases, and layers with few inputs or outputs, are better left to Adam."""
    return weights.ndim > 1 and min(len(weights), weights[0].numel()) > 4


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is None:
                    continue
                if not self.state[weights]:
                    self.state[weights]["momentum"] = torch.zeros_like(weights)
                momentum = self.state[weights]["momentum"].lerp_(weights.grad, 1 - MOMENTUM)
                ahead = weights.grad.lerp(momentum, MOMENTUM).movedim(1, -1)  # as it is stored
                direction = orthogonalized(ahead.flatten(1)).reshape(ahead.shape).movedim(-1, 1)
                weights.sub_(direction, alpha=group["lr"])


def orthogonalized(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with its singular values near 1. All rounds work on its smaller Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, (first, third, fifth) = matrix @ matrix.T, NEWTON_SCHULZ
    whole = torch.eye(len(gram), device=gram.device)
    for _ in range(NEWTON_SCHULZ_ROUNDS):
        factor = torch.addmm(gram, gram, gram, beta=third, alpha=fifth)
        factor.diagonal().add_(first)
        gram, whole = factor @ gram @ factor, factor @ whole
    return whole @ matrix
