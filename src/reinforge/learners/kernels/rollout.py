"""Collecting a rollout from the batched simulator with no Python between the steps."""

from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact
from reinforge.envs.batched import BatchedVecEnv
from reinforge.learners.kernels.samples import ObservationRefs, Samples
from reinforge.learners.kernels.update import ActorCritic
from reinforge.policy.kernels.distributions import log_normaliser, sample
from reinforge.policy.kernels.mlp import forward
from reinforge.sim.account import STEP
from reinforge.sim.actions import N_ACTIONS
from reinforge.sim.batch import Batch, restart_ended, step_all, write_masks
from reinforge.sim.observations import write_observations


class Trace(NamedTuple):
    """Each array begins (candles, envs)."""

    histories: np.ndarray  # before the step
    next_histories: np.ndarray  # after it, and before any restart
    masks: np.ndarray
    actions: np.ndarray
    log_probs: np.ndarray
    steps: np.ndarray


class Rollout(NamedTuple):
    samples: Samples
    rewards: np.ndarray  # (candles, envs)
    dones: np.ndarray  # (candles, envs)


def collect(
    nets: ActorCritic,
    env: BatchedVecEnv,
    n_steps: int,
    use_masks: bool,
    gamma: float,
    gae_lambda: float,
) -> Rollout:
    trace, views, rewards, dones = _played(nets, env, n_steps, use_masks)
    values = _values(nets, views).reshape(dones.shape)

    # A step leads to the next one's observation, except where its episode or the rollout ends.
    next_values = np.roll(values, -1, axis=0)
    ends = dones.copy()
    ends[-1] = True
    final_views = views._replace(
        rows=views.rows[ends.ravel()] + 1, histories=trace.next_histories[ends]
    )
    next_values[ends] = _values(nets, final_views)
    next_values[trace.steps["terminated"]] = 0

    advantages = rewards + np.float32(gamma) * next_values - values
    _accumulate_backwards(advantages, dones, gamma * gae_lambda)
    samples = Samples(
        views=views,
        masks=trace.masks.reshape(-1, N_ACTIONS),
        actions=trace.actions.ravel(),
        log_probs=trace.log_probs.ravel(),
        values=values.ravel(),
        advantages=advantages.ravel(),
        returns=(advantages + values).ravel(),
    )
    return Rollout(samples, rewards, dones)


def collect_episodes(
    nets: ActorCritic, env: BatchedVecEnv, n_steps: int, use_masks: bool, gamma: float
) -> Rollout:
    """Return each environment's first episode, which must end in `n_steps`, with rewards-to-go."""
    trace, views, rewards, dones = _played(nets, env, n_steps, use_masks)
    in_first = dones.cumsum(axis=0) == dones
    to_go = rewards.copy()
    _accumulate_backwards(to_go, dones, gamma)
    kept = in_first.ravel()
    views = views._replace(rows=views.rows[kept], histories=views.histories[kept])
    values, returns = _values(nets, views), to_go[in_first]
    samples = Samples(
        views=views,
        masks=trace.masks[in_first],
        actions=trace.actions[in_first],
        log_probs=trace.log_probs[in_first],
        values=values,
        advantages=returns - values,
        returns=returns,
    )
    return Rollout(samples, rewards * in_first, dones & in_first)


def _played(
    nets: ActorCritic, env: BatchedVecEnv, n_steps: int, use_masks: bool
) -> tuple[Trace, ObservationRefs, np.ndarray, np.ndarray]:
    """Play, and return the trace, its observations, the rewards, and where episodes ended."""
    batch, shape = env.simulator.batch, (n_steps, env.num_envs)
    trace = Trace(
        histories=np.empty((n_steps, *batch.histories.shape), dtype=np.float32),
        next_histories=np.empty((n_steps, *batch.histories.shape), dtype=np.float32),
        masks=np.ones((*shape, N_ACTIONS), dtype=np.bool_),
        actions=np.empty(shape, dtype=np.int64),
        log_probs=np.empty(shape, dtype=np.float32),
        steps=np.empty(shape, dtype=STEP),
    )
    # NumPy's global generator is the one that SB3 seeds.
    _play(nets, batch, trace, np.random.random(shape), use_masks)
    rewards = env.reward(trace.steps).astype(np.float32)
    dones = trace.steps["terminated"] | trace.steps["truncated"]

    rows = trace.steps["row"].astype(np.int64)
    histories = trace.histories.reshape(-1, *batch.histories.shape[1:])
    views = ObservationRefs(batch.features, batch.layout, rows.ravel(), histories)
    return trace, views, rewards, dones


def _values(nets: ActorCritic, views: ObservationRefs) -> np.ndarray:
    values = np.empty(len(views.rows), dtype=np.float32)
    _write_values(nets, views, values)
    return values


@exact
def _write_values(nets: ActorCritic, views: ObservationRefs, values: np.ndarray) -> None:
    for start in range(0, len(values), len(nets.inputs)):
        stop = min(start + len(nets.inputs), len(values))
        inputs = nets.inputs[: stop - start]
        rows, histories = views.rows[start:stop], views.histories[start:stop]
        write_observations(inputs, views.features, rows, histories, views.layout)
        outputs = forward(nets.critic, inputs)
        for index in range(stop - start):
            values[start + index] = outputs[index, 0]


@exact
def _copy_histories(source: np.ndarray, target: np.ndarray) -> None:
    for env in range(source.shape[0]):
        for frame in range(source.shape[1]):
            for column in range(source.shape[2]):
                target[env, frame, column] = source[env, frame, column]


@exact
def _play(
    nets: ActorCritic, batch: Batch, trace: Trace, uniforms: np.ndarray, use_masks: bool
) -> None:
    inputs, probabilities = nets.inputs[: len(batch.rows)], nets.logit_deltas[0]
    for candle in range(len(uniforms)):
        masks, actions, steps = trace.masks[candle], trace.actions[candle], trace.steps[candle]
        if use_masks:
            write_masks(batch, masks, True)
        write_observations(inputs, batch.features, batch.rows, batch.histories, batch.layout)
        logits = forward(nets.actor, inputs)
        for env in range(len(actions)):
            normaliser = log_normaliser(logits[env], masks[env], probabilities)
            actions[env] = sample(probabilities, uniforms[candle, env])
            trace.log_probs[candle, env] = logits[env, actions[env]] - normaliser
        _copy_histories(batch.histories, trace.histories[candle])
        ended = step_all(batch, actions, steps)
        _copy_histories(batch.histories, trace.next_histories[candle])
        if ended:
            restart_ended(batch, steps)


@exact
def _accumulate_backwards(errors: np.ndarray, dones: np.ndarray, decay: float) -> None:
    """Turn one-step errors into generalised advantage estimates, in place."""
    for candle in range(len(errors) - 2, -1, -1):
        for env in range(errors.shape[1]):
            if not dones[candle, env]:
                errors[candle, env] += decay * errors[candle + 1, env]
