import traceback
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from reinforge.errors import DivergedError, SettingsError
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, priced
from tests.support.processes import workers
from tests.support.rewards import paid


def market_with_a_column():
    return replace(priced([100, 100, 110, 121, 121]), columns={"mood": np.arange(5.0) * 10})


def test_a_step_has_the_record_the_columns_and_the_parameters(caplog):
    def reward(step):
        return step.realized_profit + step.mood + step.my_bonus * step.entered

    rl = {"model_reward_parameters": {"my_bonus": 1000}, "reward_scale": 2}
    rewards, _ = paid(market_with_a_column(), [1, 0, 2, 0], rl, user_reward=reward)

    assert rewards / 2 == pytest.approx([1000, 10, 20.21, 30])
    assert "cannot be compiled" not in caplog.text


def test_a_reward_reads_the_test_splits_own_rows():
    test_split = market_with_a_column().between(2, 5)

    rewards, _ = paid(test_split, [0, 0], {"reward_scale": 1}, user_reward=lambda step: step.mood)

    assert rewards.tolist() == [20, 30]


def test_a_reward_that_cannot_be_compiled_runs_as_python_and_says_why(caplog):
    def reward(step):
        return float(Fraction(int(step.mood), 4))

    rewards, _ = paid(market_with_a_column(), [0] * 4, user_reward=reward)

    assert rewards.tolist() == [0, 2.5, 5, 7.5]
    assert "runs as plain Python" in caplog.text and "Fraction" in caplog.text


@pytest.mark.parametrize("kind", ["auto", "dummy", "subproc"])
@pytest.mark.slow
def test_an_error_in_a_reward_keeps_its_traceback(kind):
    def my_faulty_reward(step):
        return 1 / (step.position - 1)

    before = workers()
    with pytest.raises(Exception, match="division by zero") as caught:
        fit(
            job_of(
                {"vec_env": kind, "n_envs": 1 if kind == "subproc" else 2},
                user_reward=my_faulty_reward,
            )
        )

    assert "return 1 / (step.position - 1)" in "".join(traceback.format_exception(caught.value))
    assert workers() == before


def test_a_nan_reward_is_named():
    market = replace(planted(), columns={"gappy": np.where(np.arange(1200) == 500, np.nan, 0.0)})

    with pytest.raises(DivergedError, match=r"The reward is nan for the step .*'row': 500"):
        fit(job_of(market=market, user_reward=lambda step: step.gappy))


def test_a_parameter_cannot_hide_a_field():
    with pytest.raises(SettingsError, match=r"two fields called \['action'\]"):
        rl = {"model_reward_parameters": {"action": 1}}
        paid(priced([1, 1]), [0], rl, user_reward=lambda step: 0.0)
