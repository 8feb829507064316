"""From a known forecast to weights: what they earn, their size, and what they may depend on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.portfolio_markets import MARKETS
from reinforge.data.candles import candle_number, read_candles
from reinforge.data.panel import LOOKBACK, Panel
from reinforge.portfolio.allocator import Allocator
from reinforge.portfolio.limits import BOUNDS, Limits
from reinforge.portfolio.moment import Moment
from reinforge.settings.portfolio import PortfolioSettings
from reinforge.sim.market import Market, make_rules

pytestmark = pytest.mark.slow

SETTINGS = PortfolioSettings(target_volatility=0.2, max_gross=9, max_net=9, max_weight=9)


@cache
def drawn(name, **law):
    return replace(MARKETS[name], pairs=6, train_days=30, trade_days=60, **law).generate(0)


def panel_of(book, can_short=True, impact=0.0):
    """Its one feature is the planted drift."""
    rules = make_rules(fee=book.market.fee, can_short=can_short, candle_minutes=60)
    markets = []
    for drift, (pair, frame) in zip(book.drift.T, book.frames.items(), strict=True):
        candles = read_candles(frame, 0.0, pair)
        candles["funding"], candles["impact"] = frame["funding_rate"] * frame["open"], impact
        origin = candle_number(frame["date"][0], rules)
        markets.append(Market(candles, drift[:, None], rules, origin=origin, pair=pair))
    return Panel.of(markets)


def told(panel, share=1.0, persistence=0.99):
    def forecast(start, stop, discounts):
        sums = share * panel.features[start:stop] / (1 - persistence * discounts)
        is_common = np.abs(sums.mean(axis=1)) > 0.1 * np.abs(sums).mean(axis=1)
        return sums.mean(axis=1), sums * ~is_common[:, None]

    return forecast


def fitted(panel, settings=SETTINGS, **forecast):
    return Allocator.before(panel, settings).partial_fit(panel, told(panel, **forecast))


def decisions(allocator, panel, first, slots=99, equity=1.0, **forecast):
    step, own = allocator.start(panel, told(panel, **forecast)), allocator.settings
    limits, closes = Limits(own.max_gross, own.max_net, own.max_weight), panel.candles["close"]
    held, upper = np.zeros(len(panel.pairs)), np.full(len(panel.pairs), 9.0)
    lower, found = -upper * panel.rules[0].can_short, []
    for row in range(first, panel.n_rows):
        moves = np.nan_to_num(closes[row] / closes[row - 1] - 1)
        held = held * (1 + moves) / (1 + held @ moves)
        found.append(step(Moment(row, held, equity, lower, upper, 0 * held, slots, limits)))
        held = found[-1].weights
    return found


def weights(*arguments, **options):
    return np.array([targets.weights for targets in decisions(*arguments, **options)])


@pytest.mark.parametrize(
    ("name", "law"),
    [("relative", {"strength": 0.01}), ("common", {}), ("carry", {"funding": 0.0005})],
)
def test_it_earns_about_the_optimum_at_about_the_target_with_few_orders(name, law):
    book = drawn(name, **law)
    panel = panel_of(book)
    found = decisions(fitted(panel), panel, book.first)
    held = np.array([targets.weights for targets in found])
    assert book.share_of_optimum(held) > 0.9
    assert 0.6 < book.volatility(held) / 0.2 < 1.2
    assert np.mean([targets.bound == BOUNDS.index("cost") for targets in found]) > 0.8


def test_a_weak_forecast_gets_a_small_book_and_a_faint_one_none():
    book = drawn("relative", strength=0.01)
    panel, last = panel_of(book), book.first + 1200
    sizes = [
        np.abs(weights(fitted(panel, share=share), panel, last, share=share)).mean()
        for share in (1, 0.15, 0.03)
    ]
    assert sizes[0] > 1.5 * sizes[1] > 0 == sizes[2]


def test_the_book_is_closed_when_the_forecast_ends_and_outlives_a_wild_one():
    book = drawn("common")
    panel = panel_of(book)
    usual = weights(fitted(panel), panel, 1500)
    panel.features[900:903] *= 1e4
    panel.features[1800:] *= 1e-4
    held = weights(fitted(panel), panel, 1500)
    assert np.abs(held[:300]).mean() > 0.6 * np.abs(usual[:300]).mean()
    assert np.abs(held[300 + 300 :]).max() < 0.05 * np.abs(held[:300]).max()


def test_a_wild_forecast_takes_the_volatility_to_its_cap_and_no_further():
    panel = panel_of(drawn("relative", strength=0.02)).take(0, 900)
    allocator = fitted(panel)
    covariance = allocator.estimates(panel, 890)[0].covariance
    for share in (10, 1e4):
        held = weights(allocator, panel, 890, share=share)[0]
        assert np.sqrt(held @ covariance.times(held) * 8760) == pytest.approx(2.5 * 0.2, rel=0.25)


def test_a_slow_signal_gets_a_position_and_a_fast_one_of_its_size_none():
    book = drawn("relative", strength=0.01, persistence=0.0)
    panel = panel_of(book)
    assert not weights(fitted(panel, persistence=0), panel, book.first + 1200, persistence=0).any()


@pytest.fixture(scope="module")
def mixed():
    panel = panel_of(drawn("relative", strength=0.02, funding=0.0003)).take(5, 900)
    return panel, fitted(panel)


def test_any_chunks_restarts_and_orders_of_the_pairs_give_the_same_weights(mixed):
    panel, whole = mixed
    own = Allocator.before(panel, SETTINGS)
    backwards = Panel(
        *(panel.pairs[::-1], panel.rules, panel.origin),
        *(array[:, ::-1] for array in (panel.candles, panel.listed, panel.features)),
        panel.feature_names,
    )
    for stop, rows in [(100, panel), (101, panel), (500, backwards), (700, panel), (895, panel)]:
        rows = rows.take(max(own.updated - panel.origin - LOOKBACK, 0), stop)
        own = Allocator.from_arrays(own.latest().to_arrays()).partial_fit(rows, told(rows))
    expected = weights(whole, panel, 800)
    assert expected.any()
    np.testing.assert_allclose(
        weights(own, panel.take(800 - LOOKBACK, 895), LOOKBACK), expected, atol=1e-9
    )


def test_later_candles_change_no_earlier_weight(mixed):
    panel, whole = mixed
    changed = replace(panel, candles=panel.candles.copy(), features=panel.features.copy())
    for name in ("close", "funding"):
        changed.candles[name][811:, 2] *= 1.5
    changed.features[811:] *= -1
    before, after = weights(whole, panel, 760), weights(fitted(changed), changed, 760)
    np.testing.assert_array_equal(after[:51], before[:51])
    assert (after[51] != before[51]).any()


def test_a_pair_that_it_has_not_learned_is_not_held_until_the_next_update(mixed):
    panel, _ = mixed
    arrays = (array[:800, 1:] for array in (panel.candles, panel.listed, panel.features))
    fewer = Panel(panel.pairs[1:], panel.rules[1:], panel.origin, *arrays, panel.feature_names)
    found = decisions(fitted(fewer).partial_fit(panel, told(panel)), panel, 800)
    assert (found[0].weights[0], BOUNDS[found[0].bound[0]]) == (0, "no_history")
    assert any(targets.weights[0] for targets in found[24:])


def test_a_neutral_book_with_few_slots_and_little_gross_keeps_all_three(mixed):
    panel, _ = mixed
    settings = PortfolioSettings(target_volatility=0.5, max_gross=0.5, max_net=0)
    held = weights(fitted(panel, settings), panel, 600, slots=3)
    assert np.abs(held.sum(axis=1)).max() < 1e-9
    assert 0.4 < np.abs(held).sum(axis=1).max() <= 0.5 + 1e-9
    assert np.count_nonzero(held, axis=1).max() == 3


def test_on_spot_it_is_long_or_cash():
    book = drawn("common")
    panel = panel_of(book, can_short=False)
    held = weights(fitted(panel), panel, book.first)
    assert held.min() == 0
    assert not held[book.drift[book.first :, 0] < -3e-4].any()
    assert held[book.drift[book.first :, 0] > 2e-4].any(axis=1).all()


def test_a_large_wallet_trades_less_for_its_impact():
    panel = panel_of(drawn("relative", strength=0.02), impact=1e-5).take(0, 900)
    allocator = fitted(panel)
    small, large = (
        np.abs(np.diff(weights(allocator, panel, 600, equity=equity), axis=0)).sum()
        for equity in (1.0, 1e6)
    )
    assert 0 < large < 0.7 * small


def test_a_delisted_pair_changes_no_weight_by_staying_in_the_panel():
    """A bot's panel has only the pairs that trade at present."""
    whole = panel_of(drawn("common"))
    whole = whole.take(0, (whole.origin + 1000) // 24 * 24 - whole.origin + 20)
    ends, first = whole.n_rows - 15, whole.n_rows - 18
    allocator = fitted(whole)
    candles, listed = whole.candles.copy(), whole.listed.copy()
    candles["close"][ends - 1, 0] *= 0.7  # a crash, which would count as the market's turbulence
    candles["close"][ends:, 0], candles["usable"][ends:, 0], listed[ends:, 0] = np.nan, False, False
    panel = replace(whole, candles=candles, listed=listed)
    others = {name: getattr(panel, name)[:, 1:] for name in ("candles", "listed", "features")}
    bots = replace(panel, pairs=panel.pairs[1:], rules=panel.rules[1:], **others)

    def market_only(own):
        return lambda start, stop, discounts: (
            np.full((stop - start, len(discounts)), 1e-3),
            np.zeros((stop - start, len(own.pairs), len(discounts))),
        )

    prepare = allocator.period_terms(panel, market_only(panel))
    ours, theirs = prepare(ends), allocator.period_terms(bots, market_only(bots))(ends)

    assert prepare(first).rows == range(first, ends) and theirs.expected.all()
    np.testing.assert_allclose(ours.expected[:, 1:], theirs.expected, rtol=1e-9)
    np.testing.assert_allclose(ours.specific[:, 1:], theirs.specific, rtol=1e-9)
