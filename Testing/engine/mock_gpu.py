"""A stand-in for a CUDA device, which computes on the CPU but enforces a GPU's rules."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_map

CUDA = torch.device("cuda")
READS_BACK = {"cpu", "item", "tolist", "nonzero", "__bool__", "__float__", "__int__", "__index__"}
TAKES_CPU_INDICES = {"__getitem__", "__setitem__"}


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = CUDA
    is_cpu = False


def _is_cuda(value):
    return isinstance(value, torch.device) and value.type == "cuda"


def _as(kind, value):
    return value.as_subclass(kind) if isinstance(value, torch.Tensor) else value


class MockGpu(TorchFunctionMode):
    """Refuses to mix devices or to give numpy a GPU tensor; counts the copies that would wait."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        values = tree_flatten((args, kwargs))[0]
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        on_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
        to_gpu = any(map(_is_cuda, values))
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        on_cpu = [t for t in tensors if not isinstance(t, OnGpu) and t.dim()]
        if name in TAKES_CPU_INDICES and isinstance(args[0], OnGpu):
            on_cpu = [t for t in on_cpu if t.is_floating_point()]
        if on_gpu and on_cpu and name not in ("to", "copy_"):
            raise RuntimeError(f"{name} got tensors on two devices")
        masked = name == "__getitem__" and any(t.dtype == torch.bool for t in tensors[1:])
        uploads = to_gpu and not on_gpu and name in ("to", "tensor", "as_tensor")
        self.waits += uploads or (on_gpu and (name in READS_BACK or masked))
        args, kwargs = tree_map(lambda v: torch.device("cpu") if _is_cuda(v) else v, (args, kwargs))
        result = function(*args, **kwargs)
        if not (on_gpu or to_gpu) or not any(map(torch.is_tensor, tree_flatten(result)[0])):
            return result
        return tree_map(lambda v: _as(torch.Tensor if name == "cpu" else OnGpu, v), result)
