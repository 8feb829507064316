"""Reading the arguments that the API's functions share."""

import hashlib
import logging
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from reinforge.config import check_startable, load_settings, setting_notices
from reinforge.data.dataset import Dataset
from reinforge.data.lookahead import Findings
from reinforge.data.pair import PairData
from reinforge.errors import DataError, SettingsError
from reinforge.io.pickling import pack
from reinforge.models.model import POOLED
from reinforge.models.recipe import MODEL_CODE, Recipe
from reinforge.models.user_code import UserCode
from reinforge.rewards.custom import RewardFunction
from reinforge.settings.root import Settings
from reinforge.walkforward.walk import pool_members

logger = logging.getLogger(__name__)


class Experiment(NamedTuple):
    """A dataset under validated settings."""

    pairs: list[PairData]
    settings: Settings
    user_code: UserCode
    recipe: Recipe
    findings: Findings  # of the check for look-ahead

    @classmethod
    def of(
        cls,
        data: Dataset,
        freqai_config: Mapping[str, Any] | None,
        reward: RewardFunction | None,
        reward_columns: Mapping[str, str] | None,
        user_learner: bool = False,
    ) -> "Experiment":
        written = {} if freqai_config is None else freqai_config
        if not isinstance(written, Mapping):
            raise SettingsError("Give the config's freqai section as a dict.")
        written = written.get("freqai", written)  # a whole config is unambiguous
        user_code = UserCode(reward, reward_columns or {})
        settings = load_settings(written, user_reward=bool(reward), user_learner=user_learner)
        check_startable(settings)
        for line in setting_notices(settings, user_reward=bool(reward)):
            logger.warning(line)
        code = [hashlib.sha256(pack(reward)).hexdigest(), dict(user_code.reward_columns)]
        recipe = Recipe.of(written).adding({MODEL_CODE: code})
        pairs = checked_dataset(data)._pairs_under(settings)
        return cls(pairs, settings, user_code, recipe, data._findings)

    def groups(self) -> dict[str, list[PairData]]:
        """Return the pairs that each model trains on, by the model's name."""
        by_name = {data.pair: data for data in self.pairs}
        if not self.settings.rl.pooled:
            return {pair: [data] for pair, data in by_name.items()}
        members = pool_members(list(by_name), self.settings)
        if missing := [pair for pair in members if pair not in by_name]:
            raise DataError(
                f"rl_config.pool_pairs names {missing}, which the dataset lacks. Add them."
            )
        return {POOLED: [by_name[pair] for pair in members]}


def checked_dataset(data: object) -> Dataset:
    if not isinstance(data, Dataset):
        raise DataError(
            f"The data is a {type(data).__name__}. Make a dataset of it, with "
            'reinforge.Dataset.from_frames({"BTC/USDT": frame}, fee=0.001).'
        )
    return data


def parse_timerange(timerange: str) -> tuple[int | None, int | None]:
    """Return the timestamps of a range written as for freqtrade. Either end may be left out."""
    if ends := re.fullmatch(r"(\d{8}(?:T\d{4})?)?-(\d{8}(?:T\d{4})?)?", str(timerange)):
        try:
            start, stop = (
                end and int(datetime.fromisoformat(end).replace(tzinfo=UTC).timestamp())
                for end in ends.groups()
            )
        except ValueError as error:
            raise SettingsError(f"The timerange {timerange} has no such date: {error}.") from error
        return start or None, stop or None
    raise SettingsError(f"The timerange is {timerange!r}. Write it like 20240301-20240601.")
