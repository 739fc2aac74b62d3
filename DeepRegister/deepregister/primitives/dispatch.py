"""Joins a torch expression to its fused CPU twin."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import numba
import numpy as np
import torch

# All of fastmath except the assumption that there is no NaN or infinity.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
    "nogil": True,
}
# Numba's workqueue layer, the only one on many Macs, aborts when two threads enter it.
_parallel_lock = threading.Lock()
_reference_only = ContextVar("reference_only", default=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into the kernels that call it."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def serial(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop for one thread, to be called from kernels or from Python."""
    return numba.njit(cache=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose `numba.prange` loop runs on all cores. Tensors pass as arrays."""
    compiled = numba.njit(parallel=True, cache=True, **_OPTIONS)(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        arrays = [
            value.detach().contiguous().numpy() if isinstance(value, torch.Tensor) else value
            for value in arguments
        ]
        with _parallel_lock:
            return compiled(*arrays)

    return run


def fused[**Arguments, Returned](
    on_cpu: Callable[..., Any],
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Run `on_cpu` in place of the decorated torch expression for plain CPU tensors.

    The expression runs on other devices and wherever autograd has to see it.
    """

    def decorate(reference: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        @wraps(reference)
        def choose(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            if _reference_only.get() or any(map(_needs_torch, (*args, *kwargs.values()))):
                return reference(*args, **kwargs)
            return on_cpu(*args, **kwargs)

        return choose

    return decorate


@contextmanager
def reference_only() -> Iterator[None]:
    """Run the torch expressions on the CPU too, as a GPU would."""
    token = _reference_only.set(True)
    try:
        yield
    finally:
        _reference_only.reset(token)


def empty(shape: Sequence[int]) -> torch.Tensor:
    """Memory for a kernel's result. numpy asks for huge pages, which are faster to touch."""
    return torch.from_numpy(np.empty(shape, np.float32))


def _needs_torch(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (
        not value.is_cpu or (value.requires_grad and torch.is_grad_enabled())
    )
