"""A bot's decision for one pair at a candle's close."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from reinforge.bot.keeper import ModelKeeper, Train
from reinforge.bot.paper import PaperTrading
from reinforge.bot.updates import History
from reinforge.data.faults import describe_faults
from reinforge.data.features import columns_for, describe_gaps, feature_values, usable_rows
from reinforge.data.halts import is_halted, undecided_limit
from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError, SettingsError
from reinforge.execution import orders
from reinforge.execution.open_orders import OpenOrders
from reinforge.execution.schedule import next_exposure
from reinforge.models.model import TrainedModel, model_name
from reinforge.models.recipe import Recipe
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
_SOUNDS = "The edge may be gone: the paper trades have lost more than their evidence allows."
_ENDS = "The edge alarm has ended: the paper trades have recovered."
ALARM_MESSAGES = {  # by whether it sounds, and whether the bot stands aside for it
    (True, False): f"{_SOUNDS} The bot trades on. See `reinforge report`.",
    (True, True): f"{_SOUNDS} No trade opens until they recover.",
    (False, False): _ENDS,
    (False, True): f"{_ENDS} The bot opens trades again.",
}


class Decision(NamedTuple):
    action: float
    do_predict: int
    request: PredictionRequest | None = None  # if a model was asked
    insights: Mapping[str, float] = {}  # by the names in INSIGHTS
    order: orders.Order = orders.NO_ORDER  # that is being worked, for execution
    gap: str = ""  # a sentence on the missing feature that kept the agent from acting
    halt: str = ""  # why the pair may hold no trade at all: see `data.halts`


class Bot:
    """It decides for one pair at a time, with the models of its `keeper`."""

    def __init__(
        self,
        settings: Settings,
        root: Path,
        train: Train,
        predict: Callable[[PredictionRequest], pd.DataFrame],
        notify: Callable[[str], None],
        paper: PaperTrading | None = None,
        history: History | None = None,
    ) -> None:
        """Without `paper` there is no edge alarm. See `ModelKeeper` for the rest."""
        self.keeper = ModelKeeper(settings, root, train, notify, history)
        self._settings, self._predict, self._notify, self._paper = settings, predict, notify, paper
        self._orders = OpenOrders(root) if settings.rl.executes else None

    def decide(self, data: PairData, positions: Positions, recipe: Recipe, now: float) -> Decision:
        """Return the action at the close of the pair's last row. `now` is a timestamp."""
        name = model_name(data.pair, self._settings)
        model = self.keeper.serve(name, [data], recipe, now)
        return with_halt(self._decide(name, model, data, positions, now), data)

    def stop(self) -> None:
        self.keeper.stop()

    def _decide(
        self,
        name: str,
        model: TrainedModel | None,
        data: PairData,
        positions: Positions,
        now: float,
    ) -> Decision:
        order = self._orders.follow(data, positions) if self._orders else orders.NO_ORDER
        if model and (decision := self._act(model, data, positions, order)):
            return self._under_alarm(decision, data, name, model, positions)
        if self._orders:
            row = len(data.frame) - 1
            exposure = next_exposure(order, data, row, positions(row), schedule=None)
            return Decision(exposure, NO_ORDER, insights={STANDS_ASIDE: 1.0}, order=order)
        return Decision(0, NO_ORDER if self.keeper.should_wait(name, now) else NO_MODEL)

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
            if is_known and self._settings.rl.freeze_model:  # no other model is coming
                raise SettingsError(f"{data.pair}'s frozen model cannot trade. {error}") from error
            if not self._orders:  # otherwise TWAP takes over
                raise
            logger.error("%s cannot be predicted: %s", data.pair, error, exc_info=not is_known)
            return None
        status = int(predictions["do_predict"].iloc[-1])
        gap = last_gap(data, model)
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
            message = ALARM_MESSAGES[paper.alarm.is_sounding, stands_aside]
            logger.warning(message)
            self._notify(message)
        if not (paper.alarm.is_sounding and stands_aside):
            return decision
        action = without_entry(decision.action, positions(len(data.frame) - 1), data.rules)
        return decision._replace(action=action, insights={**decision.insights, STANDS_ASIDE: 1.0})


def with_halt(decision: Decision, data: PairData) -> Decision:
    """Return the decision on the pair's last row, with the cause if the pair is halted there."""
    last = len(data.frame) - 1
    halted = is_halted(data.candles[last:])
    if decision.request:
        halted = decision.request.model.halted(data, slice(last, last + 1))
    if not halted[0]:
        return decision
    faults = describe_faults(data, max(last - undecided_limit(data.rules), 0))
    return decision._replace(halt=" ".join(faults) or decision.gap)


def last_gap(data: PairData, model: TrainedModel) -> str:
    """Return a sentence on the model's features that the pair's last row lacks, if any."""
    last_row, columns = data.frame.iloc[-1:], columns_for(data.pair, model.features)
    is_complete = usable_rows(feature_values(last_row, columns))[0]
    return "" if is_complete else describe_gaps(last_row, columns)
