"""Networks that summarise the window of candles. The position joins after them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from reinforge.sim.observations import ObservationSpec

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "elu": nn.ELU,
    "leaky_relu": nn.LeakyReLU,
}
_CHANNELS = 16
_LONG_WINDOW = 16  # from here on, a second convolution halves it


class WindowEncoder(nn.Module):
    def __init__(self, network: str, layout: ObservationSpec, width: int, activation: str) -> None:
        super().__init__()
        self._layout, self.size = layout, width + layout.state_size
        kind = _Convolutions if network == "conv1d" else _Lstm
        self.summary = kind(layout.frames * layout.n_features, layout.conv_width, width, activation)

    @classmethod
    def trained(
        cls, network: str, layout: ObservationSpec, width: int, activation: str, weights: Mapping
    ) -> "WindowEncoder":
        with torch.device("meta"):  # initial weights would draw from a training's generator
            encoder = cls(network, layout, width, activation)
        tensors = {name: torch.tensor(values) for name, values in weights.items()}
        encoder.load_state_dict(tensors, assign=True)
        return encoder.requires_grad_(False)

    def encode(self, observations: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(observations)).numpy()

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        layout = self._layout
        frames = observations.reshape(len(observations), layout.conv_width, layout.frames, -1)
        window = frames[..., : layout.n_features].flatten(2)
        return torch.cat([self.summary(window), frames[:, -1, -1, layout.n_features :]], dim=1)


class _Convolutions(nn.Sequential):
    def __init__(self, channels: int, window: int, width: int, activation: str) -> None:
        nonlinearity = ACTIVATIONS[activation]
        layers = [nn.Conv1d(channels, _CHANNELS, 3, padding=1), nonlinearity()]
        if window >= _LONG_WINDOW:
            layers += [nn.Conv1d(_CHANNELS, _CHANNELS, 3, stride=2, padding=1), nonlinearity()]
            window = (window + 1) // 2
        super().__init__(
            *layers, nn.Flatten(), nn.Linear(_CHANNELS * window, width), nonlinearity()
        )

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        return super().forward(window.transpose(1, 2))


class _Lstm(nn.Module):
    def __init__(self, channels: int, window: int, width: int, activation: str) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, width, batch_first=True)

    def forward(self, window: torch.Tensor) -> torch.Tensor:
        return self.lstm(window)[0][:, -1]
