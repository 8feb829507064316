"""A2C and REINFORCE on the kernels, against the same models on SB3's and PyTorch's own code."""

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted


class Recording(RolloutCallback):
    """Notes a training's actions, and its weights at the start and the end."""

    def _on_training_start(self):
        self.actions, self.first = [], self.weights()

    def _on_rollout_end(self):
        self.actions.append(self.model._samples.actions)

    def _on_training_end(self):
        self.last = self.weights()
        self.episodes = [[info["r"], info["l"]] for info in self.model.ep_info_buffer]

    def weights(self):
        return {name: values.clone() for name, values in self.model.policy.state_dict().items()}


class Replaying(BaseCallback):
    """It wants every step, so its training is not compiled. It dictates the actions."""

    def __init__(self, actions, n_envs):
        super().__init__()
        self.rollouts, self.n_envs = iter(actions), n_envs

    def _on_rollout_start(self):
        self.left, self.playing = list(next(self.rollouts)), np.ones(self.n_envs, dtype=bool)
        self.model.policy.action_dist.sample = self.sample

    def sample(self):
        actions = torch.zeros(self.n_envs, dtype=torch.int64)
        for env in np.flatnonzero(self.playing):
            actions[env] = self.left.pop(0)
        return actions

    def _on_step(self):
        self.playing &= ~self.locals["dones"] | ("playing" not in self.locals)
        return True


class Weights(Recording):
    def _on_rollout_end(self):
        assert self.model.actor_critic is None


@pytest.mark.parametrize(
    ("rl", "parameters"),
    [
        ({"model_type": "A2C"}, {"n_steps": 25}),
        ({"model_type": "A2C", "action_masking": False}, {"n_steps": 25, "use_rms_prop": True}),
        ({"model_type": "REINFORCE"}, {}),
        ({"model_type": "REINFORCE", "lr_schedule": True}, {"normalize_advantage": False}),
    ],
)
def test_a_training_equals_the_uncompiled_one_given_its_actions(rl, parameters):
    rl = rl | {"n_envs": 4, "train_cycles": 1, "episode_candles": 25, "frame_stacking": 2}
    if rl["model_type"] == "A2C":  # REINFORCE's paths draw different episodes after an early end
        rl["max_training_drawdown_pct"] = 0.01
    job = job_of(rl, parameters, planted(400, can_short=True))

    fit(job, [compiled := Recording()])
    fit(job, [Replaying(compiled.actions, n_envs=4), reference := Weights()])

    assert all((reference.last[name] - w).abs().max() > 1e-4 for name, w in reference.first.items())
    torch.testing.assert_close(compiled.last, reference.last, atol=2e-5, rtol=1e-4)
    np.testing.assert_allclose(compiled.episodes, reference.episodes, atol=1e-4)
    assert len({length for _, length in compiled.episodes}) > 1
