"""The walk forward through one pair's windows.

It stands in for FreqAI's own loop, which hides failed trainings, gives a window no earlier rows,
and reuses cached predictions whatever made them.
"""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from freqtrade.configuration import TimeRange
from freqtrade.enums import RunMode
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.strategy import IStrategy

from reinforge.agents.actor import MEMORY_PERIOD
from reinforge.errors import ReinforgeError
from reinforge.freqai.candles import PRICES, read_candles
from reinforge.freqai.dataset import feature_values
from reinforge.freqai.fingerprint import digest
from reinforge.freqai.ledger import Ledger
from reinforge.freqai.past import Past
from reinforge.freqai.predictions import load_predictions, save_predictions
from reinforge.freqai.recording import describe_backtest
from reinforge.freqai.rules import backtester_rules
from reinforge.freqai.store import ModelFiles, TrainedModel
from reinforge.freqai.user_code import reward_columns
from reinforge.records.trading import forget_backtest, save_backtest

if TYPE_CHECKING:
    from reinforge.freqai.model import Reinforge

logger = logging.getLogger(__name__)


class WalkForward:
    def __init__(
        self, host: "Reinforge", candles: pd.DataFrame, dk: FreqaiDataKitchen, strategy: IStrategy
    ) -> None:
        self._host, self._dk, self._strategy, self._pair = host, dk, strategy, dk.pair
        self._settings = host._settings
        frame = dk.use_strategy_to_populate_indicators(
            strategy, prediction_dataframe=candles, pair=self._pair
        )
        self._frame = dk.remove_special_chars_from_feature_names(frame)
        self._candles = read_candles(frame, host._ticks[self._pair], self._pair)
        host._funding[self._pair].add_to(self._candles, frame["date"])
        self._first_traded = _first_traded_row(strategy)
        self._candles["usable"][: self._first_traded] = False
        self._rules = backtester_rules(strategy, self._pair, self._settings.rl)
        self._ledger = Ledger(self._candles, self._rules)
        # For each row: the model that acts on it, and whether it could.
        self._windows = np.zeros(len(frame), dtype=np.int64)
        self._usable = np.zeros(len(frame), dtype=np.bool_)

    def run(self) -> None:
        """Leave the pair's predictions in the data kitchen."""
        host, dk, skipped = self._host, self._dk, []
        host.dd.model_dictionary.pop(self._pair, None)
        windows = list(zip(dk.training_timeranges, dk.backtesting_timeranges, strict=True))
        for number, (training, trading) in enumerate(windows, start=1):
            rows = self._rows(trading)
            if rows.stop <= max(rows.start, self._first_traded):
                continue
            host.log_backtesting_progress(training, self._pair, number, len(windows))
            try:
                predictions = self._predictions(training, rows)
            except Exception as error:
                failure = _describe_failure(self._pair, trading, error)
                if not self._settings.rl.skip_failed_windows:
                    self._record(last_row=rows.start)
                    raise ReinforgeError(
                        f"{failure}\nFinished windows are kept. To go on without such windows, "
                        "set freqai.rl_config.skip_failed_windows."
                    ) from error
                skipped.append(failure)
                continue
            self._follow(predictions, rows, int(training.stopts))
            dk.append_predictions(predictions)
        host._skipped_windows += skipped
        if not dk.full_df.empty:
            host.backtesting_fit_live_predictions(dk)
            dk.fill_predictions(self._frame)
            self._record(last_row=len(self._frame) - 1)
        elif skipped:
            forget_backtest(host.full_path, self._pair)
            every_row = slice(0, len(self._frame))
            host.dd.return_null_values_to_strategy(self._with_targets(every_row), dk)
        else:
            raise ReinforgeError(
                f"{self._pair} has no candles to trade after its first training period. "
                "Download more of them, or take the pair out of the whitelist."
            )

    def _follow(self, predictions: pd.DataFrame, rows: slice, window: int) -> None:
        self._windows[rows], self._usable[rows] = window, predictions["do_predict"] == 1
        orders = predictions[self._dk.label_list[0]].to_numpy()
        if not self._rules.sized:
            orders = self._host._orders[orders.astype(np.int64)]
        np.copyto(self._ledger.orders[rows], orders, where=self._usable[rows])

    def _record(self, last_row: int) -> None:
        if self._windows[:last_row].any():
            frame, steps = self._frame.iloc[: last_row + 1], self._ledger.steps(last_row)
            acts = self._windows[:last_row], self._usable[:last_row]
            candles = describe_backtest(frame, steps, *acts, self._rules)
            save_backtest(self._host.full_path, self._pair, candles)

    def _rows(self, timerange: TimeRange) -> slice:
        start, stop = self._frame["date"].searchsorted([timerange.startdt, timerange.stopdt])
        return slice(int(start), int(stop))

    def _with_targets(self, rows: slice) -> pd.DataFrame:
        """The strategy sets its targets on everything up to the last of `rows`, as in FreqAI."""
        known = self._frame.iloc[: rows.stop].copy(deep=False)
        return self._strategy.set_freqai_targets(known, metadata={"pair": self._pair}).iloc[rows]

    def _predictions(self, training: TimeRange, rows: slice) -> pd.DataFrame:
        host, dk = self._host, self._dk
        files = ModelFiles(host.full_path, self._pair, int(training.stopts))
        files.point(dk)
        host.training_timerange = training
        train_rows = self._rows(dk.buffer_timerange(training.copy()))
        train_frame = self._with_targets(train_rows)
        dk.find_features(train_frame)
        dk.find_labels(train_frame)

        model_print = self._model_fingerprint(train_frame, self._candles[train_rows])
        window_print = self._window_fingerprint(model_print, rows)
        predictions = load_predictions(files.predictions, window_print)
        is_owed = host.save_backtest_models and not files.is_marked(fingerprint=model_print)
        # The next training starts from this window's model, even if its predictions are known.
        if predictions is None or is_owed or self._settings.inherits:
            host.model = self._model(files, train_frame, model_print)
            host.dd.model_dictionary[self._pair] = host.model
        if predictions is not None:
            logger.info("Reusing the predictions in %s.", files.predictions)
            return predictions

        window = self._with_targets(rows)
        host._past = Past(self._frame, self._candles, self._rules, self._ledger)
        actions, do_predict = host.predict(window, dk)
        predictions = dk.get_predictions_to_append(actions, do_predict, window)
        save_predictions(files.predictions, predictions, window_print, model_print)
        return predictions

    def _model(self, files: ModelFiles, frame: pd.DataFrame, fingerprint: str) -> TrainedModel:
        stored = files.load()
        if stored and stored.fingerprint == fingerprint:
            logger.info("Reusing the model in %s.", files.folder)
            return stored
        model = self._host.train(frame, self._pair, self._dk)
        model = replace(model, fingerprint=fingerprint, window=files.timestamp)
        if stored and stored.trained_live:
            return model  # a bot traded that one, and it cannot be made again
        if self._host.save_backtest_models or self._settings.inherits:
            files.save(model)
        return model

    def _data(self, frame: pd.DataFrame) -> list[object]:
        columns = [*PRICES, *self._dk.training_features_list]
        for_reward = reward_columns(self._host.reward_columns, frame, self._pair)
        return [columns, str(frame["date"].min()), feature_values(frame, columns), for_reward]

    def _model_fingerprint(self, train_frame: pd.DataFrame, candles: np.ndarray) -> str:
        previous = self._host.dd.model_dictionary.get(self._pair)
        return digest(
            self._host._recipe(self._dk),
            self._pair,
            self._data(train_frame),
            [candles["funding"], candles["earlier_funding"]],
            previous.fingerprint if previous and self._settings.inherits else None,
        )

    def _window_fingerprint(self, model_fingerprint: str, rows: slice) -> str:
        remembered = MEMORY_PERIOD * (self._settings.rl.model_type == "RecurrentPPO")
        seen = slice(max(rows.start - self._settings.lookback - remembered, 0), rows.stop)
        return digest(
            model_fingerprint,
            self._rules,
            self._data(self._frame.iloc[seen]),
            self._candles[seen],
            self._ledger.recent_states(rows.start, self._settings.rl.frames + remembered),
        )


def _first_traded_row(strategy: IStrategy) -> int:
    """The backtester drops a fixed number of rows, even from a pair that was listed late."""
    if strategy.dp.runmode in (RunMode.PLOT, RunMode.WEBSERVER):
        return 0
    return strategy.dp.get_required_startup(strategy.config["timeframe"])


def _describe_failure(pair: str, trading: TimeRange, error: Exception) -> str:
    where = f"{pair} failed in the window from {trading.start_fmt} to {trading.stop_fmt}"
    if isinstance(error, ReinforgeError):
        return f"{where}: {error}"
    logger.error("%s:", where, exc_info=error)
    return f"{where}: {type(error).__name__}: {error}"
