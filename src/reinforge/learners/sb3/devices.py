"""Which device trains."""

import torch

from reinforge.errors import SettingsError
from reinforge.policy.kernels.mlp import layer_offsets
from reinforge.settings.root import Settings

# A GPU step costs a few milliseconds of launches whatever its size. In that time one core gets
# through a batch of 512 for about this many weights.
_WEIGHTS_WORTH_A_GPU = 500_000


def count_weights(settings: Settings, n_inputs: int, n_outputs: int = 1) -> int:
    """Count those of the policy's and the value function's layers."""
    nets = settings.layers.pi, settings.layers.vf
    return sum(int(layer_offsets([n_inputs, *net, n_outputs])[-1]) for net in nets)


def choose_device(settings: Settings, n_inputs: int) -> torch.device:
    if settings.algo.device == "auto":
        n_weights = count_weights(settings, n_inputs)
        worthwhile = n_weights > _WEIGHTS_WORTH_A_GPU and torch.cuda.is_available()
        return torch.device("cuda" if worthwhile else "cpu")
    device = torch.device(settings.algo.device)
    if (device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()) or (
        device.type == "mps" and not torch.backends.mps.is_available()
    ):
        raise SettingsError(
            f'freqai.model_training_parameters.device is "{device}", and PyTorch finds no such '
            'device. Set it to "auto", or install a PyTorch build for your GPU.'
        )
    return device
