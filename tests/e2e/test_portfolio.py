"""A portfolio under a strategy's own rules in a backtest, and in a bot on bad days."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType

from reinforge.cli.main import main
from reinforge.portfolio.limits import BOUNDS
from tests.support.live import faults, ledger
from tests.support.portfolios import (
    FIRST,
    HOUR,
    MODEL,
    NAMES,
    PAIRS,
    STRATEGY,
    WALLET,
    backtested,
    book_user,
    market,
    timerange,
)
from tests.support.strategies import ordinary
from tests.support.timetable import USER

ADA, DOT, LINK, LTC, XRP = PAIRS
MINUTE = pd.Timedelta(minutes=1)
DAYS = "20240201-20240206"
NEUTRAL = {"max_net": 0, "max_weight": 0.4}

RULES = """
    stoploss = -0.03
    protections = [{"method": "CooldownPeriod", "stop_duration_candles": 2}]

    class HyperOpt:
        def stoploss_space():
            from freqtrade.optimize.space import Categorical
            return [Categorical([-0.03], name="stoploss")]

    def populate_entry_trend(self, dataframe, metadata):
        dataframe = super().populate_entry_trend(dataframe, metadata)
        if metadata["pair"].startswith("ADA"):
            dataframe["enter_short"] = 0
        return dataframe

    def populate_exit_trend(self, dataframe, metadata):
        dataframe = super().populate_exit_trend(dataframe, metadata)
        if metadata["pair"].startswith("DOT"):
            at_night = dataframe["date"].dt.hour < 6
            dataframe.loc[at_night, ["exit_long", "exit_short", "exit_tag"]] = 1, 1, "night"
        return dataframe

    def confirm_trade_entry(self, pair, **kwargs):
        return not pair.startswith("XRP")
"""


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    """With a fixed stake_amount, a part of the wallet, limit orders, and too few slots."""
    user = book_user(tmp_path_factory.mktemp("ruled"), market(PAIRS, 2), body=RULES, **NEUTRAL)
    user.configure(stake_amount=30_000, available_capital=WALLET / 2, max_open_trades=3)
    user.configure(enable_protections=True, order_types={"entry": "limit", "exit": "limit"})
    trades, run = backtested(user, DAYS)
    return SimpleNamespace(user=user, trades=trades, run=run)


def test_the_strategys_conditions_and_callbacks_hold(ruled):
    by_pair = dict(list(ruled.trades.groupby("pair")))

    assert set(by_pair) == {ADA, DOT, LINK, LTC} and not by_pair[ADA]["is_short"].any()
    held = ruled.run.weights[DOT] != 0
    assert held.any() and not held[(held.index - HOUR).hour < 6].any()
    assert "night" in set(by_pair[DOT]["exit_reason"])
    for trades in by_pair.values():
        assert (trades["open_date"] - trades["close_date"].shift()).min() > 2 * HOUR


def test_the_book_is_hedged_around_what_it_may_not_hold(ruled):
    run, weights = ruled.run, ruled.run.weights
    decided = run.candles.pivot(index="date", columns="pair", values="action")
    stops = ruled.trades.loc[ruled.trades["exit_reason"].str.contains("stop_loss"), "close_date"]
    # The lock that an exit brings, and a veto, are known only once the order is tried.
    surprises = ((decided != 0) & (weights == 0)).any(axis=1)

    assert len(stops) > 3 and surprises.mean() < 0.4
    assert weights[~surprises].sum(axis=1).abs().max() < 0.004
    assert (weights != 0).sum(axis=1).max() == 3
    assert 0.7 < weights.abs().sum(axis=1).max() <= 1


def test_hyperopts_workers_trade_the_same_book(ruled):
    options = ["-j", "2", "-e", "2", "--spaces", "stoploss", "--disable-param-export"]
    options += ["--hyperopt-loss", "OnlyProfitHyperOptLoss", "--timerange", DAYS]

    result = ruled.user.run("hyperopt", *options, **NAMES)

    assert result.status == 0, result.log[-5000:]
    (epochs,) = (ruled.user.path / "hyperopt_results").glob("*.fthypt")
    metrics = pd.read_json(epochs, lines=True)["results_metrics"][0]
    assert metrics["total_trades"] == len(ruled.trades)
    assert metrics["profit_total_abs"] == pytest.approx(ruled.trades["profit_abs"].sum())


VETO = """
    stoploss = -0.02

    def confirm_trade_exit(self, pair, **kwargs):
        return not pair.startswith("ADA")
"""


@pytest.fixture(scope="module")
def vetoed(tmp_path_factory):
    """In cross margin, with a detail timeframe whose first candle has the hour's whole range."""
    frames = market(PAIRS, 2)
    user = book_user(tmp_path_factory.mktemp("vetoed"), frames, body=VETO, max_gross=2, **NEUTRAL)
    for pair, hours in frames.items():
        flat = dict.fromkeys(["open", "high", "low"], hours["close"])
        halves = pd.concat([hours, hours.assign(date=hours["date"] + 30 * MINUTE, **flat)])
        halves = halves.drop(columns="funding_rate").sort_values("date", ignore_index=True)
        get_datahandler(user.datadir).ohlcv_store(pair, "30m", halves, CandleType.FUTURES)
    trades, run = backtested(user.configure(margin_mode="cross"), DAYS, "--timeframe-detail=30m")
    return SimpleNamespace(trades=trades, run=run)


def test_a_leg_whose_exit_is_refused_is_hedged_at_the_next_decision(vetoed):
    weights = vetoed.run.weights.iloc[:-1]
    decided = vetoed.run.candles.pivot(index="date", columns="pair", values="action").iloc[:-1]
    is_refused = (weights[ADA] != 0) & (decided[ADA] * weights[ADA] <= 0)
    is_news = is_refused & ~is_refused.shift(fill_value=False)

    net = weights.sum(axis=1).abs()
    assert (is_refused & ~is_news).sum() > 10 and net[is_news].max() > 0.1
    assert net[~is_news].max() < 0.004


def test_a_leg_that_is_stopped_in_a_detail_candle_waits_for_the_next_decision(vetoed):
    trades = vetoed.trades

    assert (trades["close_date"] == trades["open_date"]).sum() > 3
    assert (trades["open_date"].dt.minute == 0).all()


def at(hours):
    return f"{FIRST + hours * HOUR:%F %R}"


def positions_of(user, hours):
    """The exchange's own amounts, near the end of each candle's first loops."""
    fills = ledger(user, "fill")
    amounts = fills["amount"] * fills["side"]
    held = amounts.groupby([fills["time"], fills["pair"]]).sum().unstack(fill_value=0.0).cumsum()
    times = FIRST + HOUR * np.array(hours) + 29 * MINUTE
    return held.reindex(times, method="ffill").set_axis(hours).round(6)


@pytest.fixture(scope="module")
def bad_day(tmp_path_factory):
    """A bot that trains its own model, and holds a dollar-neutral book with real limits."""
    frames = market(PAIRS, 3)
    user = book_user(tmp_path_factory.mktemp("bad day"), frames, body=USER, **NEUTRAL)
    by_hand = {"10:30": [("exit", XRP, 1)], "18:30": [("blacklist", LTC, 0)]}
    user.configure(user=by_hand, force_entry_enable=True)
    # With the usual hour, whether a reload comes just before a decision depends on the machine.
    user.configure(exchange={"markets_refresh_interval": 10_000})
    user.configure(freqai={"rl_config": {"manual_hold_candles": 2}})
    script = faults(
        user,
        {"kind": "reject", "pair": ADA, "start": at(1), "end": at(4)},
        {"kind": "partial", "pair": LINK, "share": 0.3, "start": at(7), "end": at(8)},
        {"kind": "late_candle", "pair": LTC, "start": at(9), "end": at(9.05)},
        {"kind": "halt", "pair": LINK, "start": at(13.5), "end": at(15.5)},
        {"kind": "delisting", "pair": DOT, "start": at(17.5)},
    )
    period = timerange(FIRST + HOUR, FIRST + 21 * HOUR + 20 * MINUTE)
    result = user.replay(period, *script, "--loops=2", **NAMES).succeeded()
    opens = pd.DataFrame({pair: frame.set_index("date")["open"] for pair, frame in frames.items()})
    hours = list(range(2, 22))
    weights = positions_of(user, hours) * opens.loc[FIRST + HOUR * np.array(hours)].values / WALLET
    return SimpleNamespace(user=user, result=result, weights=weights)


def test_a_leg_that_is_refused_cut_short_or_closed_is_hedged_at_the_next_decision(bad_day):
    weights = bad_day.weights
    # In these the refusal, the partial fill, the halt and the delisting are news.
    surprises = [2, 7, 14, 18]

    net = weights.sum(axis=1).abs()
    assert net.drop(surprises).max() < 0.004 and (net[surprises] > 0.01).all()
    assert weights.abs().sum(axis=1).min() > 0.7 and weights.abs().sum(axis=1).max() < 1.01
    assert weights.loc[3, ADA] == 0 and weights.loc[4, ADA] != 0
    assert len(ledger(bad_day.user, "refusal")) == 1
    assert (weights.loc[11:12, XRP] == 0).all() and weights.loc[14, XRP] != 0  # the user's exit
    assert weights.loc[17, DOT] != 0 and (weights.loc[18:, DOT] == 0).all()
    assert " - ERROR - " not in bad_day.result.log


def test_a_pair_that_leaves_the_pairlist_is_closed(bad_day):
    trades = bad_day.result.trades

    assert bad_day.weights.loc[18, LTC] != 0 and (bad_day.weights.loc[20:, LTC] == 0).all()
    assert trades.loc[trades["pair"] == LTC, "exit_reason"].iloc[-1] == "pairlist"


def ordered(user):
    """The bot's orders, each with its candle, and whether it makes a position larger."""
    trades = user.live_table("trades").set_index("id")
    orders = user.live_table("orders", "order_date").sort_values("id")
    is_short = trades["is_short"][orders["ft_trade_id"]].to_numpy() == 1
    grows = (orders["side"] == "sell") == is_short
    return orders.assign(candle=orders["order_date"].dt.floor("h"), grows=grows)


def test_the_bot_waits_for_a_late_candle_and_reduces_before_it_adds(bad_day):
    orders = ordered(bad_day.user).query("ft_order_tag.notna() and ft_order_tag != 'force_exit'")

    assert (orders.groupby("candle")["grows"].is_monotonic_increasing).all()
    assert not orders.duplicated(["candle", "ft_pair", "grows"]).any()
    late = orders[orders["candle"] == FIRST + 9 * HOUR]
    assert LTC in set(late["ft_pair"]) and late["order_date"].dt.minute.between(3, 4).all()
    assert set(orders["ft_order_tag"]) <= {"policy", "pairlist", *BOUNDS}


def test_on_spot_with_limit_orders_that_rest_a_pair_that_joins_and_a_model_that_expires(tmp_path):
    frames = market([pair.partition(":")[0] for pair in PAIRS[:4]], 4)
    *_, joiner = frames
    user = book_user(tmp_path, frames, max_gross=0.6, max_weight=0.4)
    same_side = {"price_side": "same"}
    user.configure(order_types={"entry": "limit", "exit": "limit"})
    user.configure(entry_pricing=same_side, exit_pricing=same_side)
    user.configure(freqai={"expiration_hours": 12})

    user.pairs.remove(joiner)
    user.replay(timerange(FIRST + HOUR, FIRST + 5.4 * HOUR), **NAMES).succeeded()
    user.pairs.append(joiner)
    result = user.replay(timerange(FIRST + 5.5 * HOUR, FIRST + 14.9 * HOUR), **NAMES)

    sent = ledger(user, "order").drop_duplicates("id")
    sent["candle"] = sent["time"].dt.floor("h")
    assert not sent.duplicated(["candle", "pair"]).any() and set(sent["type"]) == {"LIMIT"}
    orders = user.live_table("orders", "order_date", "order_update_date")
    assert (orders["status"] == "canceled").sum() >= 2
    assert (orders["order_update_date"] - orders["order_date"]).max() < HOUR + MINUTE
    assert sent.query("pair == @joiner")["candle"].min() > FIRST + 5 * HOUR
    # An addition waits for the resting reduction that makes room for it.
    fills = ledger(user, "fill").assign(bought=lambda each: each["amount"] * each["side"])
    held = fills.pivot_table("bought", "time", "pair", "sum", fill_value=0.0).cumsum()
    values = held * fills.pivot_table("price", "time", "pair").ffill()
    assert 0.55 < values.sum(axis=1).max() / WALLET < 0.61
    trades = result.succeeded().trades
    assert not trades["is_open"].any() and "no_model" in set(trades["exit_reason"])
    assert " - ERROR - " not in result.log and ledger(user, "refusal").empty


def test_init_writes_an_example_that_check_accepts(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    places = ["--config", str(tmp_path / "config.portfolio.json"), "--userdir", str(tmp_path)]

    assert main(["check", *places, "--strategy", "PortfolioStrategy"]) == 0


ANOTHER_BASE = ordinary(can_short=True).replace("class Ordinary", "class Book")
OWN_LEVERAGE = STRATEGY + "    def leverage(self, **kwargs):\n        return 5\n"
OWN_PREDICT = MODEL + "    def predict(self, *args):\n        return super().predict(*args)\n"
SPOT = {"trading_mode": "spot", "margin_mode": ""}


@pytest.mark.parametrize(
    ("config", "limits", "source", "cure"),
    [
        ({}, {}, ANOTHER_BASE, "Derive it from reinforge.ReinforgeStrategyBase"),
        ({}, {}, OWN_LEVERAGE, "ReinforgeStrategyBase's leverage"),
        ({}, {}, OWN_PREDICT, "Remove that method"),
        ({"max_open_trades": 1}, {}, STRATEGY, "Set it to the number of pairs"),
        ({"position_adjustment_enable": False}, {}, STRATEGY, "needs position_adjustment_enable"),
        (SPOT, {"max_gross": 2}, STRATEGY, 'set trading_mode to "futures"'),
        (SPOT, {"max_net": 0}, STRATEGY, 'set trading_mode to "futures"'),
    ],
    ids=["base", "leverage", "predict", "slots", "adjustments", "levered spot", "neutral spot"],
)
def test_check_refuses_what_cannot_work(tmp_path, capsys, config, limits, source, cure):
    pairs = [pair.partition(":")[0] if config is SPOT else pair for pair in PAIRS[:2]]
    user = book_user(tmp_path, market(pairs, days=1), **limits).configure(**config)
    user.write("freqaimodels/Books.py" if source is OWN_PREDICT else "strategies/Book.py", source)

    assert main(user.reinforge("check", "--strategy", "Book", "--freqaimodel", "Books")) == 2
    assert cure in capsys.readouterr().err
