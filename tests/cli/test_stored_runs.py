"""`reinforge runs` and `reinforge promote`, on runs that the API has stored."""

import re

import numpy as np
import pytest

import reinforge
from reinforge.cli.main import main
from reinforge.models.store import newest_model, stored_models
from tests.support.freqtrade_run import UserDir, files_in
from tests.support.markets import frames

PAIRS = ["BTC/USDT", "ETH/USDT"]


@pytest.fixture
def user(tmp_path):
    return UserDir(tmp_path, PAIRS)


def backtest(user, timerange, seed=1, **settings):
    settings |= {"train_period_days": 2, "backtest_period_days": 1}
    settings |= {"model_training_parameters": {"seed": seed}}
    settings |= {"rl_config": {"train_cycles": 8, "reward": "pnl"}}
    dataset = reinforge.Dataset.from_frames(frames(PAIRS, days=6), fee=0.0005)
    return reinforge.walk_forward(dataset, settings, timerange=timerange, folder=user.models)


def trading(user, pair, root=None):
    """The fingerprint of the model that a bot on "live" would take."""
    model = newest_model(root or user.path / "models" / "live", pair, 2**40)
    return model and model.fingerprint


def test_old_runs_are_listed_for_good_and_take_bounded_space(user, capsys):
    runs = [backtest(user, "20240104-20240105", seed, runs_kept=2) for seed in range(3)]

    assert main(["runs", "--userdir", str(user.path)]) == 0

    lines = capsys.readouterr().out.splitlines()[1:]
    for run, line, is_purged in zip(runs, lines, [True, False, False], strict=True):
        assert re.search(rf"{run.id} .* 2 +{len(run.trades)} +\{run.total_return:+.2%}", line)
        assert ("purged" in line) == is_purged
    assert [path.name for path in files_in(user.models / "runs" / runs[0].id)] == ["run.json"]
    assert main(user.reinforge("promote", "live", "--run", runs[0].id)) == 2
    assert "is purged" in capsys.readouterr().err
    assert main(user.reinforge("promote", "live", "--run", runs[1].id)) == 0


def test_promote_adds_a_pair_replaces_a_model_and_goes_back(user, capsys):
    def promote(*options):
        return main(user.reinforge("promote", "live", *options))

    def in_run(run, pair):
        return trading(user, pair, user.models / "runs" / run.id)

    btc, eth = PAIRS
    first = backtest(user, "20240105-20240106")
    assert promote("--add") == 2 and promote("--pairs", btc) == 0
    assert (trading(user, btc), trading(user, eth)) == (in_run(first, btc), None)

    second = backtest(user, "20240104-20240105", seed=2)  # its models end a day earlier
    assert promote() == 2 and promote("--add") == 0 and promote("--add") == 2
    assert (trading(user, btc), trading(user, eth)) == (in_run(first, btc), in_run(second, eth))

    assert promote("--replace", "--pairs", btc) == 0
    assert trading(user, btc) == in_run(second, btc) != in_run(first, btc)

    capsys.readouterr()
    assert promote("--back") == 2 and f"no earlier model for {eth}" in capsys.readouterr().err
    assert trading(user, btc) == in_run(second, btc)
    assert promote("--back", "--pairs", btc) == 0
    assert (trading(user, btc), trading(user, eth)) == (in_run(first, btc), in_run(second, eth))
    assert len(list(user.path.glob("models/live/withdrawn/*/sub-train*"))) == 1


def test_promote_goes_back_from_a_retraining(user):
    backtest(user, "20240104-20240106", save_backtest_models=True)
    newest, before = stored_models(user.models, PAIRS[0])

    assert main(user.reinforge("promote", user.models.name, "--back")) == 0

    assert newest_model(user.models, PAIRS[0], 2**40).train_end == before.train_end
    assert not newest.folder.exists()


def test_a_model_that_stands_aside_is_promoted_only_with_consent(user, capsys):
    btc, eth = PAIRS
    candles = frames(PAIRS, days=6)
    for name in candles[eth].filter(like="%"):  # its features now tell nothing
        candles[eth][name] = np.random.default_rng(0).permutation(candles[eth][name])
    settings = {"train_period_days": 4, "backtest_period_days": 1}
    settings |= {"rl_config": {"model_type": "Planner"}}
    dataset = reinforge.Dataset.from_frames(candles, fee=0.0005)
    run = reinforge.walk_forward(
        dataset, settings, timerange="20240106-20240107", folder=user.models
    )
    assert set(run.trades["pair"]) == {btc}

    assert main(user.reinforge("promote", "live")) == 2
    refusal = capsys.readouterr().err
    assert f"training of {eth} in" in refusal and f"--pairs {btc}," in refusal
    assert not (user.path / "models" / "live").exists()

    assert main(user.reinforge("promote", "live", "--pairs", btc)) == 0
    assert main(user.reinforge("promote", "live", "--add")) == 2 and not trading(user, eth)
    assert "stands aside" not in capsys.readouterr().out
    assert main(user.reinforge("promote", "live", "--add", "--standing-aside")) == 0
    assert trading(user, eth) and re.search(f"{eth}: .* stands aside", capsys.readouterr().out)
