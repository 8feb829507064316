"""Replaying a step's few hundred small kernels in one launch."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

import torch

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class CapturedCall(Generic[_Result]):
    """A function's work as a CUDA graph. Each call overwrites the tensors that the last returned.

    The function must keep its inputs and its state in the same tensors, and read none on the host.
    It is called once to load its kernels, and once more, without effect, to record them.
    """

    def __init__(self, function: Callable[[], _Result], device: torch.device) -> None:
        function()
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        with (
            torch.cuda.device(device),
            torch.cuda.stream(torch.cuda.current_stream(device)),  # a failed capture leaves its own
            # A bot trains in a thread, and its other threads may go on using the device.
            torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"),
        ):
            self._result = function()

    def __call__(self) -> _Result:
        self._graph.replay()
        return self._result


def capture(function: Callable[[], _Result], device: torch.device) -> CapturedCall[_Result] | None:
    """Return `function` as a graph, or None where the device has no graphs."""
    if device.type != "cuda":
        return None
    try:
        return CapturedCall(function, device)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        logger.warning(
            "CUDA cannot record the simulator's step as a graph, so its kernels are launched one "
            "by one, which is slower. PyTorch says: %s",
            error,
        )
        return None
