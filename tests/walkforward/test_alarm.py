import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge import Position
from reinforge.api.training import _without_entries
from reinforge.bot.bot import Bot
from reinforge.bot.paper import PaperTrading
from reinforge.config import load_settings
from reinforge.data.candles import DAY, date_of
from reinforge.trading.accounts import SimulatedAccount
from reinforge.trading.alarm import Alarm, PaperDay, Period, alarm_periods
from reinforge.walkforward.pair_walk import walk_pair
from reinforge.walkforward.walk import WalkForward
from reinforge.walkforward.windows import plan_windows
from tests.support.core import FIRST, Core
from tests.support.markets import START
from tests.support.turning import turning_frames

PAIRS = ["BTC/USDT", "ETH/USDT"]
FREQAI = {"train_period_days": 60, "backtest_period_days": 100}
# A forecast would follow the reversal within days, before the alarm could sound.
RL = {"reward": "pnl", "pool_pairs": True, "train_cycles": 20}


def periods_of(returns, sharpe=3):
    days = {DAY * n: PaperDay(gain, sharpe / 365**0.5, 1.0) for n, gain in enumerate(returns, 1)}
    return alarm_periods({"BTC/USDT": days})


@pytest.mark.slow
def test_on_days_with_fat_tails_it_is_quick_after_a_reversal_and_seldom_false():
    noise = np.random.default_rng(5).standard_t(4, (120, 365)) / 2**0.5
    drift = 3 / 365**0.5
    turned = np.where(np.arange(365) < 60, drift, -drift)

    false = [bool(periods_of(days + drift)) for days in noise]
    found = [bool(periods_of((days + turned)[:180])) for days in noise]

    assert np.mean(false) <= 0.2 and np.mean(found) >= 0.75


def test_days_on_which_no_model_meant_to_trade_count_for_nothing():
    losing = {DAY * n: PaperDay(-1.0, 0.15, 1.0) for n in range(1, 30)}
    idle = {DAY * n: PaperDay() for n in range(-300, 0)}

    assert alarm_periods({"A": idle | losing}) == alarm_periods({"A": losing}) != []


@pytest.fixture(scope="module")
def given():
    return turning_frames(PAIRS)


def test_it_stands_aside_soon_after_a_reversal_and_returns_with_the_edge(given):
    data = reinforge.Dataset.from_frames(given, fee=0.0005)

    warned, aside, off = (
        reinforge.walk_forward(data, FREQAI | {"rl_config": RL | {"edge_alarm": mode}})
        for mode in ("warn", "stand_aside", "off")
    )

    (alarm,) = aside._run.info.alarms
    start, end = (pd.Timestamp(word.strip(":"), tz="UTC") for word in alarm.split()[5:8:2])
    assert 70 < (start - START).days < 85 and 100 < (end - START).days < 120
    is_within = [run.trades["open_date"].between(start, end, "right") for run in (warned, aside)]
    assert is_within[0].sum() > 50 and not is_within[1].any()
    assert (aside.trades["open_date"] > end).sum() > 50
    assert aside.total_return > warned.total_return == off.total_return
    assert warned._run.info.alarms[0] in alarm and not off._run.info.alarms


def test_a_sized_position_does_not_grow_while_it_sounds(given):
    rl = RL | {"edge_alarm": "stand_aside", "action_space": "target"}
    data = reinforge.Dataset.from_frames(given, fee=0.0005)
    run = reinforge.walk_forward(data, FREQAI | {"rl_config": rl})
    (pair, *_) = data._pairs_under(load_settings({"rl_config": rl}))
    account = SimulatedAccount(_without_entries(pair, [Period(pair.closes[0])]), 0)
    account.orders[:4] = 0.3, 1.0, 0.0, 0.5

    account.advance_to(4)

    assert run._run.info.alarms and account.steps["exposure"][:4].tolist() == [0.3, 0.3, 0, 0]


def test_a_bot_that_restarts_sounds_and_ends_it_on_the_walk_forwards_days(given, tmp_path):
    rl = RL | {"edge_alarm": "stand_aside", "freeze_model": True}
    core = Core(tmp_path, given, **FREQAI, rl_config=rl, save_backtest_models=True)
    windows = plan_windows(core.settings, FIRST + 60 * DAY, FIRST + 130 * DAY)
    walk = WalkForward(core.settings, tmp_path, core.recipe, windows, core.train)
    models = list(walk.models("pooled", core.pairs))
    paper_days = {
        data.pair: walk_pair(walk, data, models, core.predict).paper_days() for data in core.pairs
    }
    (period,) = alarm_periods(paper_days)
    messages, entries = [], {}

    for row in range(60 * 24 - 1, 125 * 24):
        if row % 251 == 0 or row == 67 * 24 or not entries:
            paper = PaperTrading(tmp_path, core.predict, lambda data: data, None)
            bot = Bot(core.settings, tmp_path, None, core.predict, messages.append, paper)
        # It misses the other hours and some whole days, and catches up.
        if row % 24 in (23, 0, 9) and not 62 * 24 < row < 67 * 24:
            for data in core.pairs:
                seen = data.take(slice(row - 300, row + 1))
                decision = bot.decide(seen, lambda row: Position(), core.recipe, seen.closes[-1])
                entries[data.pair, seen.closes[-1]] = decision

    aside = [close for (_, close), each in entries.items() if each.insights["rl_stands_aside"]]
    assert [date_of(min(aside) - 3600), date_of(max(aside))] == [*map(date_of, period)]
    assert {each.action for (_, close), each in entries.items() if close in aside} == {0}
    whole = Alarm()
    for end in range(FIRST + 61 * DAY, FIRST + 124 * DAY + 1, DAY):
        whole = whole.after(end, [days[end] for days in paper_days.values()])
    assert paper.alarm.variance == pytest.approx(whole.variance)
    assert len(messages) == 2 and "may be gone" in messages[0] and "recovered" in messages[1]
