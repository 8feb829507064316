"""A bot's models: it adopts the stored ones, retrains them, and keeps them learning in between."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reinforge.bot.retraining import Retraining
from reinforge.bot.updates import History, Updates
from reinforge.data.candles import DAY, date_of
from reinforge.data.pair import PairData
from reinforge.errors import ReinforgeError
from reinforge.io.documents import Document
from reinforge.io.files import pair_slug
from reinforge.models.model import POOLED, TrainedModel, model_name
from reinforge.models.recipe import VERSION, Recipe
from reinforge.models.store import ModelFiles, newest_model, purge_models
from reinforge.models.updating import recent
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

RESUMABLE_SECONDS = DAY  # how long an interrupted training is worth finishing
_HOUR = 3600

# Is given the model's name, the end of its training period, and the model before it.
Train = Callable[[str, int, TrainedModel | None], TrainedModel]


class Unfinished(Document):
    """The training period of a training under way. Only the same period can resume its search."""

    window: int


class ModelKeeper:
    """The trading thread calls it. Trainings and updates each run in a thread of their own.

    A model's name is its pair, or POOLED. Times are timestamps.
    """

    def __init__(
        self,
        settings: Settings,
        root: Path,
        train: Train,
        notify: Callable[[str], None],
        history: History | None = None,
    ) -> None:
        """`notify` tells the user of an event. Without `history`, no model is updated."""
        self._settings, self._root, self._train, self._notify = settings, root, train, notify
        self._frozen = settings.rl.freeze_model
        self._retraining = Retraining(self._retrain)
        # Each of these is by the model's name.
        self.models: dict[str, TrainedModel] = {}
        self._latest_close: dict[str, int] = {}
        self._adopted: set[str] = set()
        self._compared: set[str] = set()  # with the present config
        self._changes: dict[str, list[str]] = {}  # to the config, since it was trained
        self._waiting_since: dict[str, float] = {}
        self._failing: set[str] = set()  # its last training failed
        self._expired: dict[str, int] = {}  # the `train_end` of the last one announced so
        self._updates = Updates(self.models, root, history, notify, self._announce_update)

    def begin_loop(self, pairs: Collection[str], now: float) -> set[str]:
        """Forget what none of `pairs` needs, and start the updates that are overdue.

        Return the pairs whose model is catching up. Their candle's decision should wait for it.
        """
        names = {model_name(pair, self._settings) for pair in pairs}
        self._retraining.keep_only(names)
        self._updates.keep_only(names, pairs)
        self._adopted &= names
        self._compared &= names
        for name in set(self.models) - names:
            del self.models[name]
            self._waiting_since.pop(name, None)
        for name in sorted(names):
            with suppress(ReinforgeError, OSError):  # `serve` meets it again, for the pair
                self._adopt(name, now)
            self._updates.request_if_due(name, now)
        awaited = self._updates.awaited(names, now, 60 * self._settings.rl.model_wait_minutes)
        return {pair for pair in pairs if model_name(pair, self._settings) in awaited}

    def serve(
        self, name: str, pairs: Sequence[PairData], recipe: Recipe, now: float
    ) -> TrainedModel | None:
        """Return the model that may act on the last row of `pairs`, some or all of its pairs.

        That is None, with a warning, if it is missing or has expired.
        """
        close = int(max(data.closes[-1] for data in pairs))
        self._adopt(name, close)
        if name not in self._compared:
            self._compare(name, recipe.with_data(pairs, self._settings))
        self._latest_close[name] = max(close, self._latest_close.get(name, 0))
        model = self.models.get(name)  # once: another thread may replace it at any time
        self._updates.note(name, pairs)
        self._updates.request_if_due(name, now)
        if self._is_due(name, model):
            self._retraining.request(name)

        who = pairs[0].pair if len(pairs) == 1 else "The portfolio"
        executes = self._settings.rl.executes
        effect = "works its orders by TWAP" if executes else "opens no trade"
        if model is None:
            cause = (
                "it is frozen: see `reinforge promote`" if self._frozen else "none is trained yet"
            )
            logger.warning("%s has no model, and %s: %s.", who, effect, cause)
        elif self._has_expired(model, now):
            logger.warning("%s %s: its model is past freqai.expiration_hours.", who, effect)
            if self._expired.get(name) != model.train_end:
                self._expired[name] = model.train_end
                until = "TWAP works the orders" if executes else "No trade opens"
                self._notify(f"{_title(name)} has expired. {until} until there is a new one.")
        else:
            self._waiting_since.pop(name, None)
            return model
        return None

    def should_wait(self, name: str, now: float) -> bool:
        """Whether open trades are kept for a model that is about to be ready."""
        waited = now - self._waiting_since.setdefault(name, now)
        return (
            self._retraining.is_under_way(name)
            and waited < 60 * self._settings.rl.model_wait_minutes
        )

    def stop(self) -> None:
        self._updates.stop()
        self._retraining.join()

    def _adopt(self, name: str, now: float) -> None:
        if name in self._adopted:
            return
        if model := newest_model(self._root, name, now):
            self.models[name] = model
            logger.info(
                "%s trades the model trained up to %s.", name, f"{date_of(model.train_end):%F %R}"
            )
        self._adopted.add(name)

    def _compare(self, name: str, recipe: Recipe) -> None:
        self._compared.add(name)
        if (model := self.models.get(name)) and (changes := recipe.changes_since(model.recipe)):
            self._changes[name] = changes
            logger.warning(
                "%s: since its model was trained, there are changes to %s. The model is kept%s.",
                *(name, ", ".join(changes)),
                ", because it is frozen"
                if self._frozen
                else ", and trades until a new one is ready",
            )

    def _has_expired(self, model: TrainedModel, now: float) -> bool:
        return (
            not self._frozen and 0 < self._settings.expiration_hours * _HOUR < now - model.train_end
        )

    def _is_due(self, name: str, model: TrainedModel | None) -> bool:
        if self._frozen or model is None:
            return not self._frozen
        age = self._latest_close[name] - model.train_end
        return age > 0 and (
            age >= self._settings.live_retrain_hours * _HOUR or name in self._changes
        )

    def _retrain(self, name: str) -> None:
        note = self._root / "unfinished" / f"{pair_slug(name)}.json"
        end, unfinished = self._latest_close[name], Unfinished.load(note)
        previous = self.models.get(name)
        oldest = max(previous.train_end if previous else 0, end - RESUMABLE_SECONDS)
        if unfinished and oldest < unfinished.window <= end:
            end = unfinished.window
        Unfinished(window=end).save(note)
        try:
            model = replace(self._train(name, end, previous), train_end=end, trained_live=True)
            self._take_over(name, model)
        except Exception as error:  # `Stopped` passes, so the note stays for a resumption
            note.unlink()
            if name not in self._failing:
                self._failing.add(name)
                self._notify(f"{_title(name)} failed to train, and is tried again later: {error}")
            raise
        self._changes.pop(name, None)
        self._failing.discard(name)
        note.unlink()
        purge_models(self._root, name, model, self._settings.purge_old_models)

    def _take_over(self, name: str, model: TrainedModel) -> None:
        """Store a new model and trade it, from what the last one has learned up to now."""
        with self._updates.lock:
            previous = self.models.get(name)
            # Under another config, the same names may stand for other features.
            if previous and set(self._changes.get(name, ())) <= {VERSION}:
                model = recent(model.continued_from(previous))
            ModelFiles(self._root, name, model.train_end).save(model)
            self._updates.record(name, model)
            self.models[name] = model
        self._notify(f"{_title(name)} is new, trained up to {date_of(model.train_end):%F %R}.")
        if model.stands_aside == bool(previous and previous.stands_aside):
            return
        if self._settings.rl.executes:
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

    def _announce_update(self, name: str, before: TrainedModel, after: TrainedModel) -> None:
        paths = before.signal_path, after.signal_path
        was, has_edge = (bool(path and path.claimed[-1]) for path in paths)
        if was == has_edge:
            return
        message = f"{_title(name)} " + (
            "sees an edge in the latest candles, and trades it."
            if has_edge
            else "no longer sees an edge: it has faded, and the positions follow."
        )
        logger.warning(message)
        self._notify(message)


def _title(name: str) -> str:
    return "The pooled model" if name == POOLED else f"The model of {name}"
