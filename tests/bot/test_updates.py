"""A bot's updates between trainings. The reference is the walk forward on the same candles."""

import shutil
import threading

import numpy as np
import pandas as pd
import pytest
import time_machine

from reinforge.bot import updates
from reinforge.bot.keeper import ModelKeeper
from reinforge.bot.paper import PaperTrading
from reinforge.bot.retraining import THREAD_NAME
from reinforge.bot.updates import CandlesAwaited
from reinforge.errors import DataError
from reinforge.models.store import ModelFiles
from reinforge.models.training_data import TrainingRequest
from reinforge.models.updating import learned_until
from reinforge.records.training import TrainingRecord, record_path
from reinforge.trading.alarm import Alarm
from reinforge.trading.inference import PredictionRequest
from reinforge.walkforward.pair_walk import walk_pair
from tests.support.learning import COLUMNS, LISTED, PAIRS, core_of, day, flat_predictions, walked

HOUR = 3600
HELD = 600  # candles in a frame
BTC, ETH, NEW = PAIRS


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    core = core_of(tmp_path_factory.mktemp("backtest"))
    _, models = walked(core)
    return core, models, flat_predictions(core, models)


@pytest.fixture(autouse=True)
def without_the_brief_wait(monkeypatch):
    """So that even a quick catch-up keeps a decision to the next loop."""
    monkeypatch.setattr(updates, "_BRIEF_SECONDS", 0)


class Exchange:
    """A `History` of the candles that have closed. It raises the `errors`, by pair."""

    warm_up = 0

    def __init__(self, pairs):
        self.pairs, self.now, self.errors, self.reads = {d.pair: d for d in pairs}, 0, {}, []
        self.threads, self.may_answer = set(), threading.Event()

    def members(self, name):
        return [pair for pair, data in self.pairs.items() if data.closes[0] <= self.now]

    def between(self, pair, start, end):
        data = self.pairs[pair]
        return data.take(data.rows_between(start, min(end, self.now - HOUR + 1)))

    def read(self, pairs, start, end):
        self.may_answer.wait()
        self.reads += pairs
        self.threads.add(threading.current_thread())
        return {pair: self.errors.get(pair) or self.between(pair, start, end) for pair in pairs}


class Running:
    """A bot on the backtest's first model. Its threads finish between two loops."""

    def __init__(self, backtest, root, **freqai):
        source, _, self.expected = backtest
        if not (files := ModelFiles(root, "pooled", day(60))).folder.exists():
            shutil.copytree(ModelFiles(source.root, "pooled", day(60)).folder, files.folder)
            shutil.copytree(source.root / "records", root / "records")
        self.core = core = core_of(root, **({"rl_config": {"freeze_model": True}} | freqai))
        self.exchange, self.messages, self.seen = Exchange(core.pairs), [], {}
        self.keeper = ModelKeeper(
            core.settings, root, self._train, self.messages.append, self.exchange
        )

    def loop(self, now, absent=()):
        """Return the pairs that had to wait for their model."""
        exchange, close = self.exchange, now - now % HOUR
        with time_machine.travel(now, tick=False):
            exchange.now = now
            awaited = self.keeper.begin_loop(exchange.members("pooled"), now)
            for pair in sorted(set(exchange.members("pooled")) - awaited - set(absent)):
                data = exchange.between(pair, close - HELD * HOUR, close)
                model = self.keeper.serve("pooled", [data], self.core.recipe, now)
                if self.expected is None:  # a portfolio's decision is not the keeper's
                    continue
                last = slice(len(data.frame) - 1, len(data.frame))
                predictions = self.core.predict(PredictionRequest(model, data, last))
                self.seen[pair, close] = predictions[COLUMNS].iloc[0]
            exchange.may_answer.set()
            for thread in threading.enumerate():
                if thread.name == THREAD_NAME:
                    thread.join()
        exchange.may_answer.clear()
        return awaited

    def live_through(self, first, last):
        """Loop at each midnight, and on the candle after it."""
        for number in range(first, last + 1):
            assert not self.loop(day(number) + 1) and not self.loop(day(number) + HOUR + 1)

    def differences(self, since):
        """Return the largest difference from the backtest at each close."""
        seen = pd.DataFrame(self.seen).T
        seen = seen[seen.index.get_level_values(1) >= since]
        expected = self.expected.loc[seen.index]
        assert expected["rl_expected_return"].any()
        sizes = self.expected.abs().max().replace(0, 1)
        return ((seen - expected).abs() / sizes).max(axis=1).groupby(level=1).max()

    @property
    def learned(self):
        return learned_until(self.keeper.models["pooled"])

    def _train(self, name, end, previous):
        parts = [self.exchange.between(pair, end - day(60) + day(0), end) for pair in PAIRS]
        recipe = self.core.recipe.with_data(parts, self.core.settings)
        return self.core.train(TrainingRequest(name, parts, end, recipe))


def test_day_by_day_it_has_the_walks_forecasts_also_across_a_listing_and_a_retraining(
    backtest, tmp_path
):
    bot = Running(backtest, tmp_path, rl_config={}, live_retrain_hours=30 * 24)

    bot.live_through(61, LISTED)
    assert not bot.exchange.reads  # its own frames were enough
    bot.live_through(LISTED + 1, 119)

    assert bot.differences(day(61)).max() < 1e-5
    assert bot.keeper.models["pooled"].train_end == day(90) and set(bot.exchange.reads) == {NEW}
    assert threading.main_thread() not in bot.exchange.threads
    claimed = pd.concat(
        pd.Series(m.signal_path.claimed, m.signal_path.candles) for _, m, _ in backtest[1]
    )
    claimed = claimed.groupby(level=0).last().loc[day(60) // HOUR : day(119) // HOUR]
    changes = claimed[claimed != claimed.shift()].tolist()[1:]
    told = ["no longer" not in text for text in bot.messages if " an edge" in text]
    assert told == changes and changes[:2] == [False, True]


@pytest.mark.parametrize("back", [64, 89], ids=["three days", "longer than its frames"])
def test_after_a_pause_it_catches_up_before_it_decides(backtest, tmp_path, back):
    Running(backtest, tmp_path).live_through(61, 61)
    bot, now = Running(backtest, tmp_path), day(back) + 5 * HOUR + 1

    assert bot.loop(now) >= {BTC, ETH} and not bot.loop(now + 5)

    assert bot.learned == day(back) and bot.differences(now - 1).max() < 1e-5
    stored = TrainingRecord.load(record_path(tmp_path, "pooled", day(60))).signal_weights
    assert stored.times == list(range(day(60), day(back) + 1, 24 * HOUR))
    assert stored.belief == backtest[1][0].record.signal_weights.belief[: len(stored.times)]


def test_a_restart_goes_on_from_the_stored_state_or_learns_a_damaged_one_again(backtest, tmp_path):
    Running(backtest, tmp_path).live_through(61, 63)
    bot, now = Running(backtest, tmp_path), day(63) + 2 * HOUR + 1
    assert not bot.loop(now) and not bot.exchange.reads and bot.differences(0).max() < 1e-5

    (state,) = tmp_path.glob("sub-train*/*0_state.npz")
    state.write_bytes(state.read_bytes()[:-200])
    bot = Running(backtest, tmp_path)

    assert bot.loop(now) and not bot.loop(now + 5) and bot.differences(0).max() < 1e-5
    assert list(tmp_path.glob("sub-train*/*.damaged"))


def test_a_state_that_has_seen_later_candles_is_not_used(backtest, tmp_path):
    ModelFiles(tmp_path, "pooled", day(60)).save(backtest[1][0].model)  # as `promote` copies it
    early, late = Running(backtest, tmp_path), Running(backtest, tmp_path)

    assert not late.loop(day(90) + 1) and late.learned == day(90) and not late.exchange.reads
    early.loop(now := day(72) + 3 * HOUR + 1)
    early.loop(now + 5)

    assert early.learned == day(72) and early.differences(0).max() < 1e-5


def test_it_waits_for_a_late_pair_and_then_has_the_walks_state(backtest, tmp_path):
    bot = Running(backtest, tmp_path)
    bot.exchange.errors[ETH] = CandlesAwaited("It is late.")

    for minutes in 0, 16, 18:
        bot.loop(day(61) + 60 * minutes + 1, absent=[ETH])
    assert bot.learned == day(60)
    bot.exchange.errors.clear()
    bot.loop(day(61) + 60 * 30, absent=[ETH])  # it is still set aside
    bot.loop(day(61) + HOUR + 1)

    assert bot.learned == day(61) and bot.differences(day(61)).max() < 1e-5 and not bot.messages


@pytest.mark.parametrize(
    ("error", "hours"), [(CandlesAwaited("No answer."), 2), (DataError("It is delisted."), 0)]
)
def test_it_goes_on_without_a_pair_that_stays_away(backtest, tmp_path, error, hours):
    bot = Running(backtest, tmp_path)
    bot.exchange.errors[ETH] = error

    for minutes in range(0, 60 * hours + 21, 20):
        assert minutes not in (20, 40) or bot.learned == day(60)
        assert not bot.loop(day(61) + 60 * minutes + 1, absent=[ETH])
    assert bot.learned == day(61)
    for minutes in 0, 20:  # it is not waited for again
        bot.loop(day(62) + 60 * minutes + 1, absent=[ETH])

    assert bot.learned == day(62)


def test_in_an_outage_it_trades_on_and_says_so_once_and_loses_no_candle(backtest, tmp_path):
    bot, now = Running(backtest, tmp_path), day(88) + 5 * HOUR + 1
    bot.exchange.errors = dict.fromkeys(PAIRS, CandlesAwaited("No answer."))

    assert bot.loop(now)
    assert not any(bot.loop(now + HOUR * hours, absent=PAIRS) for hours in range(1, 4))
    assert bot.learned == day(60) and ["cannot be updated" in x for x in bot.messages] == [True]
    bot.exchange.errors.clear()
    bot.loop(now + 4 * HOUR, absent=PAIRS)
    bot.loop(now + 5 * HOUR)

    assert bot.differences(now + 5 * HOUR - 1).max() < 1e-5


def test_a_portfolio_reaches_the_walks_state_through_a_pause_and_a_listing(tmp_path):
    rl = {"portfolio": True, "freeze_model": True}
    source = core_of(tmp_path / "backtest", rl_config=rl)
    _, models = walked(source, 60, 80)
    bot = Running((source, models, None), tmp_path / "bot", rl_config=rl)

    for number in 61, 62, 74, 75, 76, 77, 78, 79, 80:
        bot.loop(day(number) + 1)

    state, expected = (own.latest().state() for own in (bot.keeper.models["pooled"], models[0][1]))
    assert bot.learned == day(80) and state.keys() == expected.keys()
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(state[name], values, rtol=1e-4, atol=1e-7, err_msg=name)
        else:
            np.testing.assert_array_equal(state[name], values, name)


def test_paper_trades_follow_the_updates_also_over_a_pause(backtest, tmp_path):
    core, models, _ = backtest
    walk, _ = walked(core, 60, 90)
    days = {
        d.pair: walk_pair(walk, d, models[:1], core.predict).paper_days() for d in core.pairs[:2]
    }

    for first, last in (1, 50), (24 * 13 + 5, 24 * 14 + 9):  # it is off while the edge turns round
        bot = Running(backtest, tmp_path)
        paper = PaperTrading(tmp_path, core.predict, lambda data: data, None)
        for hour in range(first, last, 2):
            bot.loop(now := day(60) + HOUR * hour + 1, absent=PAIRS)
            for pair in days:
                data = bot.exchange.between(pair, now - HELD * HOUR, now)
                paper.count_days(data.closes[-1])
                paper.follow(data, "pooled", bot.keeper.models["pooled"])

    expected = Alarm()
    for number in range(61, 75):
        expected = expected.after(day(number), [own[day(number)] for own in days.values()])
    assert paper.alarm.n_days == 14 and paper.alarm.variance == pytest.approx(expected.variance)
