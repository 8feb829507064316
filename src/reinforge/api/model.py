"""A trained model, for use outside freqtrade."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from reinforge.api.arguments import checked_dataset
from reinforge.config import load_settings
from reinforge.data.candles import date_of
from reinforge.data.dataset import Dataset, pair_data
from reinforge.data.faults import describe_faults
from reinforge.data.pair import PairData
from reinforge.errors import DataError, ReinforgeError, SettingsError
from reinforge.models.model import POOLED, TrainedModel
from reinforge.models.store import ModelFiles, newest_model, stored_models, stored_names
from reinforge.models.updating import learned_until, through_time
from reinforge.settings.root import Settings
from reinforge.sim.actions import ACTION_NAMES, FLAT, LONG, SHORT
from reinforge.sim.observations import Position
from reinforge.trading import inference
from reinforge.trading.accounts import ExecutedAccount, SimulatedAccount
from reinforge.trading.inference import PredictionRequest, Predictor
from reinforge.walkforward.book_walk import walk_book
from reinforge.walkforward.walk import WindowModel, pool_members
from reinforge.walkforward.windows import Window

logger = logging.getLogger(__name__)


class Model:
    """A trained agent for each pair, or one for all, with its feature scaling.

    It comes from `train`, `Model.load`, `load_model` or a run's `model`.
    """

    def __init__(self, models: Mapping[str, TrainedModel]) -> None:
        self._models = dict(models)

    @property
    def pairs(self) -> list[str]:
        """The pairs that it was trained on. A pooled model trades others too."""
        return sorted({pair for model in self._models.values() for pair in model.volatilities})

    def predict(
        self,
        data: Dataset | pd.DataFrame,
        position: Position | None = None,
        *,
        pair: str | None = None,
    ) -> pd.DataFrame:
        """Return the columns `pair`, `date`, `action` and `do_predict`, for each row of `data`.

        It starts flat and follows its own trades in the simulator. With a `position`, it acts on
        every row as if it held that one. A single frame is traded under the rules that the model
        trained under; name its `pair` if the model has several. A portfolio's action is a weight.

        A model that keeps learning learns from `data` as it goes, and acts on each row with what
        was known at its close. The model itself does not change.
        """
        if book := self._book():
            by_pair = _book_predictions(book, data, position, pair)
        else:
            every = self._predictions(data, position, pair)
            by_pair = ((request.data.pair, own) for request, own, _ in every)
        tables = [own.assign(pair=name, action=own[inference.LABEL]) for name, own in by_pair]
        table = pd.concat(tables, ignore_index=True)[["pair", "date", "action", "do_predict"]]
        is_sized = all(model.agent.sized for model in self._models.values())
        return table if is_sized else table.astype({"action": np.int64})

    def probabilities(
        self,
        data: Dataset | pd.DataFrame,
        position: Position | None = None,
        *,
        pair: str | None = None,
    ) -> pd.DataFrame:
        """As `predict`, but return a column for each of the five actions, with its probability.

        An impossible action has 0. Q-values and a planner's margins count as logits.
        """
        if self._book():
            raise ReinforgeError("A portfolio has weights, and no probabilities. Use predict.")
        tables = []
        for request, _, settings in self._predictions(data, position, pair):
            if settings.rl.executes:
                raise ReinforgeError(
                    "This model works orders, and has no probabilities. Use predict."
                )
            rows, own = request.rows, request.data
            with closing(Predictor(request, settings)) as predictor:
                each = range(rows.start, rows.stop)
                shares = [predictor.probabilities(row, request.positions(row)) for row in each]
            names = own.frame[["date"]].iloc[rows].assign(pair=own.pair)[["pair", "date"]]
            tables.append(names.join(pd.DataFrame(np.array(shares), names.index, ACTION_NAMES)))
        return pd.concat(tables, ignore_index=True)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write it into `folder`, which a bot can use as its identifier's."""
        is_pooled = POOLED in self._models
        if any((name == POOLED) != is_pooled for name in stored_names(Path(folder))):
            kind = "models by pair" if is_pooled else "a pooled model"
            raise ReinforgeError(
                f"{folder} holds {kind}, which this one would not replace. Save it to a new folder."
            )
        for name, model in self._models.items():
            if any(each.train_end > model.train_end for each in stored_models(Path(folder), name)):
                raise ReinforgeError(
                    f"{folder} has a later model of {name}, which would be loaded instead of this "
                    "one. Save it to a new folder."
                )
        for name, model in self._models.items():
            ModelFiles(Path(folder), name, model.train_end).save(model)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Model":
        """Read each pair's newest model from `folder`, which may be an identifier's.

        If it holds both a pooled model and models by pair, the newer kind is read.
        """
        root = Path(folder)
        models = {
            name: model
            for name in stored_names(root)
            if (model := newest_model(root, name, math.inf))
        }
        if not models:
            raise ReinforgeError(f"{root} holds no model. Check the path.")

        def age(name: str) -> tuple[int, float]:
            end = models[name].train_end
            return end, ModelFiles(root, name, end).folder.stat().st_mtime

        is_pooled = max(models, key=age) == POOLED
        return cls({name: own for name, own in models.items() if (name == POOLED) == is_pooled})

    def __repr__(self) -> str:
        algorithms = sorted({model.agent.algorithm for model in self._models.values()})
        kind = ", ".join(algorithms) + ", pooled" * (POOLED in self._models)
        return f"Model({kind}: {', '.join(self.pairs)})"

    def _predictions(
        self, data: Dataset | pd.DataFrame, position: Position | None, pair: str | None
    ) -> Iterator[tuple[PredictionRequest, pd.DataFrame, Settings]]:
        """Yield each pair's stretches of rows in order. A request knows its rows' positions."""
        if position is not None:
            position = _checked(position)
        dataset = (
            self._dataset_of(data, pair)
            if isinstance(data, pd.DataFrame)
            else checked_dataset(data)
        )
        stretches: dict[TrainedModel, list[tuple[int, int, TrainedModel]]] = {}
        for name in [pair] if pair else dataset.pairs:
            model = self._model_of(name)
            if model.agent.for_user_env:
                raise SettingsError(
                    "This model observes through a MyRLEnv, so only freqtrade can run it."
                )
            settings = load_settings(model.agent.settings, user_reward=not model.agent.executes)
            if name not in dataset.pairs:
                raise DataError(f"The dataset has no {name}, only {', '.join(dataset.pairs)}.")
            pairs = dataset._pairs_under(settings)
            own = replace(pairs[dataset.pairs.index(name)], first_traded_row=0)
            for fault in describe_faults(own):
                logger.warning(fault)
            if model not in stretches:  # a pool learns once for all its pairs
                members = pool_members(dataset.pairs, settings) if settings.rl.pooled else [name]
                stretches[model] = _stretches(model, pairs, members)
            for request, predictions in _followed(stretches[model], own, position, settings):
                yield request, predictions, settings

    def _book(self) -> TrainedModel | None:
        """Return the model if it decides for all pairs at once."""
        return model if (model := self._models.get(POOLED)) and model.agent.holds_a_book else None

    def _model_of(self, pair: str) -> TrainedModel:
        if model := self._models.get(pair) or self._models.get(POOLED):
            return model
        raise DataError(
            f"The model has no agent for {pair}, only for {', '.join(self.pairs)}. Train it on "
            "that pair too, or with rl_config.pool_pairs."
        )

    def _dataset_of(self, frame: pd.DataFrame, pair: str | None) -> Dataset:
        if pair is None and len(self.pairs) > 1:
            raise DataError(f"Say which pair the frame is, as in pair={self.pairs[0]!r}.")
        pair = pair or self.pairs[0]
        if not (rules := self._model_of(pair).rules.get(pair)):
            raise DataError(
                f"The model does not know {pair}'s fee. Give it a Dataset instead of a frame."
            )
        return Dataset([pair_data(pair, frame, rules)])


def _book_predictions(
    model: TrainedModel, data: Dataset | pd.DataFrame, position: Position | None, pair: str | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    if position is not None or not isinstance(data, Dataset):
        raise DataError(
            "A portfolio decides for all pairs at once, from its own holdings. Give predict a "
            "Dataset of them, and no position."
        )
    if pair and pair not in data.pairs:
        raise DataError(f"The dataset has no {pair}, only {', '.join(data.pairs)}.")
    settings = load_settings(model.agent.settings)
    pairs = [replace(own, first_traded_row=0) for own in data._pairs_under(settings)]
    stretches = _stretches(model, pairs, pool_members(data.pairs, settings))
    models = [WindowModel(Window(start, start, stop), own, None) for start, stop, own in stretches]
    book = walk_book(pairs, models, settings, data._wallet, data._slots)
    for index, name in enumerate(data.pairs):
        if pair in (None, name):
            yield from ((name, window.predictions) for window in book.windows(index))


def _stretches(
    model: TrainedModel, pairs: Sequence[PairData], members: Collection[str]
) -> list[tuple[int, int, TrainedModel]]:
    """Return `through_time` over all rows of `pairs`. The model learns from its `members`."""
    start = int(min(data.frame["date"].iloc[0] for data in pairs).timestamp())
    stop = int(max(data.closes[-1] for data in pairs))
    if model.updated is not None and start > learned_until(model):
        logger.warning(
            "The model has learned the candles up to %s, and those from there to %s are missing. "
            "Give them too, for the actions that a bot would take.",
            *(f"{date_of(moment):%F %R}" for moment in (learned_until(model), start)),
        )
    return through_time(model, [data for data in pairs if data.pair in members], start, stop)


def _followed(
    stretches: Sequence[tuple[int, int, TrainedModel]],
    data: PairData,
    position: Position | None,
    settings: Settings,
) -> Iterator[tuple[PredictionRequest, pd.DataFrame]]:
    """Predict from a fixed `position`, or else from the one that the last stretch has left."""
    account = (ExecutedAccount if settings.rl.executes else SimulatedAccount)(data, 0)
    for start, stop, model in stretches:
        if (rows := data.rows_between(start, stop)).start == rows.stop:
            continue
        if position is not None:
            request = PredictionRequest(model, data, rows, lambda row: position)
            yield request, inference.predict(request, settings)
            continue
        account.advance_to(rows.start)
        state = account.accounts[rows.start]
        request = PredictionRequest(model, data, rows, account.position, state)
        predictions = inference.predict(request, settings)
        account.halt(rows.start + np.flatnonzero(model.halted(data, rows)))
        account.place(rows, predictions, None)
        account.advance_to(rows.stop - 1)
        yield request, predictions


def _checked(position: Position) -> Position:
    if not (
        isinstance(position, Position)
        and position.side in (SHORT, FLAT, LONG)
        and 0 <= position.exposure <= 1
    ):
        raise DataError(
            f"The position is {position!r}. Give a reinforge.Position with a side of -1, 0 or 1, "
            "and an exposure from 0 to 1."
        )
    return position._replace(exposure=position.exposure or 1.0) if position.side else Position()
