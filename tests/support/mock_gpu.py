"""A stand-in for a CUDA device, whose tensors are marked CPU tensors.

It refuses what CUDA refuses: mixing devices, NumPy on a device's tensor, and a read or a transfer
while a graph is recorded. It counts reads and bytes, and replays a graph into the same tensors.
It says nothing of CUDA's own kernels or speed.
"""

import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

_CUDA = torch.device("cuda", 0)
_READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero"}
_MAY_MIX = {"copy_", "__getitem__", "__set__", "_has_compatible_shallow_copy_type"}
_IN_PLACE = {"__setitem__", "__iadd__", "__imul__"}


class MockGpu(TorchFunctionMode):
    def __init__(self, monkeypatch, total_memory=80e9):
        super().__init__()
        if torch.backends.cuda.is_built():
            pytest.skip("the stand-in is for a PyTorch without CUDA")
        self.capacity = total_memory  # lower it for other programs' share
        self.allocated = self.peak = self.reads = self.replays = 0
        self.fractions, self._recording = [], None
        patches = {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "get_device_properties": lambda device: SimpleNamespace(total_memory=total_memory),
            "set_per_process_memory_fraction": lambda *given: self.fractions.append(given),
            "get_rng_state": lambda device: torch.get_rng_state(),
            "set_rng_state": lambda state, device: torch.set_rng_state(state),
            "is_current_stream_capturing": lambda: False,
            "current_stream": lambda device: None,
            "Stream": lambda device: None,
            "stream": nullcontext,
            "device": nullcontext,
            "CUDAGraph": lambda: _Graph(self),
            "graph": self._record,
        }
        for name, value in patches.items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)  # SB3 sets it

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        tensors = _tensors((args, kwargs))
        on_gpu = any(map(_is_marked, tensors))
        if name == "__get__" and on_gpu and func.__self__.__name__ == "device":
            return _CUDA
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._moved(args[0], *(["cpu"] if name == "cpu" else args[1:]), **kwargs)
        if on_gpu:
            self._check(name, args, tensors)
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cuda":
            if name in ("tensor", "as_tensor"):
                return self._moved(func(*args, **kwargs | {"device": "cpu"}), _CUDA)
            on_gpu, kwargs["device"] = True, "cpu"

        writes = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))
        is_recorded = self._recording is not None and on_gpu
        result = args[0] if writes and is_recorded else func(*args, **kwargs)
        made = [] if writes else [each for each in _tensors(result) if not _is_marked(each)]
        if is_recorded and (writes or made):
            self._recording.append((func, args, kwargs, made))
        for tensor in made if on_gpu else ():
            self._mark(tensor)
        return result

    def _check(self, name, args, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        on_host = any(each.dim() and not _is_marked(each) for each in tensors)
        if on_host and name not in _MAY_MIX:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        by_mask = name == "__getitem__" and any(t.dtype == torch.bool for t in _tensors(args[1]))
        if name in _READS or by_mask or (on_host and name in ("copy_", "__getitem__")):
            self._wait()

    def _moved(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], torch.Tensor):
            args = _CUDA if _is_marked(args[0]) else "cpu", args[0].dtype
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = device.type == "cuda" if device else _is_marked(tensor)
        if crosses := to_gpu != _is_marked(tensor):
            self._wait()
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return self._mark(moved) if to_gpu else moved

    def _wait(self):
        if self._recording is not None:
            raise RuntimeError("operation not permitted when stream is capturing")
        self.reads += 1

    def _mark(self, tensor):
        if not _is_marked(tensor):
            storage = tensor.untyped_storage()
            if self.allocated + (size := storage.nbytes()) > self.capacity:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
            storage.is_marked = True
            self.allocated += size
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self._free, size)
        return tensor

    def _free(self, size):
        self.allocated -= size

    @contextmanager
    def _record(self, graph, stream, capture_error_mode):
        self._recording = graph.calls
        try:
            yield
        finally:
            self._recording = None


class _Graph:
    def __init__(self, gpu):
        self.calls, self._gpu = [], gpu

    def replay(self):
        self._gpu.replays += 1
        with torch._C.DisableTorchFunction():
            for func, args, kwargs, made in self.calls:
                result = func(*args, **kwargs)
                for recorded, fresh in zip(made, _tensors(result) if made else (), strict=True):
                    recorded.copy_(fresh)


def _tensors(nested):
    if isinstance(nested, torch.Tensor):
        return [nested]
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _is_marked(tensor):
    return hasattr(tensor.untyped_storage(), "is_marked")
