"""FreqAI's data dictionary, which a subclass's `fit` may read and edit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reinforge.data.features import feature_columns
from reinforge.models.training_data import TrainingData

_TRAINING_DATA = "reinforge"


def data_dictionary_of(data: TrainingData, labels: Sequence[str]) -> dict[str, Any]:
    """Return it with FreqAI's keys. A pool's rows stand pair after pair."""
    rows = [pair.frame.iloc[:count] for pair, count in zip(data.pairs, data.n_train, strict=True)]
    entries = {
        "train_dates": pd.concat([each["date"] for each in rows]),
        "raw_train_features": rows[0][feature_columns(rows[0])],  # of the first pair
        "seed": data.seed,
        "window": data.request.train_end,
        _TRAINING_DATA: data,
    }
    for part, features in {"train": data.train_features, "test": data.validation_features}.items():
        entries[f"{part}_features"], entries[f"{part}_weights"] = features, np.ones(len(features))
        entries[f"{part}_labels"] = pd.DataFrame(0.0, features.index, labels)
    return entries


def training_data_in(dictionary: Mapping[str, Any]) -> TrainingData:
    data = replace(dictionary[_TRAINING_DATA], seed=dictionary["seed"])
    return data.with_features(dictionary["train_features"], dictionary["test_features"])
