"""The signals' weights of a run, as one table. Unlike their charts, it needs no Plotly."""

from collections.abc import Iterable

import pandas as pd

from reinforge.records.training import TrainingRecord
from reinforge.report.names import feature_label


def weights_table(records: Iterable[TrainingRecord]) -> pd.DataFrame:
    """Return the columns `model`, `date`, `signal`, `weight` and `error`, for each update."""
    tables = [pd.DataFrame(columns=["model", "date", "signal", "weight", "error"])]
    for record in sorted(records, key=lambda each: each.window):
        if record.signal_weights:
            table = record.signal_weights.table().assign(model=record.pair)
            labels = {name: feature_label(name, record) for name in record.signal_weights.weights}
            tables.append(table.assign(signal=table["signal"].map(labels))[tables[0].columns])
    table = pd.concat(tables[1:] or tables)
    table = table.drop_duplicates(["model", "signal", "date"], keep="last")
    return table.sort_values(["model", "signal", "date"], ignore_index=True)
