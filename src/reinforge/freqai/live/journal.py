"""FreqAI's historic predictions: one row for each candle."""

import pickle

import numpy as np
import pandas as pd
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.freqai.freqai_interface import IFreqaiModel

from reinforge.io.files import atomic_write


class Journal:
    def __init__(self, host: IFreqaiModel) -> None:
        self._host, self._drawer = host, host.dd

    def add(self, frame: pd.DataFrame, dk: FreqaiDataKitchen, action: float, status: int) -> None:
        """Note the last candle's prediction, and leave the strategy's dataframe in `dk`."""
        host, drawer, pair, label = self._host, self._drawer, dk.pair, dk.label_list[0]
        if pair not in drawer.model_return_values:
            blank = pd.DataFrame({label: np.zeros(len(frame))})
            if pair not in drawer.historic_predictions:
                host.set_initial_historic_predictions(blank.copy(), dk, pair, frame)
                first = drawer.historic_predictions[pair]
                whole = first.select_dtypes("integer").columns
                drawer.historic_predictions[pair] = first.astype(dict.fromkeys(whole, float))
            drawer.set_initial_return_values(pair, blank, frame)
        dk.data["labels_mean"] = dk.data["labels_std"] = {label: 0.0}
        if host.freqai_info.get("fit_live_predictions_candles"):
            host.fit_live_predictions(dk, pair)
        prediction = pd.DataFrame({label: [action]})
        drawer.append_model_predictions(pair, prediction, np.array([status]), dk, frame)
        result = drawer.attach_return_values_to_return_dataframe(pair, frame)
        if drawer.historic_predictions[pair]["date_pred"].iloc[-1] > frame["date"].iloc[-1]:
            # FreqAI would repeat what an earlier run did here, from another position.
            result.loc[result.index[-1], [label, "do_predict"]] = action, status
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
