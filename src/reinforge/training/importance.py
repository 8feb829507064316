"""Which features a trained agent relies on."""

import numpy as np

from reinforge.policy.agent import Agent
from reinforge.policy.network import NetworkPolicy
from reinforge.policy.runners import Trajectory
from reinforge.sim.actions import LONG
from reinforge.sim.market import Market
from reinforge.sim.simulator import Simulator

_SAMPLED_ROWS = 128


def permutation_importance(
    agent: Agent, market: Market, trajectory: Trajectory, seed: int
) -> dict[str, float]:
    """Return how far the policy's probabilities move, on average, when a feature is shuffled."""
    # Nothing tells where a user's environment puts the features, or what their own policy prefers.
    # A forecast's evidence names its features.
    if agent.for_user_env or agent.forecast or not isinstance(agent.policy, NetworkPolicy):
        return {}
    layout, simulator, n_steps = (
        agent.layout,
        Simulator(market, agent.layout),
        len(trajectory.steps),
    )
    stride = 1 if agent.remembered_rows else max(n_steps // _SAMPLED_ROWS, 1)
    seen, masks = [], []
    for start in range(0, min(n_steps, stride * _SAMPLED_ROWS), stride):
        seen.append(simulator.observe().reshape(-1, layout.n_features + layout.state_size))
        masks.append(simulator.masks()[0])
        simulator.follow(trajectory.actions[start : min(start + stride, n_steps)])
    return _shifts(agent, market, np.array(seen), np.array(masks), seed)


def importance_for_orders(agent: Agent, market: Market, seed: int) -> dict[str, float]:
    """As `permutation_importance`, for the first slices of buys."""
    layout = agent.layout
    simulator = Simulator(market, layout, _SAMPLED_ROWS)
    rows = np.linspace(market.first_row, market.last_row, _SAMPLED_ROWS).astype(np.int64)
    simulator.place_orders(rows, LONG)
    seen = simulator.observe().reshape(_SAMPLED_ROWS, -1, layout.n_features + layout.state_size)
    return _shifts(agent, market, seen, simulator.masks(), seed)


def _shifts(
    agent: Agent, market: Market, observations: np.ndarray, allowed: np.ndarray, seed: int
) -> dict[str, float]:
    layout, policy = agent.layout, agent.chooser()

    def probabilities() -> np.ndarray:
        flat = observations.reshape(len(observations), -1)
        return policy.probabilities(flat, allowed, first_candle=0)  # where an LSTM's state is reset

    order = np.random.default_rng(seed).permutation(len(observations))
    usual, found = probabilities(), dict.fromkeys(market.feature_names, 0.0)
    is_read = _read_features(agent)
    for feature, name in enumerate(market.feature_names):
        own = slice(feature, layout.n_features, layout.n_columns)  # with its sided copy, if any
        if not is_read[own].any():
            continue
        kept = observations[..., own].copy()
        observations[..., own] = kept[order]
        found[name] = float(np.abs(probabilities() - usual).sum(axis=1).mean() / 2)
        observations[..., own] = kept
    return found


def _read_features(agent: Agent) -> np.ndarray:
    """Return which features can bear on an action. Shrinkage removes most of a wide set."""
    assert isinstance(agent.policy, NetworkPolicy)
    spec, width = agent.policy.spec, agent.layout.n_features + agent.layout.state_size
    if spec.encoder or spec.lstm:
        return np.ones(width, dtype=np.bool_)
    firsts = [own.weights[f"{spec.layers[0]}.weight"] for own in agent.members()]
    return np.count_nonzero(np.vstack(firsts).reshape(-1, width), axis=0) > 0
