"""Updates, stored states and retrainings all give the forecast of one uninterrupted run."""

import io
from dataclasses import replace

import numpy as np
import pytest

from reinforge.data.panel import LOOKBACK
from reinforge.errors import DamagedFileError, DataError
from reinforge.forecast import OnlineForecast
from tests.forecast.panels import ORIGIN, draw, panel_of

ROWS, TRAINED = 2400, 1440


def rows(panel, start, stop=ROWS):
    return panel.take(max(start, 0), stop)


def only(panel, columns):
    return replace(
        panel,
        pairs=tuple(np.array(panel.pairs)[columns]),
        rules=panel.rules[: len(columns)],
        candles=panel.candles[:, columns],
        features=panel.features[:, columns],
    )


def stored(forecast):
    file = io.BytesIO()
    np.savez(file, **forecast.to_arrays())
    file.seek(0)
    return OnlineForecast.from_arrays(dict(np.load(file, allow_pickle=False)))


def later(forecast, panel):
    return forecast.predict(rows(panel, TRAINED)).expected


@pytest.fixture(scope="module")
def panel():
    x, noise = draw(ROWS, pairs=5)
    usable = np.random.default_rng(0).random(noise.shape) > 0.02
    usable[:1700, 4] = usable[2000:, 3] = usable[1900:1960] = False
    panel = panel_of(x, 0.15 * x[..., 0] + 0.3 * x[..., 1] * np.sign(x[..., 3]) + noise, usable)
    panel.candles["open"][:1700, 4] = panel.candles["open"][2000:, 3] = np.nan
    return panel


@pytest.fixture(scope="module", params=[False, True], ids=["pool", "portfolio"])
def split(request):
    return request.param


@pytest.fixture(scope="module")
def whole(panel, split):
    forecast = OnlineForecast.fit(panel, split=split)
    assert later(forecast, panel).any(axis=2).mean() > 0.7
    return forecast


@pytest.fixture(scope="module")
def trained(panel, split):
    return OnlineForecast.fit(only(rows(panel, 0, TRAINED + 5), [0, 1, 2, 3]), split=split).latest()


def test_any_chunks_with_restarts_give_the_same_forecasts(panel, whole, trained):
    forecast = trained
    for stop in (1450, 1464, 1465, 1750, 1751, 2100, ROWS):
        chunk = rows(panel, forecast.updated - ORIGIN - LOOKBACK, stop)
        forecast = stored(forecast.partial_fit(only(chunk, [4, 2, 0, 3, 1])))

    assert (trained.updated, forecast.updated) == (ORIGIN + TRAINED, ORIGIN + ROWS)
    np.testing.assert_allclose(later(forecast, panel), later(whole, panel), atol=1e-7)
    np.testing.assert_array_equal(
        later(forecast.latest(ORIGIN + 2010), panel)[570:], later(forecast, panel)[570:]
    )


def test_later_candles_change_no_earlier_forecast(panel, whole, trained):
    changed = replace(panel, candles=panel.candles.copy(), features=panel.features.copy())
    changed.candles["open"][1800:] *= np.random.default_rng(0).uniform(0.9, 1.1, (600, 5))
    changed.features[1801:] *= -1  # row 1800 is decided at its close, by the estimates before it

    before, after = (later(trained.partial_fit(own), own) for own in (panel, changed))

    np.testing.assert_array_equal(before[:361], after[:361])
    assert not np.allclose(before[361:], after[361:])


def test_a_retraining_with_another_scaling_goes_on_without_a_jump(panel, whole, trained, split):
    order, names = [2, 0, 3, 1], np.array(panel.feature_names)
    features = (panel.features[..., order] * [1.3, 0.8, 1, 2] + 0.4).astype("f4")
    features *= panel.candles["usable"][..., None]
    other = replace(panel, features=features, feature_names=tuple(names[order]))
    new = OnlineForecast.fit(rows(other, 1000, TRAINED), split=split)

    joined = new.continued_from(trained).partial_fit(other)

    expected = later(whole, panel)
    np.testing.assert_allclose(later(joined, other), expected, atol=0.005 * expected.std())
    assert np.abs(later(new, other) - expected)[:24].max() > 0.2 * expected.std()


def test_a_new_feature_brings_its_own_history_and_a_changed_one_is_not_trusted(split):
    x, noise = draw(ROWS, (0.9,) * 3, pairs=5)
    returns = 0.15 * (x[..., 0] + x[..., 1]) + noise
    before = panel_of(x[..., [0, 2]], returns, names="ab")
    after = panel_of(x[..., [1, 0]], returns, names="ba")  # b has kept only its name
    earlier = OnlineForecast.fit(rows(before, 0, TRAINED), split=split).latest()
    new = OnlineForecast.fit(rows(after, 500, TRAINED), split=split)

    found = later(new.continued_from(earlier).partial_fit(after), after)[..., 0]

    np.testing.assert_allclose(found[:24], later(earlier, before)[:24, :, 0], atol=2e-5)
    truth = (returns - noise)[TRAINED:][24:48]
    truth = truth - split * truth.mean(axis=1, keepdims=True)
    found = found[24:48] - split * found[24:48].mean(axis=1, keepdims=True)
    assert np.corrcoef(found.ravel(), truth.ravel())[0, 1] > 0.9


def test_forecasts_that_cannot_be_joined_stay_apart(panel, whole, trained, split):
    assert whole.continued_from(trained) is whole  # they share no recent period
    assert trained.continued_from(replace(trained, feature_names=tuple("abcd"))) is trained
    assert trained.continued_from(replace(trained, minutes=5)) is trained


def test_periods_that_it_is_not_shown_count_as_missing(panel, trained):
    resumed = trained.partial_fit(rows(panel, 2205))

    assert resumed.updated == ORIGIN + ROWS and resumed.claimed
    assert resumed.evidence().rows < trained.evidence().rows + 5 * 200


def test_bad_input_is_refused(panel, trained):
    with pytest.raises(DataError, match="fitted on 4 features"):
        trained.predict(replace(panel, features=panel.features[..., :3]))
    with pytest.raises(DataError, match="not finite"):
        trained.partial_fit(replace(panel, features=panel.features * np.nan))
    with pytest.raises(DamagedFileError, match="lacks"):
        OnlineForecast.from_arrays({"format": np.array(1)})
    with pytest.raises(DamagedFileError, match="newer"):
        OnlineForecast.from_arrays(trained.to_arrays() | {"format": np.array(99)})
