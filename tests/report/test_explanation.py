"""Why a position was held, from a stored run, on a market where one feature tells."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.portfolio_markets import MARKETS
from reinforge.cli.main import main

FEE, SMALL = 0.0005, {"pairs": 4, "features": 8, "train_days": 30, "trade_days": 6}
BOOK = replace(MARKETS["relative"], strength=0.15, funding=0.0003, **SMALL).generate(0)
PAIR = BOOK.pairs[0]
KINDS = {
    "portfolio": {"portfolio": {"max_weight": 0.02}},
    "pairs": {"model_type": "Planner", "pool_pairs": True},
}


@pytest.fixture(scope="module")
def user_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    data = reinforge.Dataset.from_frames(BOOK.frames, FEE, can_short=True)
    for name, rl in KINDS.items():
        config = {"train_period_days": 30, "backtest_period_days": 3, "rl_config": rl}
        config["activate_tensorboard"] = False
        reinforge.walk_forward(data, config, folder=folder / "models" / name)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_the_forecast_is_split_by_the_features_of_the_close_before(user_dir, kind):
    run = reinforge.load_run(kind, user_dir)
    candles = run.candles.query("pair == @PAIR").set_index("date").iloc[:-1:4]

    found = [run.explain(PAIR, date + pd.Timedelta(minutes=20)) for date in candles.index]

    parts = pd.DataFrame([each.by_feature for each in found], candles.index).fillna(0.0)
    np.testing.assert_allclose(parts.sum(axis=1), candles["forecast"], rtol=1e-4, atol=1e-9)
    sizes = parts.abs().mean()
    assert sizes.get("other features", 0) < 0.05 * sizes.max()
    # The planted drift follows one feature, less its mean over the pairs.
    feature = pd.DataFrame(
        {pair: own.set_index("date")[sizes.idxmax()] for pair, own in BOOK.frames.items()}
    )
    seen = feature[PAIR] - feature.mean(axis=1) * (kind == "portfolio")
    earlier, same = (
        own.reindex(parts.index).corr(parts[sizes.idxmax()]) for own in (seen.shift(), seen)
    )
    assert earlier > max(0.9, same)
    assert [each.weight for each in found] == run.weights.loc[candles.index, PAIR].tolist()
    assert [each.cost for each in found] == pytest.approx([FEE] * len(found))
    assert np.isfinite([each.risk for each in found]).all()
    assert ("funding" in parts) == (kind == "portfolio")


def test_it_names_the_limit_that_bound(user_dir):
    book, pairs = (reinforge.load_run(kind, user_dir) for kind in KINDS)
    traded = book.candles.query("fees > 0")
    sizes = traded["action"].abs()

    capped, free = (
        {book.explain(*row).bound for row in own[["pair", "date"]].head(10).to_numpy()}
        for own in (traded[sizes > 0.0195], traded[sizes < 0.015])
    )

    assert "max_weight" in capped - free
    agreeing = pairs.candles.query("held * forecast > 0").iloc[0]
    assert pairs.explain(agreeing["pair"], agreeing["date"]).bound == "stake"


def test_the_command_says_it_with_the_last_fill(user_dir, capsys):
    run = reinforge.load_run("portfolio", user_dir)
    fill = run.fills.query("pair == @PAIR").iloc[0]
    command = ["explain", "--userdir", str(user_dir), "-i", "portfolio"]

    assert main([*command, PAIR, f"{fill['date']:%FT%R}"]) == 0

    said = capsys.readouterr().out
    assert said == f"{run.explain(PAIR, fill['date'])}\n" and "%-feature_" in said
    assert f"{abs(run.weights.loc[fill['date'], PAIR]):.2%} of equity" in said
    assert f"{abs(fill['amount']):.6g} at {fill['price']:.6g} ({fill['reason']})" in said
    for arguments, cure in (
        ([PAIR.lower()], "It has "),
        ([PAIR[:-1]], f"Did you mean {PAIR}?"),
        ([PAIR, "1999-01-01"], "Its candles run from"),
        ([PAIR, "2100-01-01"], "Its candles run from"),
        ([PAIR, "teatime"], "Write it like"),
    ):
        assert main([*command, *arguments]) == 2
        assert cure in capsys.readouterr().err
