"""A portfolio in freqtrade: its user directory, a policy that trades often, and its runs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

import reinforge
from reinforge.data.generated_portfolio import CorrelatedMarket
from reinforge.policy.protocol import BookPolicy
from reinforge.policy.registry import POLICIES
from reinforge.portfolio.moment import Targets
from tests.support import two_pairs  # noqa: F401
from tests.support.freqtrade_run import UserDir

START, FIRST = pd.Timestamp("2024-01-01", tz="UTC"), pd.Timestamp("2024-02-01", tz="UTC")
HOUR, FEE, WALLET = pd.Timedelta(hours=1), 0.0005, 100_000
PAIRS = [f"{coin}/USDT:USDT" for coin in ("ADA", "DOT", "LINK", "LTC", "XRP")]
NAMES = {"strategy": "Book", "model": "Books"}

MODEL = """
import reinforge
import tests.support.portfolios


class Books(reinforge.Reinforge):
    pass
"""
STRATEGY = """
import numpy as np
from reinforge import ReinforgeStrategyBase


class Book(ReinforgeStrategyBase):
    startup_candle_count = 30

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-change"] = dataframe["close"].pct_change(8)
        dataframe["%-funding"] = self.funding_rates(dataframe, metadata["pair"]).rolling(16).sum()
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)
"""


@dataclass(frozen=True)
class Momentum(BookPolicy):
    """It holds each pair by its features, and so adds, reduces and reverses all the time."""

    kind = "Momentum"
    slope = 4

    @classmethod
    def fit(cls, panel, settings):
        return cls()

    def start(self, panel):
        def step(moment):
            scores = panel.features[moment.row].astype(np.float64).sum(axis=1)
            listed = panel.listed[moment.row]
            wanted = np.tanh(self.slope * (scores - scores[listed].mean())) * listed
            return Targets(np.where(abs(wanted - moment.weights) > 0.1, wanted, moment.weights))

        return step


class Contrarian(Momentum):
    kind = "Contrarian"
    slope = -4


POLICIES.extend([Momentum, Contrarian])


def market(pairs, seed=0, days=45):
    """Each pair's candles and funding rates, with prices in steps of 0.0001."""
    frames = CorrelatedMarket(len(pairs)).planted(START, 24 * days, seed, funding=5e-4)
    prices = dict.fromkeys(["open", "high", "low", "close"], 4)
    return {pair: frame.round(prices) for pair, frame in zip(pairs, frames, strict=True)}


def book_user(folder, frames, model_type="Momentum", body="", **limits):
    """`body` is added to the strategy's class."""
    user = UserDir(folder, list(frames), "1h", cold=False)
    user.write("strategies/Book.py", STRATEGY + body)
    user.write("freqaimodels/Books.py", MODEL)
    for pair, candles in frames.items():
        user.store(pair, candles)
    user.config["freqai"]["rl_config"] = {"model_type": model_type, "portfolio": limits or True}
    periods = {"train_period_days": 20, "backtest_period_days": 5, "activate_tensorboard": False}
    features = {"feature_parameters": {"indicator_periods_candles": [6]}}
    return user.configure(
        fee=FEE, dry_run_wallet=WALLET, stake_amount="unlimited", freqai=periods | features
    )


def timerange(first, last):
    return f"{first:%Y%m%dT%H%M}-{last:%Y%m%dT%H%M}"


def through_the_api(user, days):
    """With the candles, features and rules of the user's last backtest."""
    places = {"user_dir": user.path, "datadir": user.datadir}
    config, names = user.path / "config.json", {"strategy": "Book", "freqaimodel": "Books"}
    data = reinforge.load_dataset(config, days, **names, **places)
    return reinforge.walk_forward(data, user.config["freqai"] | {"identifier": "api"})


def orders_of(run):
    """The fills, with the net amount of each candle and pair."""
    fills = run.fills.assign(date=run.fills["date"].dt.floor("h"))
    return fills.pivot_table("amount", "date", "pair", "sum", fill_value=0.0, observed=True)


def backtested(user, days, *arguments):
    """freqtrade's trades, and our run of them."""
    trades = user.backtest(days, *arguments, **NAMES).succeeded().trades
    return trades, reinforge.load_run(user.models.name, user.path)


def replayed(user, times, *arguments):
    """The run of a bot that is started anew between each two of `times`, and its last result."""
    for first, last in pairwise(times):
        result = user.replay(timerange(first, last), *arguments, **NAMES).succeeded()
    return reinforge.load_run("live", user.path / "replay"), result
