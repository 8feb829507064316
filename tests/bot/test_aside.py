from reinforge.bot.aside import SetAside
from reinforge.bot.refusals import Refusals

HOUR = 3600


def test_pairs_with_one_cause_share_one_message_and_a_single_late_candle_sends_none():
    sent = []
    aside = SetAside(0, sent.append)

    for close, late in (1, "C"), (2, "AB"), (3, "AB"), (4, "AB"), (5, ""):
        for pair in "ABC":
            aside.add(pair, close, "Late.", may_pass=True) if pair in late else aside.remove(pair)
        aside.announce()

    assert sent == ["Set aside: A, B. Late.", "Served again: A, B."]


def test_a_trade_outlasts_one_long_candle_and_an_outage_but_not_two_missed_candles():
    aside, exits = SetAside(1800, [].append), []

    for hour, is_blind in enumerate([False, True, True, False]):
        assert not aside.needs_exit("A", hour * HOUR)  # the candle may yet come
        aside.add("A", hour * HOUR, "Late.", keeps_trade=is_blind)
        exits.append(aside.needs_exit("A", hour * HOUR))

    assert exits == [False, False, False, True]


def tries(kind, candle, hours, is_refused=True):
    """The minutes at which an order that always fails is sent, with a loop every 5 seconds."""
    refusals, sent = Refusals(candle), []
    for now in range(1, int(hours * HOUR), 5):
        refusals.begin_loop()
        if refusals.allows("A", kind, now):
            sent.append(now // 60 if is_refused else now)
            (refusals.refused if is_refused else refusals.failed)("A", kind, now)
    return sent


def test_a_refused_order_pauses_ever_longer_and_an_exit_at_most_an_hour():
    assert tries("exit", 300, hours=4) == [0, 5, 15, 35, 75, 135, 195]
    assert tries("exit", 24 * HOUR, hours=3) == [0, 60, 120]
    assert tries("entry", HOUR, hours=20) == [0, 60, 180, 420, 780, 1140]


def test_a_fault_leaves_the_stop_a_loop_and_pauses_a_minute_at_most():
    assert tries("exit", HOUR, hours=0.06, is_refused=False) == [1, 11, 21, 41, 81, 141, 201]
