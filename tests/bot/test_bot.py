import threading

import pytest

from reinforge import Position, ReinforgeError
from reinforge.bot.bot import ACTED, NO_MODEL, NO_ORDER, Bot
from reinforge.models.model import POOLED
from reinforge.models.store import ModelFiles, stored_models
from reinforge.trading.accounts import SimulatedAccount
from reinforge.trading.inference import PredictionRequest
from tests.support.core import DAY, FIRST, Core
from tests.support.markets import frames

ROW = 3 * 288 - 1  # the last of the first training period


class Running:
    """A bot on a core's candles. Its trainings wait for `finish_training`."""

    def __init__(self, core):
        self.core, self.error, self._may_train = core, None, threading.Event()
        self.messages = []
        self.bot = Bot(core.settings, core.root, self._train, core.predict, self.messages.append)

    def decide(self, row, positions=lambda row: Position(), data=None, minutes_late=0):
        data, now = data or self.core.pairs[0], FIRST + 300 * (row + 1) + 60 * minutes_late
        return self.bot.decide(data.take(slice(row + 1)), positions, self.core.recipe, now)

    def finish_training(self):
        self._may_train.set()
        if thread := self.bot.keeper._retraining._thread:
            thread.join()
        self._may_train.clear()

    def _train(self, name, end, previous):
        self._may_train.wait()
        if self.error:
            raise self.error
        return self.core.train(self.core.request(end, name, previous))


@pytest.fixture
def running(tmp_path):
    """Makes a bot whose folder has the first period's model."""
    made = []

    def make(given=None, name="BTC/USDT", **freqai):
        core = Core(tmp_path, given, **{"live_retrain_hours": 24, **freqai})
        if not stored_models(tmp_path, name):
            model = core.train(core.request(name=name))
            ModelFiles(tmp_path, name, model.train_end).save(model)
        made.append(Running(core))
        return made[-1]

    yield make
    for each in made:
        each.finish_training()


def test_candle_by_candle_it_takes_the_walk_forwards_actions(running):
    bot = running(conv_width=3, rl_config={"frame_stacking": 2})
    (data,), rows = bot.core.pairs, slice(ROW, ROW + 60)
    model, account = stored_models(bot.core.root, data.pair)[0].load(), SimulatedAccount(data, ROW)
    request = PredictionRequest(model, data, rows, account.position, account.accounts[ROW])
    account.orders[rows] = expected = bot.core.predict(request)["&-action"]
    account.advance_to(rows.stop)

    taken = [bot.decide(row, account.position).action for row in range(rows.start, rows.stop)]

    assert taken == expected.tolist() and set(taken) == {0, 1, 2}


def test_the_old_model_trades_until_the_new_one_is_ready(running):
    bot = running(live_retrain_hours=1)

    def trained_up_to(row):
        return (bot.decide(row).request.model.train_end - FIRST) // 300 - 1

    assert [trained_up_to(ROW + later) for later in (11, 12, 13)] == [ROW] * 3
    bot.finish_training()
    assert trained_up_to(ROW + 14) in (ROW + 12, ROW + 13)
    assert len(bot.core.trained) == 2


def test_after_a_restart_with_an_expired_model_it_waits_for_the_training_but_not_for_ever(running):
    freqai = {"live_retrain_hours": 1, "expiration_hours": 2}
    bot = running(rl_config={"model_wait_minutes": 10}, **freqai)

    statuses = [bot.decide(ROW + 36 + later).do_predict for later in range(3)]
    bot.finish_training()

    assert statuses == [NO_ORDER, NO_ORDER, NO_MODEL]
    assert bot.decide(ROW + 39).do_predict == ACTED
    assert [text.split()[4:6] for text in bot.messages] == [["has", "expired."], ["is", "new,"]]


def test_it_does_not_wait_once_the_training_has_failed(running, caplog):
    bot = running(live_retrain_hours=1, expiration_hours=2)
    bot.error = ReinforgeError("No candles.")

    assert bot.decide(ROW + 36).do_predict == NO_ORDER
    bot.finish_training()

    assert bot.decide(ROW + 36).do_predict == NO_MODEL and "No candles." in caplog.text
    bot.bot.keeper._retraining._failures.clear()  # as if it were time for the next try
    bot.decide(ROW + 37)
    bot.finish_training()
    assert sum("failed to train" in text for text in bot.messages) == 1


def test_another_config_keeps_the_model_until_its_own_is_trained(running, caplog):
    running()
    bot = running(model_training_parameters={"gamma": 0.9})

    assert bot.decide(ROW + 1).request.model.train_end == FIRST + 3 * DAY
    bot.finish_training()

    assert "changes to model_training_parameters.gamma" in caplog.text
    assert bot.decide(ROW + 2).request.model.train_end == FIRST + 3 * DAY + 300


def test_a_frozen_model_never_retrains_or_expires_and_is_refused_without_its_features(running):
    running()
    bot = running(live_retrain_hours=1, expiration_hours=2, rl_config={"freeze_model": True})
    (data,) = bot.core.pairs

    assert bot.decide(ROW + 500).do_predict == ACTED
    bot.finish_training()
    assert not bot.core.trained
    with pytest.raises(ReinforgeError, match=r"frozen model cannot trade.*%-minute"):
        bot.decide(ROW + 501, data=data.with_frame(data.frame.drop(columns="%-minute")))


def test_a_pooled_model_trades_a_pair_that_it_has_never_seen(running, tmp_path):
    given = frames(["BTC/USDT", "ETH/USDT", "NEW/USDT"], days=4)
    (new,) = Core(tmp_path, {"NEW/USDT": given.pop("NEW/USDT")}).pairs
    bot = running(given, POOLED, rl_config={"pool_pairs": True})
    rows = range(ROW, ROW + 100)

    actions = [bot.decide(row, data=new).action for row in rows]

    volumes = new.frame["volume"][rows]
    assert {action for action, volume in zip(actions, volumes, strict=True) if volume > 2000} == {1}
    assert {action for action, volume in zip(actions, volumes, strict=True) if volume < 700} == {0}
