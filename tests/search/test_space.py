import optuna
import pytest

from reinforge.errors import SettingsError
from reinforge.search.checks import check_searchable
from reinforge.search.space import SearchSpace
from tests.support.markets import budget_for, settings_of


def settings_with(space=None, rl=None, ppo=None, **search):
    search = {"enabled": True, "search_space": space or {}, **search}
    return settings_of(rl, ppo, rl_config_optuna=search)


def samples(settings, n_rows=6000, count=100):
    space = SearchSpace.of(settings).within(budget_for(settings, n_rows, batched=True))
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    trials = [study.ask(space.distributions) for _ in range(count)]
    return [space.settings_for(space.values(trial.params)) for trial in trials]


@pytest.mark.parametrize("space", [{}, {"n_steps": {"low": 8, "high": 10**5, "log": True}}])
@pytest.mark.parametrize("n_rows", [200, 6000])
def test_no_sample_is_too_large_for_the_budget(space, n_rows):
    drawn = samples(settings_with(space, {"n_envs": 4}, {"n_steps": 64}), n_rows)

    budgets = [budget_for(settings, n_rows, batched=True) for settings in drawn]
    assert min(budget.n_rollouts for budget in budgets) >= 8
    assert len({budget.n_steps for budget in budgets}) > 1
    assert len({budget.evaluation_interval for budget in budgets}) == 1


def test_the_config_narrows_widens_and_fixes():
    space = {
        "gamma": 0.5,
        "n_epochs": {"low": 20, "high": 40, "step": 10},
        "net_arch": ["small", {"pi": [3], "vf": [4]}],
        "turnover_penalty": {"low": 0, "high": 1},
        "my_bonus": [1, 2],
        "base_factor": [1],
    }
    drawn = samples(settings_with(space, {"model_reward_parameters": {"my_bonus": 0}}))

    assert {(settings.algo.gamma, settings.reward) for settings in drawn} == {(0.5, "pnl")}
    assert {settings.algo.n_epochs for settings in drawn} == {20, 30, 40}
    assert {settings.layers.vf for settings in drawn} == {(128, 128), (4,)}
    rewards = [settings.rl.model_reward_parameters for settings in drawn]
    assert len({reward.turnover_penalty for reward in rewards}) == 100
    assert {reward.for_user_code()["my_bonus"] for reward in rewards} == {1, 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"learnin_rate": 0.1}}, "The nearest is learning_rate"),
        ({"space": {"frame_stacking": [1, 2]}}, "not a parameter that trials may differ in"),
        ({"space": {"gamma": {"low": 0.5, "high": 2}}}, "less than or equal to 1"),
        ({"space": {"gamma": {"low": 0.9, "high": 0.5}}}, "search_space.gamma is"),
        ({"space": {"gamma": {"low": 0.9}}}, 'has "low" and "high"'),
        ({"space": {"activation_fn": ["relu", "swish"]}}, "swish"),
        ({"space": {"gamma": []}}, "search_space.gamma is"),
        ({"storage": "database", "storage_url_variable": "UNSET"}, "UNSET is not set"),
        ({"storage": "postgresql://me:hush@127.0.0.1/db"}, "is a URL, which may hold a password"),
        ({"dask_scheduler": "tcp://127.0.0.1:1"}, 'Set storage to "database"'),
    ],
)
def test_a_search_that_cannot_run_is_refused(options, message):
    with pytest.raises(SettingsError, match=message) as caught:
        check_searchable(settings_with(**options))

    assert "hush" not in str(caught.value)
