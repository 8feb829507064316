"""A running bot's trainings: the rows of a pair or a pool, and the model that they give."""

import logging
from collections.abc import Callable
from contextlib import closing

from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.data.candles import date_of
from reinforge.data.pair import PairData
from reinforge.errors import DataError, ReinforgeError
from reinforge.freqai.inputs.downloads import DownloadError
from reinforge.freqai.live.history import CandleHistory
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.models.model import POOLED, TrainedModel
from reinforge.models.training_data import TrainingRequest
from reinforge.walkforward.walk import pool_members
from reinforge.walkforward.windows import buffered, train_seconds

logger = logging.getLogger(__name__)


class LiveTraining:
    """Only the training thread uses it."""

    def __init__(self, adapter: Adapter, notify: Callable[[str], None]) -> None:
        self._adapter, self._notify = adapter, notify
        self._strategy, self._settings = adapter.strategy, adapter.settings
        self._history = CandleHistory(adapter)
        self._unreachable: set[str] = set()  # the pool's members whose last download failed
        self._left_out: set[str] = set()

    def train(self, name: str, end: int, previous: TrainedModel | None) -> TrainedModel:
        host, settings = self._adapter.host, self._settings
        whitelist = self._strategy.dp.current_whitelist()
        members = pool_members(whitelist, settings) if name == POOLED else [name]
        self._history.keep_only({*whitelist, *members, *host.corr_pairlist})
        pairs = self._pool(members, end) if name == POOLED else [self._rows(name, end)]
        self._check_length(pairs, end)

        recipe = self._adapter.recipe.with_data(pairs, settings)
        request = TrainingRequest(name, pairs, end, recipe, previous=previous)
        host.train_timer("start")
        with closing(self._adapter.trainer):
            model = self._adapter.train(FreqaiDataKitchen(host.config, True, name), request)
        host.train_timer("stop", name)
        if host.freqai_info.get("write_metrics_to_disk"):
            host.dd.save_metric_tracker_to_disk()
        return model

    def _pool(self, members: list[str], end: int) -> list[PairData]:
        """Leave out the members that cannot be read. A failed download gets a second try first."""
        pairs, errors = [], dict[str, Exception]()
        for pair in members:
            try:
                pairs.append(self._rows(pair, end))
            except Exception as error:  # the strategy's code may fail on one pair's candles
                errors[pair] = error
        earlier = self._unreachable
        self._unreachable = {pair for pair in errors if isinstance(errors[pair], DownloadError)}
        if self._unreachable - earlier:
            raise errors[min(self._unreachable - earlier)]
        if not pairs:
            raise next(iter(errors.values()), DataError("The pairlist is empty."))
        for pair in sorted(set(errors) - self._left_out):
            message, cause = f"The pool trains without {pair}. {errors[pair]}", errors[pair]
            logger.warning(message, exc_info=None if isinstance(cause, ReinforgeError) else cause)
            self._notify(message)
        self._left_out = set(errors)
        return pairs

    def _check_length(self, pairs: list[PairData], end: int) -> None:
        """A backtest trades no pair before it has a whole training period."""
        oldest = min(pairs, key=lambda data: data.closes[0])
        minutes, period = oldest.rules.candle_minutes, train_seconds(self._settings)
        start, _ = buffered(end - period, end, self._settings, minutes)
        if (first := oldest.frame["date"].iloc[0]) >= date_of(start + 60 * minutes):
            self._history.keep_only(set())  # in case that the exchange has held some back
            raise DataError(
                f"The exchange's candles of {oldest.pair} begin on {first:%F %R}, so the training "
                f"waits until they cover the {self._settings.train_period_days} days of "
                "freqai.train_period_days."
            )

    def _rows(self, pair: str, end: int) -> PairData:
        start = end - train_seconds(self._settings)
        data = self._history.rows(pair, start, end)
        period = buffered(start, end, self._settings, data.rules.candle_minutes)
        if not len((data := data.take(data.rows_between(*period))).frame):
            raise DataError(f"The exchange has no candles of {pair} to train on.")
        return data
