"""A bot's decisions: which model acts on a new candle, and when another is trained."""

import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from reinforge.bot.paper import PaperTrading
from reinforge.bot.retraining import Retraining
from reinforge.data.candles import DAY, date_of
from reinforge.data.faults import describe_faults
from reinforge.data.features import columns_for, describe_gaps, feature_values, usable_rows
from reinforge.data.halts import is_halted, undecided_limit
from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError, SettingsError
from reinforge.execution import orders
from reinforge.execution.open_orders import OpenOrders
from reinforge.execution.schedule import next_exposure
from reinforge.io.documents import Document
from reinforge.io.files import pair_slug
from reinforge.models.model import POOLED, TrainedModel, model_name
from reinforge.models.recipe import Recipe
from reinforge.models.store import ModelFiles, newest_model, purge_models
from reinforge.settings.root import Settings
from reinforge.trading.accounts import actions_of
from reinforge.trading.inference import (
    INSIGHTS,
    STANDS_ASIDE,
    Positions,
    PredictionRequest,
    without_entry,
)

logger = logging.getLogger(__name__)

# Values of FreqAI's `do_predict`.
NO_ORDER, ACTED, NO_MODEL = range(3)
RESUMABLE_SECONDS = DAY  # how long an interrupted training is worth finishing
_HOUR = 3600
_SOUNDS = "The edge may be gone: the paper trades have lost more than their evidence allows."
_ENDS = "The edge alarm has ended: the paper trades have recovered."
_ALARM_MESSAGES = {  # by whether it sounds, and whether the bot stands aside for it
    (True, False): f"{_SOUNDS} The bot trades on. See `reinforge report`.",
    (True, True): f"{_SOUNDS} No trade opens until they recover.",
    (False, False): _ENDS,
    (False, True): f"{_ENDS} The bot opens trades again.",
}

# Is given the model's name, the end of its training period, and the model before it.
Train = Callable[[str, int, TrainedModel | None], TrainedModel]


class Decision(NamedTuple):
    action: float
    do_predict: int
    request: PredictionRequest | None = None  # if a model was asked
    insights: Mapping[str, float] = {}  # by the names in INSIGHTS
    order: orders.Order = orders.NO_ORDER  # that is being worked, for execution
    gap: str = ""  # a sentence on the missing feature that kept the agent from acting
    halt: str = ""  # why the pair may hold no trade at all: see `data.halts`


class Unfinished(Document):
    """The training period of a training under way. Only the same period can resume its search."""

    window: int


class Bot:
    """`decide` runs in the caller's thread, and `train` in a thread of its own."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        train: Train,
        predict: Callable[[PredictionRequest], pd.DataFrame],
        notify: Callable[[str], None],
        paper: PaperTrading | None = None,
    ) -> None:
        """`notify` tells the user of an event. Without `paper` there is no edge alarm."""
        self._notify, self._paper = notify, paper
        self._settings, self._root, self._train, self._predict = settings, root, train, predict
        self._frozen = settings.rl.freeze_model
        self._retraining = Retraining(self._retrain)
        self._orders = OpenOrders(root) if settings.rl.executes else None
        # Each of these is by the model's name.
        self.models: dict[str, TrainedModel] = {}
        self._latest_close: dict[str, int] = {}
        self._served: set[str] = set()
        self._outdated: set[str] = set()  # it came from another config
        self._waiting_since: dict[str, float] = {}
        self._failing: set[str] = set()  # its last training failed
        self._expired: dict[str, int] = {}  # the `train_end` of the last one announced so

    def decide(self, data: PairData, positions: Positions, recipe: Recipe, now: float) -> Decision:
        """Return the action at the close of the pair's last row. `now` is a timestamp."""
        name = model_name(data.pair, self._settings)
        close = int(data.closes[-1])
        if name not in self._served:
            self._adopt(name, close, recipe.with_data([data], self._settings))
            self._served.add(name)
        self._latest_close[name] = max(close, self._latest_close.get(name, 0))
        model = self.models.get(name)  # once: the other thread may replace it at any time
        if self._is_due(name, model):
            self._retraining.request(name)
        decision, last = self._decide(name, model, data, positions, now), len(data.frame) - 1
        halted = is_halted(data.candles[last:])
        if decision.request:
            halted = decision.request.model.halted(data, slice(last, last + 1))
        if not halted[0]:
            return decision
        faults = describe_faults(data, max(last - undecided_limit(data.rules), 0))
        return decision._replace(halt=" ".join(faults) or decision.gap)

    def keep_only(self, pairs: Collection[str]) -> None:
        """Forget the models and the queued trainings that none of `pairs` needs."""
        names = {model_name(pair, self._settings) for pair in pairs}
        self._retraining.keep_only(names)
        self._served &= names
        for name in set(self.models) - names:
            del self.models[name]
            self._waiting_since.pop(name, None)

    def stop(self) -> None:
        self._retraining.join()

    def _decide(
        self,
        name: str,
        model: TrainedModel | None,
        data: PairData,
        positions: Positions,
        now: float,
    ) -> Decision:
        order = self._orders.follow(data, positions) if self._orders else orders.NO_ORDER
        effect = "works its orders by TWAP" if self._orders else "opens no trade"
        if model is None:
            cause = (
                "it is frozen: see `reinforge promote`" if self._frozen else "none is trained yet"
            )
            logger.warning("%s has no model, and %s: %s.", data.pair, effect, cause)
        elif self._has_expired(model, now):
            logger.warning("%s %s: its model is past freqai.expiration_hours.", data.pair, effect)
            if self._expired.get(name) != model.train_end:
                self._expired[name] = model.train_end
                until = "TWAP works the orders" if self._orders else "No trade opens"
                self._notify(f"{_title(name)} has expired. {until} until there is a new one.")
        elif decision := self._act(model, data, positions, order):
            self._waiting_since.pop(name, None)
            return self._under_alarm(decision, data, name, model, positions)
        if self._orders:
            row = len(data.frame) - 1
            exposure = next_exposure(order, data, row, positions(row), schedule=None)
            return Decision(exposure, NO_ORDER, insights={STANDS_ASIDE: 1.0}, order=order)
        return Decision(0, NO_ORDER if self._should_wait(name, now) else NO_MODEL)

    def _adopt(self, name: str, now: int, recipe: Recipe) -> None:
        if (model := newest_model(self._root, name, now)) is None:
            return
        self.models[name] = model
        logger.info(
            "%s trades the model trained up to %s.", name, f"{date_of(model.train_end):%F %R}"
        )
        if changes := recipe.changes_since(model.recipe):
            self._outdated.add(name)
            logger.warning(
                "%s: since its model was trained, there are changes to %s. The model is kept%s.",
                *(name, ", ".join(changes)),
                ", because it is frozen"
                if self._frozen
                else ", and trades until a new one is ready",
            )

    def _act(
        self, model: TrainedModel, data: PairData, positions: Positions, order: orders.Order
    ) -> Decision | None:
        request = PredictionRequest(
            model, data, slice(len(data.frame) - 1, len(data.frame)), positions, order=order
        )
        try:
            predictions = self._predict(request)
        except Exception as error:
            is_known = isinstance(error, ReinforgeError)
            if is_known and self._frozen:  # no other model is coming
                raise SettingsError(f"{data.pair}'s frozen model cannot trade. {error}") from error
            if not self._orders:  # otherwise TWAP takes over
                raise
            logger.error("%s cannot be predicted: %s", data.pair, error, exc_info=not is_known)
            return None
        status = int(predictions["do_predict"].iloc[-1])
        last_row, columns = data.frame.iloc[-1:], columns_for(data.pair, model.features)
        is_complete = usable_rows(feature_values(last_row, columns))[0]
        gap = "" if is_complete else describe_gaps(last_row, columns)
        if gap and self._orders:
            logger.warning("%s keeps TWAP's pace on this candle. %s", data.pair, gap)
        insights = predictions[INSIGHTS].iloc[-1].to_dict()
        action = float(actions_of(predictions)[-1])
        return Decision(action, status, request, insights, order, "" if self._orders else gap)

    def _under_alarm(
        self,
        decision: Decision,
        data: PairData,
        name: str,
        model: TrainedModel,
        positions: Positions,
    ) -> Decision:
        if (paper := self._paper) is None:
            return decision
        was_sounding, stands_aside = (
            paper.alarm.is_sounding,
            self._settings.rl.edge_alarm == "stand_aside",
        )
        try:
            paper.count_days(data.closes[-1])
            paper.follow(data, name, model)
        except Exception:  # raised, it would cost a real trade its exit
            logger.exception("The edge alarm misses candles of %s.", data.pair)
        if paper.alarm.is_sounding != was_sounding:
            message = _ALARM_MESSAGES[paper.alarm.is_sounding, stands_aside]
            logger.warning(message)
            self._notify(message)
        if not (paper.alarm.is_sounding and stands_aside):
            return decision
        action = without_entry(decision.action, positions(len(data.frame) - 1), data.rules)
        return decision._replace(action=action, insights={**decision.insights, STANDS_ASIDE: 1.0})

    def _has_expired(self, model: TrainedModel, now: float) -> bool:
        return (
            not self._frozen and 0 < self._settings.expiration_hours * _HOUR < now - model.train_end
        )

    def _should_wait(self, name: str, now: float) -> bool:
        """Whether open trades are kept for a model that is about to be ready."""
        waited = now - self._waiting_since.setdefault(name, now)
        return (
            self._retraining.is_under_way(name)
            and waited < 60 * self._settings.rl.model_wait_minutes
        )

    def _is_due(self, name: str, model: TrainedModel | None) -> bool:
        if self._frozen or model is None:
            return not self._frozen
        age = self._latest_close[name] - model.train_end
        return age > 0 and (
            age >= self._settings.live_retrain_hours * _HOUR or name in self._outdated
        )

    def _retrain(self, name: str) -> None:
        note = self._root / "unfinished" / f"{pair_slug(name)}.json"
        end, unfinished, previous = (
            self._latest_close[name],
            Unfinished.load(note),
            self.models.get(name),
        )
        oldest = max(previous.train_end if previous else 0, end - RESUMABLE_SECONDS)
        if unfinished and oldest < unfinished.window <= end:
            end = unfinished.window
        Unfinished(window=end).save(note)
        try:
            model = replace(self._train(name, end, previous), train_end=end, trained_live=True)
            ModelFiles(self._root, name, end).save(model)
        except Exception as error:  # `Stopped` passes, so the note stays for a resumption
            note.unlink()
            if name not in self._failing:
                self._failing.add(name)
                self._notify(f"{_title(name)} failed to train, and is tried again later: {error}")
            raise
        self.models[name] = model
        self._outdated.discard(name)
        self._failing.discard(name)
        self._announce(name, model, previous)
        note.unlink()
        purge_models(self._root, name, model, self._settings.purge_old_models)

    def _announce(self, name: str, model: TrainedModel, previous: TrainedModel | None) -> None:
        self._notify(f"{_title(name)} is new, trained up to {date_of(model.train_end):%F %R}.")
        if model.stands_aside == bool(previous and previous.stands_aside):
            return
        if self._orders:
            self._notify(
                f"{_title(name)} did not beat TWAP, so TWAP works the orders."
                if model.stands_aside
                else f"{_title(name)} beat TWAP, and works the orders again."
            )
        else:
            self._notify(
                f"{_title(name)} stands aside: its training found no edge that pays."
                if model.stands_aside
                else f"{_title(name)} trades again: its training found an edge."
            )


def _title(name: str) -> str:
    return "The pooled model" if name == POOLED else f"The model of {name}"
