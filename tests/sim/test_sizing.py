import numpy as np
import pytest

from reinforge.data.generated import PlantedMarket
from reinforge.envs.batched import BatchedVecEnv
from reinforge.policy.runners import rollout
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, priced
from tests.support.rewards import paid

TARGET = {"action_space": "target"}


def exposures(wanted, **rules):
    market = priced([100] * (len(wanted) + 1), sized=True, **rules)
    return Simulator(market, ObservationSpec(1)).follow(np.array(wanted))["exposure"].tolist()


def test_the_dead_band_ignores_small_changes_and_a_reversal_closes_first():
    wanted = [0.05, 0.5, 0.55, 7, -0.5, -0.5, np.nan, -0.05]

    assert exposures(wanted, can_short=True) == [0, 0.5, 0.5, 1, 0, -0.5, -0.5, 0]
    assert exposures(wanted) == [0, 0.5, 0.5, 1, 0, 0, 0, 0]


def test_no_order_is_below_the_exchanges_least_amount():
    assert exposures([0.25, 0.4, 0.6, 0.8], least_amount=0.003) == [0, 0.4, 0.4, 0.8]


def test_slippage_costs_each_fill():
    market = priced([100] * 4, slippage=0.001, leverage=3)

    steps = Simulator(market, ObservationSpec(1)).follow(np.array([1, 0, 2]))

    assert steps["log_return"] == pytest.approx([-0.003, 0, -0.003])


def test_a_liquidation_ends_a_training_episode():
    market = priced(
        [100, 100, 85, 85, 85, 85, 85, 85], stoploss=-2, leverage=10, liquidation=(0.91, 1.09)
    )
    env = BatchedVecEnv(
        job_of({"randomize_starting_position": False}, market=market).train_spec(), 1
    )
    env.reset()

    ends = [env.step(np.array([action]))[2:] for action in (1, 0)]

    assert [bool(done[0]) for done, _ in ends] == [False, True]
    assert not ends[1][1][0]["TimeLimit.truncated"]


def test_two_small_orders_cost_half_the_size_penalty_of_one_large():
    market, rl = (
        priced([100] * 3, sized=True),
        TARGET | {"model_reward_parameters": {"size_penalty": 1}},
    )

    at_once, spread = (paid(market, wanted, rl)[0].sum() for wanted in ([1, 1], [0.5, 1]))

    assert at_once == pytest.approx(2 * spread) and at_once < 0


@pytest.mark.parametrize("name", ["SAC", "TD3"])
@pytest.mark.slow
def test_a_risk_averse_agent_holds_more_on_a_stronger_signal(name):
    def market(count, seed):
        law = PlantedMarket(persistence=0.5, strength=0.002)
        return planted(count, law, seed, sized=True, can_short=True, fee=0.0001)

    rl = TARGET | {"model_type": name, "model_reward_parameters": {"risk_aversion": 0.5}}
    agent = fit(job_of(rl | {"train_cycles": 12}, market=market(4000, 0))).agent

    unseen = market(2000, 3)
    play = rollout(agent, unseen)
    strength = np.digitize(unseen.features[unseen.first_row :, 0], [-1.2, -0.6, 0, 0.6, 1.2])
    means = [play.actions[strength == level].mean() for level in range(6)]
    assert np.diff(means).min() > 0.05 and play.steps["log_return"].sum() > 0.5


def test_an_agent_that_stands_aside_can_only_reduce_its_position():
    simulator = Simulator(priced([100] * 7, sized=True), ObservationSpec(1))
    simulator.step(np.array([0.5]))

    exposures = [
        simulator.step(simulator.signal(wanted, may_enter=False))[0]["exposure"].item()
        for wanted in (1, 0.3, 0.8, 0, 1)
    ]

    assert exposures == [0.5, 0.3, 0.3, 0, 0]
