"""A group lasso on the first layers, since most features of any market are noise."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from reinforge.envs.spec import EnvSpec
from reinforge.policy.encoders import WindowEncoder

_REFERENCE_BATCH = 512
_REFERENCE_ROWS = 8640  # 30 days of 5m candles, for which the defaults were tuned


def prior_weight(n_rows: int) -> float:
    """Return how much of the default regularisation `n_rows` training rows need, up to 1.

    Decay and shrinkage act at each update, against a mean gradient that does not grow with the
    rows. Unscaled, they would erase a faint edge however much data confirmed it. A ridge penalty
    falls with the number of rows, and a lasso's with its root, as the standard error does.
    """
    return min(_REFERENCE_ROWS / n_rows, 1.0)


class FeatureShrinkage:
    """After each update, every feature's weights shrink by a fixed amount.

    So a feature counts only while its gradient keeps outweighing that. The position is not shrunk.
    """

    def __init__(
        self,
        policy: nn.Module,
        first_layers: Sequence[str],
        spec: EnvSpec,
        batch_size: int,
        weight: float = 1.0,
    ) -> None:
        rl, layout = spec.settings.rl, spec.layout
        # Nothing tells which of a user's inputs are the position, so shrinking must be asked for.
        is_off = spec.user_env and not rl.is_set("feature_shrinkage")
        strength = 0.0 if is_off else weight * rl.feature_shrinkage
        self._batch_size = batch_size

        encoders = [module for module in policy.modules() if isinstance(module, WindowEncoder)]
        named = dict(policy.named_modules(remove_duplicate=False))
        modules = encoders or [named[name] for name in first_layers if named.get(name) is not None]
        self._weights = [w for module in modules for w in list(module.parameters())[:1] if strength]
        self._strengths = []
        for weights in self._weights:
            column = np.arange(weights.shape[1])
            is_feature = column % (layout.n_features + layout.state_size) < layout.n_features
            is_feature &= column < layout.size  # a critic may be given the action too
            if encoders or spec.user_env:
                is_feature[:] = True
            self._strengths.append(torch.tensor(strength * is_feature).to(weights))

    def apply(self, gradient_steps: int, learning_rate: float) -> None:
        # Adam moves a weight by the rate times its gradient's signal-to-noise ratio, and that
        # ratio grows with the root of the batch.
        reach = gradient_steps * learning_rate * math.sqrt(self._batch_size / _REFERENCE_BATCH)
        with torch.no_grad():
            for weights, strengths in zip(self._weights, self._strengths, strict=True):
                by_input = weights.transpose(1, -1)  # a convolution has the inputs in the middle
                sizes = by_input.flatten(end_dim=-2).square().mean(dim=0).sqrt() + 1e-12
                by_input *= (1 - reach * strengths / sizes).clamp(min=0)
