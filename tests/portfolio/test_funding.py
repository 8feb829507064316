import numpy as np
import pytest

from reinforge.data.generated_portfolio import autoregressions
from reinforge.portfolio.funding import FundingModel, recent_rates

HOLDINGS = np.array([1.0, 100.0])


def expected_after(paid):
    """Return what each pair is expected to pay a candle over the next hundred or so."""
    model = FundingModel.empty(paid.shape[1], 2).partial_fit(paid, 480_000, 60, HOLDINGS)
    rates, _ = recent_rates(model.rates, 0 * paid[:1], 480_000 + len(paid), 60)
    return rates[0] @ model.weights()[1]


def test_a_steady_rate_counts_in_full_whatever_its_interval_and_one_that_ended_not_at_all():
    paid = np.zeros((4000, 3))
    paid[::8, 0], paid[::4, 1], paid[:3000:8, 2] = 8e-4, -8e-4, 8e-4
    assert expected_after(paid) == pytest.approx([1e-4, -2e-4, 0], rel=0.03, abs=1e-7)


@pytest.mark.parametrize(("persistence", "share"), [(0.998, 0.97), (0.0, 0.05)])
def test_a_new_rate_counts_as_far_as_earlier_ones_have_lasted(persistence, share):
    paid = np.zeros((8001, 21))
    paid[::8, 1:] = 2e-4 * autoregressions(1001, 20, persistence, (0,))
    paid[-9::8, 0] = 1e-9, 8e-4
    assert expected_after(paid)[0] / 1e-4 == pytest.approx(share, abs=0.2)
