"""An ordinary strategy's orders, worked by the real backtester and by a bot that is restarted."""

import numpy as np
import pandas as pd

import reinforge
from reinforge.cli.main import main
from tests.support.agreement import dataset_of
from tests.support.live import DAY, LIKE_A_BACKTEST, TWO_LOOPS

STAKE, LEVERAGE, N, LEAST = 10_000, 2, 5, 0.05
CANDLE = pd.Timedelta(minutes=5)

# Its crossings often come before the last order is over.
CROSSING = """
import numpy as np
from reinforge import ReinforgeStrategyBase


class Crossing(ReinforgeStrategyBase):
    stoploss = -0.016
    startup_candle_count = 20

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-volume"] = np.log(dataframe["volume"]).where(dataframe["date"].dt.minute != 35)
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)

    def populate_indicators(self, dataframe, metadata):
        dataframe["up"] = (dataframe["close"].diff(12) > 0).astype(int).diff()
        return super().populate_indicators(dataframe, metadata)

    def populate_entry_trend(self, df, metadata):
        df.loc[df["up"] > 0, ["enter_long", "enter_tag"]] = 1, "rises"
        df.loc[df["up"] < 0, ["enter_short", "enter_tag"]] = 1, "falls"
        return df

    def populate_exit_trend(self, df, metadata):
        df.loc[df["up"] < 0, ["exit_long", "exit_tag"]] = 1, "turned"
        df.loc[df["up"] > 0, ["exit_short", "exit_tag"]] = 1, "turned"
        return df
"""


def backtested_orders(trades):
    """Each order, with the signed share of the stake before it and after it."""
    rows = []
    for trade in trades.itertuples():
        amount = cost = 0
        unit = (-1 if trade.is_short else 1) * STAKE * LEVERAGE
        for order in trade.orders:
            before, change = cost, order["amount"] * (1 if order["ft_is_entry"] else -1)
            cost += change * (order["safe_price"] if change > 0 else cost / amount)
            amount += change
            date = pd.Timestamp(order["order_filled_timestamp"], unit="ms", tz="UTC")
            is_slice = order is not trade.orders[-1] or trade.exit_reason == "turned"
            facts = order["ft_order_side"], order["amount"], before / unit, cost / unit, is_slice
            rows.append((trade.pair, date, *facts))
    columns = ["pair", "date", "side", "amount", "before", "after", "is_slice"]
    return pd.DataFrame(rows, columns=columns).sort_values(["pair", "date"], kind="stable")


def test_freqtrades_orders_are_the_simulators(user_dir, capsys):
    user = user_dir(["BTC/USDT:USDT", "ETH/USDT:USDT"])
    user.write("strategies/Crossing.py", CROSSING)
    rl = {"action_space": "execution", "execution_candles": N, "leverage": LEVERAGE}
    rl |= {"impact": 1, "max_volume_share": 0.15, "dead_band": LEAST, "pool_pairs": True}
    user.configure(freqai={"rl_config": rl | {"train_cycles": 6}, "backtest_period_days": 0.5})

    result = user.backtest(DAY, strategy="Crossing").succeeded()

    assert result.log.count("so the agent works the orders") == 2
    trades, orders = result.trades, backtested_orders(result.trades)
    assert set(trades["enter_tag"]) == {"rises", "falls"}
    assert {"turned", "stop_loss", "trailing_stop_loss"} <= set(trades["exit_reason"])
    data = dataset_of(user, DAY, "Crossing")
    ours = reinforge.walk_forward(data, user.config["freqai"])
    ordered = trades.sort_values(["open_date", "pair"], ignore_index=True)
    for column in ("pair", "open_date", "close_date", "is_short"):
        assert ours.trades[column].tolist() == ordered[column].tolist()
    np.testing.assert_allclose(ours.trades["profit_abs"], ordered["profit_abs"] / STAKE, atol=1e-6)
    candles = ours.candles.set_index(["pair", "date"])
    opens = pd.concat({pair: rows.set_index("date")["open"] for pair, rows in data.frames.items()})
    amounts = candles["held"].abs() / opens.loc[candles.index].to_numpy() * STAKE
    before = amounts.groupby("pair").shift(fill_value=0) * (candles["side"] != 0)
    simulated = (amounts - before).abs().loc[lambda change: change > 1e-6]
    last = ours.candles["date"].max()  # on which whatever is open is sold at once
    simulated = simulated.drop(last, level="date")
    slices = orders[orders["is_slice"] & (orders["date"] < last)].set_index(["pair", "date"])
    assert simulated.index.tolist() == slices.index.tolist() and len(slices) > 150
    np.testing.assert_allclose(simulated, slices["amount"], rtol=1e-5)

    # None is too small or overfilled, and each is done by its deadline.
    assert (slices["after"] - slices["before"]).abs().min() >= LEAST
    assert orders["after"].abs().max() <= 1 + 1e-9
    n_finished = 0
    for pair, frame in data.frames.items():
        own, crossings = orders[orders["pair"] == pair], frame[frame["up"].abs() > 0]
        crossings = crossings.assign(later=crossings["date"].shift(-1))
        for date, side, later in crossings[["date", "up", "later"]].itertuples(index=False):
            span = own[own["date"].between(date + CANDLE, date + 2 * N * CANDLE)]
            if later >= date + 2 * N * CANDLE and len(span) and span["is_slice"].all():
                n_finished += 1
                assert abs(span["after"].iloc[-1] - side) < 1e-6
    assert n_finished > 5
    stored = reinforge.load_run(user.models.name, user.path).orders
    np.testing.assert_allclose(stored["worked"], ours.orders["worked"], atol=1e-3)
    assert main(["report", user.models.name, "--userdir", str(user.path)]) == 0
    assert "basis points over TWAP" in " ".join(capsys.readouterr().out.split())

    # The bot is stopped within a candle, between two slices of an exit.
    start, end = pd.Timestamp("2024-01-06 00:05Z"), pd.Timestamp("2024-01-06 03:00Z")
    expected = orders[orders["date"] < end]
    selling = expected[expected["after"].abs().between(LEAST, expected["before"].abs())]
    pause = selling["date"].min() + pd.Timedelta(minutes=1)
    user.configure(freqai={"rl_config": {"freeze_model": True}})
    for since, until in (start, pause), (pause, end):
        period = f"{since:%Y%m%dT%H%M}-{until:%Y%m%dT%H%M}"
        user.replay(period, LIKE_A_BACKTEST, TWO_LOOPS, strategy="Crossing").succeeded()

    live = user.live_table("orders", "order_filled_date").sort_values(["ft_pair", "id"])
    dates = live["order_filled_date"].dt.floor("5min")
    assert list(zip(live["ft_pair"], dates, live["ft_order_side"], strict=True)) == list(
        zip(expected["pair"], expected["date"], expected["side"], strict=True)
    )
    np.testing.assert_allclose(live["filled"], expected["amount"], rtol=1e-4)
    bot = reinforge.load_run(user.models.name, user.path / "replay", "live").orders
    both = bot.merge(stored, on=["pair", "date"])
    assert len(both) == len(bot) > 2
    np.testing.assert_allclose(both["twap_x"], both["twap_y"], atol=0.01)
