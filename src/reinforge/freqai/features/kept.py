"""Each pair's features and their check for look-ahead, computed once and kept between runs.

A result is reused if the fingerprint of its code and settings is the same, if freqtrade gives the
same answers to what that code asked, and if a probe on a few candles still gives the same.
"""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import pandas as pd
from freqtrade.enums import RunMode
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.strategy import IStrategy

from reinforge.data.frame_files import FrameFiles, frame_digest
from reinforge.data.lookahead import PairFindings
from reinforge.data.pair import PairData
from reinforge.freqai.features.fingerprint import methods_digest
from reinforge.freqai.features.libraries import installation_digest
from reinforge.freqai.features.questions import NotKept, Questions
from reinforge.freqai.inputs.feature_check import examine, sent_to_a_bot
from reinforge.freqai.inputs.frames import add_features
from reinforge.freqai.inputs.past_only import last_features
from reinforge.models.fingerprint import digest

logger = logging.getLogger(__name__)

FOLDER = "reinforge_features"  # in freqtrade's user directory
_MOST_BYTES = 4e9
_PROBED_CANDLES = 200  # beyond `startup_candle_count`
_FEATURE_HOOKS = [f"feature_engineering_{x}" for x in ("expand_all", "expand_basic", "standard")]
_CHECKED_HOOKS = [
    *(*_FEATURE_HOOKS, "set_freqai_targets", "_ft_informative", "ft_advise_signals"),
    *(f"populate_{x}_trend" for x in ("entry", "exit", "buy", "sell")),
    *("populate_indicators", "advise_indicators", "advise_entry", "advise_exit"),
]
# What FreqAI and our base class read while they call the hooks.
_CONFIG_KEYS = (
    *("runmode", "timeframe", "reduce_df_footprint", "trading_mode", "futures_funding_rate"),
    "stake_currency",
)
_FEATURE_KEYS = (
    *("include_timeframes", "include_corr_pairlist", "include_shifted_candles"),
    "indicator_periods_candles",
)

_Result = TypeVar("_Result")


class KeptFeatures:
    def __init__(self, strategy: IStrategy) -> None:
        self._strategy, self._config = strategy, strategy.config
        self._files = FrameFiles(Path(self._config["user_data_dir"]) / FOLDER)
        self._questions, self._run = Questions(strategy), uuid4().hex
        self._keys: dict[str, tuple[str, str]] = {}  # and digests, of the pairs' kept features
        # A probe costs as much as a short pair, so a run's first vouches for all its features.
        self._trusted, self._has_probe = {self._run}, False
        self._told: set[str] = set()

    def features(self, dk: FreqaiDataKitchen, passed: pd.DataFrame) -> pd.DataFrame:
        """Return `add_features` of the frame that the strategy has `passed` to FreqAI."""
        compute = partial(add_features, dk, self._strategy, prediction_dataframe=passed)
        self._keys.pop(dk.pair, None)
        key_now = partial(self._key, _FEATURE_HOOKS, dk.pair, passed)
        if not (key := self._known_key("features", key_now)):
            return compute()
        probe, notes = partial(self._probe, dk, passed), self._valid_notes(key)
        if (
            notes
            and notes["run"] not in self._trusted
            and notes["probe"]
            and notes["probe"] == probe()
        ):
            self._trusted.add(notes["run"])
        is_trusted = notes and notes["run"] in self._trusted
        if notes and is_trusted and (frame := self._files.frame(key, notes)) is not None:
            logger.info("%s's features are read from %s.", dk.pair, self._files.folder)
            self._keys[dk.pair] = key, notes["digest"]
            return frame

        frame, answers = self._watched("features", compute, key, key_now)
        if answers is not None:
            # The probe comes second: the hooks are now known to leave no trace of it.
            notes = {
                "answers": answers,
                "run": self._run,
                "probe": None if self._has_probe else probe(),
            }
            try:
                frame, notes = self._files.save_frame(key, frame, notes)
                self._keys[dk.pair], self._has_probe = (key, notes["digest"]), True
            except (OSError, ValueError) as error:
                self._tell("features", str(error))
        return frame

    def findings(self, data: PairData, index: int) -> PairFindings:
        """Return `examine` of a pair whose frame came from `features`."""
        strategy, n_sent = self._strategy, sent_to_a_bot(self._strategy)
        compute = partial(examine, strategy, data, index, n_sent)
        if not (features := self._keys.get(data.pair)):
            return compute()
        rules = data.rules.sized, data.rules.execution_candles > 0
        extras = self._config["freqai"].get("extra_returns_per_train")
        inputs = features, index, n_sent, data.first_traded_row, rules, extras
        key_now = partial(self._key, _CHECKED_HOOKS, *inputs)
        if (key := self._known_key("checks", key_now)) and (notes := self._valid_notes(key)):
            return PairFindings(*notes["findings"])

        found, answers = self._watched("checks", compute, key, key_now)
        if any("%" in name for name in found.random):
            self._files.remove(features[0])
        elif key and answers is not None and not (found.errors or found.random):
            try:
                self._files.save_notes(key, {"answers": answers, "findings": found})
            except OSError as error:
                self._tell("checks", str(error))
        return found

    def would_keep(self, pair: str, passed: pd.DataFrame) -> bool:
        """Whether the pair's features are not yet kept, and it seems that all results can be."""
        try:
            self._key(_CHECKED_HOOKS)
            return not self._valid_notes(self._key(_FEATURE_HOOKS, pair, passed))
        except NotKept:
            return False

    def trim(self) -> None:
        self._files.trim(_MOST_BYTES)

    def _key(self, hooks: list[str], *inputs: Any) -> str:
        config, parameters = self._config, self._config["freqai"]["feature_parameters"]
        if config["runmode"] not in (RunMode.BACKTEST, RunMode.HYPEROPT):
            raise NotKept("run outside a backtest")
        settings = [*map(config.get, _CONFIG_KEYS), *map(parameters.get, _FEATURE_KEYS)]
        code = methods_digest(self._strategy, hooks, *inputs)
        return digest(installation_digest(), settings, code)[:32]

    def _known_key(self, what: str, key_now: Callable[[], str]) -> str | None:
        try:
            return key_now()
        except NotKept as reason:
            self._tell(what, f"The strategy's hooks {reason}")
            return None

    def _valid_notes(self, key: str) -> dict[str, Any] | None:
        notes = self._files.notes(key)
        is_valid = notes and self._questions.answers(notes["answers"]) == notes["answers"]
        return notes if is_valid else None

    def _watched(
        self, what: str, compute: Callable[[], _Result], key: str | None, key_now: Callable[[], str]
    ) -> tuple[_Result, dict[str, str] | None]:
        """Return the result, and the answers that it rests on, or None if it may not be kept."""
        if key is None:
            return compute(), None
        with self._questions.recorded() as record:
            result = compute()
        try:
            record.check()
            if key_now() != key:  # which a kept result would not do
                raise NotKept("change the strategy or a global")
        except NotKept as reason:
            self._tell(what, f"The strategy's hooks {reason}")
            return result, None
        return result, self._questions.answers(sorted(record.questions))

    def _probe(self, dk: FreqaiDataKitchen, passed: pd.DataFrame) -> str:
        """Return a digest of what the last candles give, in case the fingerprint has a gap."""
        count = self._strategy.startup_candle_count + _PROBED_CANDLES
        try:
            return frame_digest(last_features(self._strategy, dk, passed, count))
        except Exception as error:  # the check for look-ahead reports it
            return type(error).__name__

    def _tell(self, what: str, reason: str) -> None:
        if what not in self._told:
            self._told.add(what)
            logger.info("The %s are not kept for later runs. %s.", what, reason)
