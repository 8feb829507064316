"""The core's parts, put together without freqtrade."""

from functools import partial

from reinforge import Dataset
from reinforge.config import load_settings
from reinforge.models.recipe import Recipe
from reinforge.models.trainer import Trainer
from reinforge.models.training_data import TrainingRequest
from reinforge.trading import inference
from tests.support.markets import START, frames

DAY = 24 * 3600
FIRST = int(START.timestamp())


class Core:
    """`trained` lists the requests that it has trained for."""

    def __init__(self, root, given=None, **freqai):
        written = {"train_period_days": 3, "backtest_period_days": 1, **freqai}
        self.root, self.recipe = root, Recipe.of(written)
        self.settings = load_settings(written, user_learner=True)  # so the reward is `pnl`
        data = Dataset.from_frames(given or frames(days=6), fee=0.0005, stoploss=-0.01)
        self.pairs, self.trained = data._pairs_under(self.settings), []
        self.predict = partial(inference.predict, settings=self.settings)

    def train(self, request):
        self.trained.append(request)
        return Trainer(self.settings, self.root).train(request)

    def request(self, end=FIRST + 3 * DAY, name=None, previous=None):
        parts = [data.take(data.rows_between(end - 3 * DAY, end)) for data in self.pairs]
        recipe = self.recipe.with_data(self.pairs, self.settings)
        return TrainingRequest(name or parts[0].pair, parts, end, recipe, previous=previous)
