"""Between torch's named tensors and the arrays of a file, where a prefix names their owner."""

from collections.abc import Mapping

import numpy as np
import torch

Arrays = dict[str, np.ndarray]


def to_arrays(tensors: Mapping[str, torch.Tensor], prefix: str) -> Arrays:
    return {f"{prefix}.{name}": tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: Arrays, prefix: str) -> dict[str, torch.Tensor]:
    return {
        name.removeprefix(f"{prefix}."): torch.from_numpy(array)
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }


def load_weights(network: torch.nn.Module, arrays: Arrays, prefix: str) -> None:
    tensors = to_tensors(arrays, prefix)
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    if shapes != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ValueError("the weights do not fit the network")
    network.load_state_dict(tensors)
