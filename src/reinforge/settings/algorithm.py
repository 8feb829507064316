"""`freqai.model_training_parameters`: what every algorithm is given."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from reinforge.settings.fields import Count, Positive, Section, Share, Whole
from reinforge.settings.network import PolicySettings


class AlgorithmSettings(Section):
    seed: Annotated[Whole, Field(lt=2**32)] = 42
    """With the pair and the window, the source of all randomness."""
    learning_rate: Positive = 3e-3
    """The optimiser's step size."""
    gamma: Annotated[Share, Field(gt=0)] = 0.98
    """The discount per candle."""
    stats_window_size: Count = 100
    """Episodes in the logged means."""
    verbose: Annotated[Whole, Field(le=2)] = 0
    """From 1, print SB3's table of figures during training."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")] = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes a GPU only for large networks, and
    for `vec_env: tensor`."""
    gpu_memory_fraction: Annotated[Share, Field(gt=0)] | None = None
    """The share of a CUDA device's memory that this process may take."""
    policy_kwargs: PolicySettings = PolicySettings()

    def conflicts(self, n_envs: int | None) -> Iterator[str]:
        """Yield a message for each combination of its values that cannot work."""
        yield from ()
