"""One epoch of PPO's update: the clipped surrogate, the value loss and the entropy bonus."""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.learners.kernels.optimizers import Moments, OptimizerParams, optimizer_step
from reinforge.learners.kernels.samples import Samples
from reinforge.policy.kernels.distributions import log_normaliser
from reinforge.policy.kernels.mlp import Mlp, backward, forward
from reinforge.sim.observations import write_observation

# One record for each batch. The names are SB3's.
LOSSES = np.dtype(
    [
        ("policy_gradient_loss", "f8"),
        ("value_loss", "f8"),
        ("entropy_loss", "f8"),
        ("approx_kl", "f8"),
        ("clip_fraction", "f8"),
    ]
)


class Objective(NamedTuple):
    clip_range: float
    clip_range_vf: float  # infinite for no clipping
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    kl_limit: float  # infinite for none


class ActorCritic(NamedTuple):
    parameters: np.ndarray  # the actor's first, the critic's last
    gradient: np.ndarray
    moments: Moments
    actor: Mlp
    critic: Mlp
    inputs: np.ndarray  # (rows, observation size): scratch, as are the rest
    logit_deltas: np.ndarray  # (rows, actions)
    value_deltas: np.ndarray  # (rows, 1)


@exact
def run_epoch(
    nets: ActorCritic,
    samples: Samples,
    order: np.ndarray,
    batch_size: int,
    objective: Objective,
    rule: OptimizerParams,
    losses: np.ndarray,
) -> int:
    """Take a step on each batch of `order`. Returns how many, which the KL limit can cut short."""
    views = samples.views
    critic_start = len(nets.parameters) - len(nets.critic.parameters)
    for batch in range(len(losses)):
        chosen = order[batch * batch_size : (batch + 1) * batch_size]
        inputs = nets.inputs[: len(chosen)]
        for index in range(len(chosen)):
            row, history = views.rows[chosen[index]], views.histories[chosen[index]]
            write_observation(inputs[index], views.features, row, history, views.layout)

        deltas = nets.logit_deltas[: len(chosen)]
        logits = forward(nets.actor, inputs)
        _policy_loss(logits, samples, chosen, objective, deltas, losses[batch])
        backward(nets.actor, inputs, deltas, nets.gradient)

        deltas = nets.value_deltas[: len(chosen)]
        values = forward(nets.critic, inputs)
        _value_loss(values, samples, chosen, objective, deltas, losses[batch])
        backward(nets.critic, inputs, deltas, nets.gradient[critic_start:])

        if losses[batch]["approx_kl"] > objective.kl_limit:
            return batch
        optimizer_step(nets.parameters, nets.gradient, nets.moments, rule)
    return len(losses)


@exact
def _mean_and_deviation(values: np.ndarray, chosen: np.ndarray) -> tuple[float, float]:
    mean = squares = 0.0
    for sample in chosen:
        mean += values[sample]
    mean /= len(chosen)
    for sample in chosen:
        squares += (values[sample] - mean) * (values[sample] - mean)
    return mean, math.sqrt(squares / (len(chosen) - 1)) + 1e-8


@exact
def _policy_loss(
    logits: np.ndarray,
    samples: Samples,
    chosen: np.ndarray,
    objective: Objective,
    deltas: np.ndarray,
    losses: np.void,
) -> None:
    """Fill `deltas` with the gradient of the policy and entropy losses at the logits z.

    With p = softmax(z), d log p[a] / dz[j] = [j = a] - p[j]. The surrogate -min(A r, A clip(r))
    has the slope -A r in log p[a] where it is not clipped, and else none, which gives
    A r (p[j] - [j = a]). The entropy H has dH / dz[j] = -p[j] (log p[j] + H).
    """
    mean, deviation = 0.0, 1.0
    if objective.normalize_advantage:
        mean, deviation = _mean_and_deviation(samples.advantages, chosen)
    share = 1 / len(chosen)
    surrogates = entropies = divergences = clipped = 0.0
    for index in range(len(chosen)):
        sample, row = chosen[index], logits[index]
        probabilities = deltas[index]  # each is replaced by its gradient below
        normaliser = log_normaliser(row, samples.masks[sample], probabilities)
        entropy = 0.0
        for action in range(len(row)):
            entropy -= probabilities[action] * (row[action] - normaliser)

        taken = samples.actions[sample]
        log_ratio = row[taken] - normaliser - samples.log_probs[sample]
        ratio = math.exp(log_ratio)
        bounded = min(max(ratio, 1 - objective.clip_range), 1 + objective.clip_range)
        advantage = (samples.advantages[sample] - mean) / deviation
        slope = advantage * ratio if advantage * ratio <= advantage * bounded else 0.0
        for action in range(len(row)):
            entropy_slope = objective.ent_coef * (row[action] - normaliser + entropy)
            deltas[index, action] = share * probabilities[action] * (slope + entropy_slope)
        deltas[index, taken] -= share * slope

        surrogates += min(advantage * ratio, advantage * bounded)
        entropies += entropy
        divergences += ratio - 1 - log_ratio
        clipped += ratio != bounded
    losses["policy_gradient_loss"], losses["entropy_loss"] = -share * surrogates, -share * entropies
    losses["approx_kl"], losses["clip_fraction"] = share * divergences, share * clipped


@exact
def _value_loss(
    values: np.ndarray,
    samples: Samples,
    chosen: np.ndarray,
    objective: Objective,
    deltas: np.ndarray,
    losses: np.void,
) -> None:
    share, limit, squares = 1 / len(chosen), objective.clip_range_vf, 0.0
    for index in range(len(chosen)):
        old = samples.values[chosen[index]]
        change = values[index, 0] - old
        error = old + min(max(change, -limit), limit) - samples.returns[chosen[index]]
        deltas[index, 0] = 0.0 if abs(change) > limit else 2 * share * objective.vf_coef * error
        squares += error * error
    losses["value_loss"] = share * squares
