"""One backtest, walk forward or bot's run: what it was, and what it traded."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from reinforge.io.documents import Document
from reinforge.io.files import pair_slug
from reinforge.records.training import TrainingRecord


class RunInfo(Document):
    id: str
    kind: Literal["backtest", "live"]
    started: float  # a timestamp
    complete: bool = False
    strategy: str = ""
    timerange: str = ""
    settings: dict[str, Any] = {}  # the `freqai` section, as far as Reinforge reads it
    pairs: list[str] = []
    # Whose trades they are. The simulator's have a wallet of one stake for each pair.
    source: Literal["freqtrade", "simulator"] = "freqtrade"
    charges_slippage: bool = False  # whether its gains are after `rl_config.slippage`
    wallet: float = 1.0  # at the start, in `currency`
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

    def by_pair(self, column: str, missing: float = 0.0) -> pd.DataFrame:
        """Return one column as dates by pairs, with `missing` where it is not known."""
        dates, places = self._calendar
        values = np.full((len(places), len(dates)), np.nan)
        for own, place, rows in zip(values, places, self.candles.values(), strict=True):
            own[place] = rows.get(column, np.nan)
        values[np.isnan(values)] = missing
        return pd.DataFrame(values.T, dates, list(self.candles))

    @cached_property
    def _calendar(self) -> tuple[pd.DatetimeIndex, list[np.ndarray]]:
        """The dates of all pairs, and where among them each pair's candles are."""
        own = [pd.DatetimeIndex(rows["date"]) for rows in self.candles.values()]
        dates = own[0].append(own[1:]).unique().sort_values()
        return dates, [dates.get_indexer(each) for each in own]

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
        return self.by_pair("impact") * self.by_pair("traded") ** 1.5 / self.info.wallet

    @cached_property
    def uncharged_costs(self) -> pd.DataFrame:
        """The costs that the user states and the gains leave out, as `shares` are."""
        rate = 0.0 if self.info.charges_slippage else self.slippage_rate
        return rate * self.shares("traded") + self.impact * (self.info.kind != "live")

    @cached_property
    def net_gains(self) -> pd.Series:
        """As `gains`, after slippage and modelled impact. The verdict judges these."""
        return self.gains - self.uncharged_costs.sum(axis=1)

    def candles_of(self, record: TrainingRecord) -> pd.DataFrame:
        """Return the candles that the record's model decided on, of one pair or of all."""
        tables = (
            [self.candles[record.pair]] if record.pair in self.candles else self.candles.values()
        )
        return pd.concat([rows[rows["window"] == record.window] for rows in tables])

    def only(self, pairs: Sequence[str]) -> "Run":
        """Return the part of the run that these pairs made, on their share of the wallet."""
        wallet = self.info.wallet * len(pairs) / len(self.candles)
        return replace(
            self,
            info=self.info.model_copy(update={"wallet": wallet, "pairs": list(pairs)}),
            candles={pair: self.candles[pair] for pair in pairs},
            trades=self.trades[self.trades["pair"].isin(pairs)],
            records=[
                each for each in self.records if each.pair in pairs or each.pair not in self.candles
            ],
        )
