"""The tensor simulator beside the compiled one, on any prices, rules and actions."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings

from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.spec import EnvSpec
from reinforge.envs.tensor.market import Candles
from reinforge.envs.tensor.vec_env import TensorVecEnv
from reinforge.errors import DivergedError
from reinforge.rewards.forecast import EXPECTED_RETURN
from reinforge.sim.account import EXIT_REASONS
from reinforge.sim.episodes import EpisodeSpec
from reinforge.sim.market import CANDLE, Market, Rules, make_rules
from reinforge.sim.observations import ObservationSpec
from tests.sim.test_properties import LAYOUT, candles, rules
from tests.support.markets import priced, settings_of
from tests.support.mock_gpu import MockGpu, needs_cuda

# With these, a stop that trails in the entry candle often leaves an order beyond that candle.
RESTING = {
    "stoploss": -0.99,
    "leverage": 10,
    "trailing_stop": True,
    "trailing_stop_positive": 0.01,
    "trailing_stop_positive_offset": 0.02,
    "trailing_only_offset_is_reached": True,
}


def random_candles(rng, count):
    """With gaps, coarse or changing price steps, funding, and a strategy's own conditions."""
    spread = rng.choice([0.002, 0.01, 0.04])
    gaps, moves = rng.normal(0, spread, (2, count))
    closes = np.exp((3 * gaps * (rng.random(count) < 0.1) + moves).cumsum()) * 100
    opens, wicks = closes * np.exp(-moves), np.exp(np.abs(rng.normal(0, spread, (2, count))))
    prices = opens, np.fmax(opens, closes) * wicks[0], np.fmin(opens, closes) / wicks[1], closes
    made, decimals = np.zeros(count, dtype=CANDLE), rng.choice([1, 2, 9])
    for name, values in zip(("open", "high", "low", "close"), prices, strict=True):
        made[name] = values.round(decimals)

    def sometimes(share):
        return rng.random(count) < share * rng.integers(2)

    made["tick"] = rng.choice(rng.choice([0, 0, 0.01, 0.1, 0.03, 0.25], 2), count)
    made["funding"], made["earlier_funding"] = rng.normal(0, 0.1, (2, count)) * sometimes(0.3)
    made["settles_funding"], made["usable"] = sometimes(0.5), ~sometimes(0.1)
    made["volatility"] = spread * rng.uniform(0.5, 2, count)
    made["volume"], made["impact"] = rng.exponential(8, count), 0.003 * sometimes(0.9)
    made["cooldown"] = rng.integers(4, size=count) * sometimes(0.8)
    made["blocked"] = rng.integers(32, size=count) * sometimes(0.4)
    made["forced"] = rng.integers(32, size=count) * sometimes(0.15)
    return made


def random_spec(rng, sized, **fixed):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    layout = ObservationSpec(pick(1, 3), pick(1, 2, 4), pick(1, 3), pick(3, 3, 0))
    shared = {
        "stoploss": -pick(0.005, 0.02, 0.1, 0.99),
        "trailing_stop": pick(False, True),
        "trailing_stop_positive": pick(None, 0.002, 0.01),
        "trailing_stop_positive_offset": pick(0, 0.02, 0.05),
        "trailing_only_offset_is_reached": pick(False, True),
        "can_short": pick(False, True, True),
        "candle_minutes": pick(0.5, 5, 60),
        "minimal_roi": pick({}, {}, {0: 0.05, 7: 0.01, 20: -1}, {10: 0.005, 120: -0.01}),
        "use_exit_signal": pick(False, True, True, True),
        "exit_profit_only": pick(False, False, True),
        "exit_profit_offset": pick(0, 0.004),
        "ignore_roi_if_entry_signal": pick(False, True),
        "leverage": pick(1, 3, 10, 50),
        "slippage": pick(0, 0.001),
        "exit_timeout_minutes": pick(10, 120, np.inf),
        "sized": sized,
    }
    markets, cap = [], pick(0.0, 0.0, 0.03, 0.2)
    for count in rng.integers(12, 80, size=pick(1, 3)):
        own = make_rules(
            fee=pick(0, 0.0005, 0.003),
            liquidation=pick((0, 0), (0.97, 1.03), (0.99, 1.02)),
            least_order=pick(0.05, 0.3),
            least_amount=pick(0, 0.002),
            **shared | fixed,
        )._replace(max_volume_share=cap)
        features = rng.standard_normal((count, layout.n_features), dtype=np.float32)
        columns = {EXPECTED_RETURN: rng.normal(0, 0.001, count)}
        first_row = layout.lookback + pick(0, 2)
        markets.append(Market(random_candles(rng, count), features, own, first_row, columns))

    penalties = ("drawdown_penalty", "turnover_penalty", "size_penalty", "risk_aversion")
    rl = {
        "action_space": "target" if sized else "discrete",
        "reward": pick("pnl", "forecast", "differential_sharpe"),
        "reward_scale": pick(1, 0.3),
        "model_reward_parameters": {name: pick(0, 0.2) for name in penalties},
    }
    plan = EpisodeSpec(pick(0, 1, 9, 30, 500), pick(-np.inf, -0.1), pick(False, True))
    return EnvSpec(tuple(markets), layout, settings_of(rl), plan)


def assert_steps_alike(spec, rng, n_steps, device="cpu", n_envs=24):
    """Return a count of the rules that the compiled simulator met."""
    compiled, tensors = BatchedVecEnv(spec, n_envs), TensorVecEnv(spec, n_envs, device)
    for env in compiled, tensors:
        env.seed(2**32 - 5)
    np.testing.assert_array_equal(tensors.reset(), compiled.reset())
    met, eagerness, accounts = Counter(), rng.random(n_envs), compiled.simulator.batch.accounts
    for _ in range(n_steps):
        acts = rng.random(n_envs) < eagerness
        if spec.settings.rl.sized:
            actions = np.where(acts, rng.uniform(-1.3, 1.3, n_envs).round(1), np.nan)
        else:
            masks = compiled.action_masks()
            np.testing.assert_array_equal(tensors.masks.cpu().numpy(), masks)
            masks[::4] = True  # these also ask for what they may not
            actions = (rng.random(masks.shape) * masks).argmax(axis=1) * acts
        observations, rewards, dones, infos = compiled.step(actions)
        ours = tensors.step(actions)

        np.testing.assert_array_equal(ours[0], observations)
        np.testing.assert_allclose(ours[1], rewards, rtol=1e-6, atol=1e-9)
        np.testing.assert_array_equal(ours[2], dones)
        for env in np.flatnonzero(dones):
            for key, value in ours[3][env].items():
                assert np.array_equal(value, infos[env][key])
        account, is_open = tensors.simulator.account(), accounts["side"] != 0
        for name in "side", "exposure", "age", "cooldown":
            assert getattr(account, name).tolist() == accounts[name].tolist(), name
        for name in "amount", "stop_price", "liquidation_price", "resting_exit":
            assert (getattr(account, name).cpu().numpy() == accounts[name])[is_open].all(), name
        met.update(EXIT_REASONS[reason] for reason in compiled._steps["exit_reason"][0])
        met["resting"] += np.count_nonzero(accounts["resting_exit"][is_open])
        met["lost"] += compiled._steps["terminated"].sum()
    assert tensors.pop_metrics()[0] == pytest.approx(compiled.pop_metrics()[0])
    return met


@pytest.mark.parametrize("sized", [False, True])
def test_it_steps_as_the_compiled_simulator_under_any_rules(sized):
    met = Counter()
    for seed in range(28):
        rng = np.random.default_rng([seed, sized])
        spec = random_spec(rng, sized, **RESTING if seed % 4 == 0 else {})
        met += assert_steps_alike(spec, rng, n_steps=25)

    assert min(met[name] for name in (*EXIT_REASONS, "resting", "lost")) >= 10, met


@settings(derandomize=True, deadline=None, max_examples=25)
@given(candles, rules)
def test_it_agrees_on_absurd_prices(rows, rules):
    sized = len(rows) % 2 == 0
    market = priced(rows, first_row=2, volatility=0.01, sized=sized, **rules)
    spec = EnvSpec((market,), LAYOUT, settings_of({"action_space": "target"} if sized else {}))

    assert_steps_alike(spec, np.random.default_rng(0), n_steps=8, n_envs=8)


@pytest.mark.parametrize("seed", range(6))
def test_a_recorded_step_replays_alike(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    with MockGpu(monkeypatch) as gpu:
        assert_steps_alike(random_spec(rng, sized=seed % 2 == 1), rng, 12, "cuda")

    assert gpu.replays == 12


@needs_cuda
@pytest.mark.parametrize("sized", [False, True])
def test_it_agrees_on_a_real_gpu(sized):
    for seed in range(20):
        rng = np.random.default_rng([seed, sized])
        assert_steps_alike(random_spec(rng, sized), rng, 25, "cuda")


def test_a_step_that_cannot_be_recorded_is_launched_plainly(monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise RuntimeError("operation not supported")

    rng = np.random.default_rng(0)
    with MockGpu(monkeypatch) as gpu:
        monkeypatch.setattr(torch.cuda, "graph", refuse)
        assert_steps_alike(random_spec(rng, sized=False), rng, 5, "cuda")

    assert gpu.replays == 0 and "launched one by one" in caplog.text


def test_every_rule_of_the_compiled_simulator_is_accounted_for():
    """A new one needs its form in `envs/tensor`, or an obstacle in `training/planning.py`."""
    others = {"usable", "blocked", "forced", "expected_funding"}
    assert set(CANDLE.names) - set(Candles._fields) == others
    assert len(Rules._fields) == 24


def test_bad_markets_and_rewards_are_refused():
    market = priced([100, 101, 99, 100, 102], first_row=2, volatility=1e-300)
    spec = EnvSpec((market,), LAYOUT, settings_of())
    for first_row in 1, 4:
        with pytest.raises(ValueError, match="does not fit"):
            TensorVecEnv(replace(spec, markets=(replace(market, first_row=first_row),)), 2)

    (env := TensorVecEnv(spec, 2)).reset()
    env.step(np.ones(2))
    with pytest.raises(DivergedError, match="reward_scale"):
        env.step(np.zeros(2))
