"""FreqAI's historic predictions: one row for each candle."""

import pickle

import numpy as np
import pandas as pd
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.freqai_interface import IFreqaiModel

from reinforge.bot.bot import Decision
from reinforge.io.files import atomic_write
from reinforge.trading.inference import INSIGHTS


class Journal:
    def __init__(self, host: IFreqaiModel) -> None:
        self._host, self._drawer = host, host.dd

    def add(self, frame: pd.DataFrame, dk: FreqaiDataKitchen, decision: Decision) -> None:
        """Note the last candle's prediction, and leave the strategy's dataframe in `dk`."""
        host, drawer, pair, label = self._host, self._drawer, dk.pair, dk.label_list[0]
        action, status = decision.action, decision.do_predict
        insights = [decision.insights.get(name, np.nan) for name in INSIGHTS]
        if pair not in drawer.model_return_values:
            blank = pd.DataFrame({label: np.zeros(len(frame))})
            if pair not in drawer.historic_predictions:
                host.set_initial_historic_predictions(blank.copy(), dk, pair, frame)
                first = drawer.historic_predictions[pair]
                whole = first.select_dtypes("integer").columns
                drawer.historic_predictions[pair] = first.astype(dict.fromkeys(whole, float))
            stored = drawer.historic_predictions[pair]
            lacking = dict.fromkeys((name for name in INSIGHTS if name not in stored), 0.0)
            drawer.historic_predictions[pair] = stored.assign(**lacking)
            drawer.set_initial_return_values(pair, blank, frame)
        dk.data["labels_mean"] = dk.data["labels_std"] = {label: 0.0}
        if host.freqai_info.get("fit_live_predictions_candles"):
            host.fit_live_predictions(dk, pair)
        prediction = pd.DataFrame({label: [action]})
        drawer.append_model_predictions(pair, prediction, np.array([status]), dk, frame)
        history = drawer.historic_predictions[pair]
        is_ahead = history["date_pred"].iloc[-1] > frame["date"].iloc[-1]
        for table in () if is_ahead else (history, drawer.model_return_values[pair]):
            table.iloc[-1, table.columns.get_indexer(INSIGHTS)] = insights
        result = drawer.attach_return_values_to_return_dataframe(pair, frame)
        if is_ahead:
            # FreqAI would repeat what an earlier run did here, from another position.
            result.loc[result.index[-1], [label, "do_predict", *INSIGHTS]] = (
                action,
                status,
                *insights,
            )
        dk.return_dataframe = result

    def save(self) -> None:
        """Save them as FreqAI does, but so that a kill cannot leave half a file."""
        content = pickle.dumps(self._drawer.historic_predictions)
        for path in (
            self._drawer.historic_predictions_path,
            self._drawer.historic_predictions_bkp_path,
        ):
            with atomic_write(path) as scratch:
                scratch.write_bytes(content)
