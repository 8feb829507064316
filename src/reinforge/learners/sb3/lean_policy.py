"""sb3-contrib's maskable policy, with a faster step for rollouts that cannot be compiled."""

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

_MASKED_LOGIT = -1e8


class LeanMaskablePolicy(MaskableActorCriticPolicy):
    """Building and validating three distributions takes its parent longer than the networks do.

    This one draws the same actions from the same seed, with log probabilities equal to the bit.
    """

    def forward(
        self, obs: torch.Tensor, deterministic: bool = False, action_masks: np.ndarray | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        if deterministic or not self.share_features_extractor:
            return super().forward(obs, deterministic, action_masks)
        latent_pi, latent_vf = self.mlp_extractor(self.features_extractor(obs))
        logits = _normalised(self.action_net(latent_pi))
        if action_masks is not None:
            allowed = torch.as_tensor(action_masks, dtype=torch.bool, device=logits.device)
            logits = logits.where(allowed, _MASKED_LOGIT)
        logits = _normalised(logits)
        # What `torch.multinomial` does for one draw, without its checks.
        actions = (logits.softmax(-1) / torch.empty_like(logits).exponential_()).argmax(-1, True)
        return actions.flatten(), self.value_net(latent_vf), logits.gather(-1, actions).flatten()


def _normalised(logits: torch.Tensor) -> torch.Tensor:
    return logits - logits.logsumexp(-1, keepdim=True)
