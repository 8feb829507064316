"""One backtest, walk forward or bot's run: what it was, and what it traded."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from reinforge.io.documents import Document
from reinforge.io.files import pair_slug
from reinforge.portfolio.costs import Costs
from reinforge.records.fills import join_fills
from reinforge.records.ledger import Ledger
from reinforge.records.trades import join_trades
from reinforge.records.training import TrainingRecord

LEAST_CAPITAL = 1e-3  # of the starting wallet, so that a ruined run still has returns


class RunInfo(Document):
    id: str
    kind: Literal["backtest", "live"]
    started: float  # a timestamp
    complete: bool = False
    strategy: str = ""
    timerange: str = ""
    settings: dict[str, Any] = {}  # the `freqai` section, as far as Reinforge reads it
    pairs: list[str] = []
    # Whose trades they are. Outside a portfolio, the simulator's wallet is a stake for each pair.
    source: Literal["freqtrade", "simulator"] = "freqtrade"
    charges_slippage: bool = False  # whether its gains are after `rl_config.slippage`
    wallet: float = 1.0  # at the start, in `currency`
    untradable: float = 0.0  # what tradable_balance_ratio leaves out of a bot's `wallet`
    stake: float = 1.0
    currency: str = "stakes"
    features: list[str] = []  # without the name of the pair that each belongs to
    leaks: list[str] = []  # the features and the strategy's conditions that see the future
    unchecked: str = ""  # why a look-ahead is suspected or was not ruled out; it bars "An edge"
    given_features: bool = False  # they came as finished columns, which cannot be computed again
    purged: bool = False  # only this description is left
    n_trades: int = 0
    total_return: float = 0.0  # as a share of `wallet`
    n_records: int = 0
    skipped: list[str] = []  # a message for each window without a model
    unfollowed_candles: int = 0  # on which a bot would have given other signals
    alarms: list[str] = []  # a sentence for each time that the edge alarm sounded
    cautions: list[str] = []  # a sentence for each fault found in the candles or the features

    @classmethod
    def starting(cls, strategy: str = "", **facts: Any) -> "RunInfo":
        """Describe a backtest that begins now."""
        now = time.time()
        parts = (
            time.strftime("%Y%m%d-%H%M%S", time.gmtime(now)),
            pair_slug(strategy),
            uuid.uuid4().hex[:4],
        )
        return cls(
            id="-".join(filter(None, parts)),
            kind="backtest",
            started=now,
            strategy=strategy,
            **facts,
        )


@dataclass(frozen=True, eq=False)
class Run:
    identifier: str
    info: RunInfo
    candles: dict[str, pd.DataFrame]  # by pair; see `records.candles`
    trades: pd.DataFrame  # see `records.trades`
    records: list[TrainingRecord]  # of the models that traded in it
    fills: pd.DataFrame | None = None  # see `records.fills`; earlier releases kept none

    @classmethod
    def of(
        cls,
        identifier: str,
        info: RunInfo,
        ledgers: Mapping[str, Ledger],
        records: list[TrainingRecord],
    ) -> "Run":
        """Make a run of each pair's ledger."""
        candles = {pair: ledger.candles for pair, ledger in ledgers.items()}
        trades = join_trades(ledger.trades for ledger in ledgers.values())
        fills = join_fills(ledger.fills for ledger in ledgers.values())
        return cls(identifier, info, candles, trades, records, fills)

    @property
    def is_portfolio(self) -> bool:
        """Whether it sized all positions by its equity, and so compounded."""
        return is_portfolio(self.info.settings)

    def by_pair(self, column: str, missing: float = 0.0) -> pd.DataFrame:
        """Return one column as dates by pairs, with `missing` where it is not known."""
        dates, places = self._calendar
        values = np.full((len(places), len(dates)), np.nan)
        for own, place, rows in zip(values, places, self.candles.values(), strict=True):
            own[place] = rows.get(column, np.nan)
        values[np.isnan(values)] = missing
        return pd.DataFrame(values.T, dates, list(self.candles), copy=False)

    @cached_property
    def _calendar(self) -> tuple[pd.DatetimeIndex, list[np.ndarray | slice]]:
        """The dates of all pairs, and where among them each pair's candles are."""
        own = [pd.DatetimeIndex(rows["date"]) for rows in self.candles.values()]
        dates = own[0]
        for each in own[1:]:
            dates = dates if each.equals(dates) else dates.union(each)
        return dates, [
            slice(None) if each.equals(dates) else dates.get_indexer(each) for each in own
        ]

    def shares(self, column: str) -> pd.DataFrame:
        """As `by_pair`, for a column of money, as a share of the starting wallet."""
        return self.by_pair(column) / self.info.wallet

    @cached_property
    def gains(self) -> pd.Series:
        """Each candle's gain, as a share of the starting wallet."""
        return self.shares("gain").sum(axis=1)

    @property
    def slippage_rate(self) -> float:
        """What the user expects each fill to cost. A bot's fills have paid the real cost."""
        stated = self.info.settings.get("rl_config", {}).get("slippage", 0.0)
        return 0.0 if self.info.kind == "live" else stated

    @cached_property
    def impact(self) -> pd.DataFrame:
        """The fills' modelled impact, as `shares` are. No run's gains include it."""
        return (
            Costs(impact=self.by_pair("impact")).impact_cost(self.by_pair("traded"))
            / self.info.wallet
        )

    @cached_property
    def uncharged_costs(self) -> pd.DataFrame:
        """The costs that the user states and the gains leave out, as `shares` are."""
        rate = 0.0 if self.info.charges_slippage else self.slippage_rate
        slipped = Costs(slippage=rate).slipped(self.shares("traded"))
        return slipped + self.impact * (self.info.kind != "live")

    @cached_property
    def charged_slippage(self) -> pd.DataFrame:
        """The slippage that the user states and the gains include, as `shares` are."""
        rate = self.slippage_rate if self.info.charges_slippage else 0.0
        return Costs(slippage=rate).slipped(self.shares("traded"))

    @cached_property
    def slippage(self) -> pd.DataFrame:
        """That, and what orders at the open paid over the open's price."""
        slipped = self.by_pair("slipped", missing=np.nan) / self.info.wallet
        return slipped.fillna(self.charged_slippage)

    @cached_property
    def net_shares(self) -> pd.DataFrame:
        """Each pair's gain after slippage and modelled impact, as `shares` are."""
        return self.shares("gain") - self.uncharged_costs

    @cached_property
    def net_gains(self) -> pd.Series:
        """As `gains`, after slippage and modelled impact. The verdict judges these."""
        return self.net_shares.sum(axis=1)

    @cached_property
    def capital(self) -> pd.Series:
        """What each candle's return is measured on, as a share of the starting wallet.

        It is 1 with fixed stakes, and a portfolio's equity before the candle.
        """
        if not self.is_portfolio:
            return pd.Series(1.0, self.gains.index)
        return (1 + self.net_gains.cumsum()).shift(fill_value=1.0).clip(lower=LEAST_CAPITAL)

    @cached_property
    def net_returns(self) -> pd.Series:
        """`net_gains` as a share of `capital`. Ratios and tests are of these."""
        return self.net_gains / self.capital

    @cached_property
    def weights(self) -> pd.DataFrame:
        """The signed share of equity in each pair, after the orders at each candle's open."""
        equity = 1 + self.gains.cumsum() - self.gains + self.shares("gain_at_open").sum(axis=1)
        equity += self.info.untradable / self.info.wallet  # a backtest's wallet includes it
        return self.shares("held").div(equity.where(equity > 0), axis=0)

    @cached_property
    def lacks(self) -> list[str]:
        """What an earlier release did not record, for all of the run or for its start."""
        old = [rows for rows in self.candles.values() if _is_missing(rows, "slipped")]
        lacking = ["fills", "trades' amounts and fees", "forecasts"] * bool(old)
        return lacking + ["funding apart from prices"] * any(
            _is_missing(rows, "funding") for rows in old
        )

    def candles_of(self, record: TrainingRecord) -> pd.DataFrame:
        """Return the candles that the record's model decided on, of one pair or of all."""
        pairs = [record.pair] if record.pair in self.candles else self.candles
        places = ((pair, self._windows[pair].get(record.window, [])) for pair in pairs)
        return pd.concat([self.candles[pair].take(rows) for pair, rows in places])

    @cached_property
    def _windows(self) -> dict[str, dict]:
        """By pair and window, the numbers of its rows."""
        return {pair: rows.groupby("window").indices for pair, rows in self.candles.items()}

    def only(self, pairs: Sequence[str]) -> "Run":
        """Return the part of the run that these pairs made, on their share of the wallet."""
        wallet = self.info.wallet * len(pairs) / len(self.candles)
        return replace(
            self,
            info=self.info.model_copy(update={"wallet": wallet, "pairs": list(pairs)}),
            candles={pair: self.candles[pair] for pair in pairs},
            trades=self.trades[self.trades["pair"].isin(pairs)],
            fills=None if self.fills is None else self.fills[self.fills["pair"].isin(pairs)],
            records=[
                each for each in self.records if each.pair in pairs or each.pair not in self.candles
            ],
        )


def is_portfolio(settings: Mapping[str, Any]) -> bool:
    """`settings` is a stored `freqai` section."""
    return settings.get("rl_config", {}).get("portfolio") not in (None, False)


def _is_missing(candles: pd.DataFrame, column: str) -> bool:
    return column in candles and bool(candles[column].isna().any())
