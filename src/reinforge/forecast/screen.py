"""The search for nonlinear signals: a product of two features, or a shape of one.

It only proposes. A signal that gets a slot starts without evidence, and earns it on later returns.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from reinforge.compiled import vectorised
from reinforge.forecast.signals import BINS, NO_FEATURE, bin_of, gate

_LEVEL = 0.03  # the chance that one look proposes noise


@dataclass(eq=False)
class Screen:
    """Discounted sums of the residual scores, and of their variances."""

    products: np.ndarray  # (F, F): a feature, times the gate of another
    spreads: np.ndarray  # (3, F): the variance, and the same times the feature and its gate squared
    bins: np.ndarray  # (2, F, BINS)

    @classmethod
    def empty(cls, width: int) -> "Screen":
        return cls(np.zeros((width, width)), np.zeros((3, width)), np.zeros((2, width, BINS)))

    def add(self, standard: np.ndarray, scores: np.ndarray, with_products: bool) -> None:
        """Add `standard` features, (rows, pairs, F), and their residual `scores`, (rows, pairs)."""
        standard, scores = standard.reshape(scores.size, -1), scores.ravel()
        gates = gate(standard)
        bins = np.zeros((standard.shape[1], BINS, 2))  # so that a bin's two sums are neighbours
        _add_rows(standard, gates, scores, np.empty(len(bins), np.int32), self.spreads, bins)
        self.bins += bins.transpose(2, 0, 1)
        if with_products:
            self.products += (standard * scores.astype(np.float32)[:, None]).T @ gates

    def discount(self, factor: float) -> None:
        self.products *= factor
        self.spreads *= factor**2
        self.bins[0] *= factor
        self.bins[1] *= factor**2

    def propose(self, taken: np.ndarray) -> tuple[int, int, np.ndarray] | None:
        """Return the best slot that is not among `taken`, (any, 2), if it is significant.

        That is its feature, its other feature and its shape. Its sums start afresh.
        """
        width = len(self.products)
        variances = np.outer(self.spreads[1], self.spreads[2]) / (self.spreads[0, 0] + 1e-30)
        products = self.products**2 / (variances + 1e-30)
        sums, spreads = self.bins
        total = spreads.sum(axis=1, keepdims=True) + 1e-30
        centred = sums - spreads * sums.sum(axis=1, keepdims=True) / total
        freedom = np.maximum((spreads > 0).sum(axis=1) - 1, 1)
        shapes = width * chdtrc(freedom, (centred**2 / (spreads + 1e-30)).sum(axis=1))
        for feature, other in taken.tolist():
            if other != NO_FEATURE:
                products[feature, other] = 0
            elif feature != NO_FEATURE:
                shapes[feature] = np.inf

        feature, other = divmod(int(products.argmax()), width)
        chance = width**2 * chdtrc(1, products[feature, other])
        if min(chance, shapes.min()) > _LEVEL / 2:
            return None
        if chance <= shapes.min():
            self.products[feature, other] = 0
            return feature, other, np.zeros(BINS)
        feature = int(shapes.argmin())
        frequency = spreads[feature] / total[feature]
        shape = centred[feature] / (spreads[feature] + 0.02 * total[feature])  # shrinks rare bins
        shape -= shape @ frequency
        self.bins[:, feature] = 0
        return feature, NO_FEATURE, shape / np.sqrt(shape**2 @ frequency)


@vectorised
def _add_rows(
    standard: np.ndarray,
    gates: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    spreads: np.ndarray,
    bins: np.ndarray,
) -> None:
    total, plain, gated = 0.0, spreads[1], spreads[2]
    for row, score in enumerate(scores):
        square, own, gate = score * score, standard[row], gates[row]
        total += square
        for feature in range(len(places)):
            plain[feature] += square * (own[feature] * own[feature])
            gated[feature] += square * (gate[feature] * gate[feature])
        for feature in range(len(places)):
            places[feature] = bin_of(own[feature])
        for feature in range(len(places)):
            place = np.uint32(places[feature])
            bins[feature, place, 0] += score
            bins[feature, place, 1] += square
    for feature in range(len(places)):
        spreads[0, feature] += total
