"""Which device trains, and leaving it as it was found."""

import gc
import traceback
from collections.abc import Callable
from typing import TypeVar

import torch

from reinforge.errors import ReinforgeError, SettingsError
from reinforge.policy.kernels.mlp import layer_offsets
from reinforge.settings.root import Settings

# A GPU step costs a few milliseconds of launches whatever its size. In that time one core gets
# through a batch of 512 for about this many weights.
_WEIGHTS_WORTH_A_GPU = 500_000
# CUDA, cuBLAS, cuDNN and the CPU's allocator report a lack of memory as a plain RuntimeError.
_NO_MEMORY = ("out of memory", "_ALLOC_FAILED", "ALLOCATION_FAILED", "can't allocate memory")

_Result = TypeVar("_Result")


def count_weights(settings: Settings, n_inputs: int, n_outputs: int = 1) -> int:
    """Count those of the policy's and the value function's layers."""
    nets = settings.layers.pi, settings.layers.vf
    return sum(int(layer_offsets([n_inputs, *net, n_outputs])[-1]) for net in nets)


def choose_device(settings: Settings, n_inputs: int) -> torch.device:
    if settings.algo.device == "auto":
        is_large = count_weights(settings, n_inputs) > _WEIGHTS_WORTH_A_GPU
        worthwhile = is_large or settings.rl.vec_env == "tensor"
        return torch.device("cuda" if worthwhile and torch.cuda.is_available() else "cpu")
    device = torch.device(settings.algo.device)
    if (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()) or (
        device.type == "mps" and not torch.backends.mps.is_available()
    ):
        raise SettingsError(
            f'freqai.model_training_parameters.device is "{device}", and PyTorch finds no such '
            'device. Set it to "auto", or install a PyTorch build for your GPU.'
        )
    return device


def train_on(device: torch.device, settings: Settings, train: Callable[[], _Result]) -> _Result:
    """Cap the device's memory, explain a lack of it, and hand back what `train` has freed."""
    is_cuda = device.type == "cuda"
    try:
        if is_cuda and (fraction := settings.algo.gpu_memory_fraction):
            torch.cuda.set_per_process_memory_fraction(fraction, device.index)
        return train()
    except BaseException as error:
        if not _is_out_of_memory(error):
            if is_cuda:  # the frames of a pruned or failed training hold its tensors
                traceback.clear_frames(error.__traceback__)
            raise
        said = str(error).partition("\n")[0][:300]  # the error itself would hold them too
    finally:
        if is_cuda:
            gc.collect()  # PyTorch's optimisers and SB3's callbacks can be in cycles
            torch.cuda.empty_cache()
    cures = "Lower n_envs (for ES and ARS, n_delta), batch_size, conv_width, net_arch or n_jobs"
    if is_cuda:
        cures += ", raise gpu_memory_fraction, or end other programs that use the device"
    raise ReinforgeError(f"Training ran out of memory on {device}. {cures}. PyTorch says: {said}")


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in _NO_MEMORY)
    )
