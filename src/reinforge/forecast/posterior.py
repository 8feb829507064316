"""Which signals forecast now, and with what weights: Bayesian model averaging.

The models are those that forward selection meets: none, each signal alone, the best one with each
other signal, and so on. A further signal is judged on what the chosen ones leave of it, so copies
of a feature share one weight and one piece of evidence.

The odds of an edge are a mixture of likelihood ratios against "none", each a product of forecasts
made before their outcomes. Such a mixture may be looked at every day (Ville's inequality).
"""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import on_matrices, vectorised
from reinforge.forecast import dynamics
from reinforge.forecast.dynamics import ALIVE, LOG_BAYES_FACTOR, MEAN, SIGN, SQUARE

_MOST_SIGNALS = 8  # in a model
_SHORTLIST = 8  # signals that are weighed at each step; the others count as 0, which is cautious
_BEHIND = 5.0  # nor is one weighed whose promise is this far behind the best's, in nats
_FURTHER = 1.0  # the prior odds of one more signal, beside a live one
_COLLINEAR = 0.02  # a signal with less than this share of its variance left is a copy
_UNSTEADY = 0.25  # of what one signal explains of another, this share may fail in a single bin
_SAMPLING = 2.0  # the variance of a loading that is measured on one row
_NEGLIGIBLE = math.log(0.02)  # of the best model so far
_WILD = 3.0  # a bin whose scores vary this many times more than usual counts for less
_FEW_DATES = 30.0  # fewer than this say little of how the scores vary
_TINY = 1e-30


class Prior(NamedTuple):
    odds: float  # of an edge
    shares: np.ndarray  # (signals,) they split those odds
    # This signal changes through time, so its history is comparable with none, and it joins none.
    lone: int


class Posterior(NamedTuple):
    weights: np.ndarray  # (signals,) the means
    deviations: np.ndarray  # (signals,)
    alive: float  # the probability that some weight is not 0 now
    belief: float  # the same, less the chance that its sign is mistaken
    log_evidence: float  # the Bayes factor of an edge now, against never having had one


class _Step(NamedTuple):
    signals: np.ndarray  # (shortlist,)
    best: int  # the place in that list of the one that later steps build on
    log_weights: np.ndarray  # of the model that each one completes
    moments: np.ndarray  # (shortlist, 5) as `dynamics.weigh` gives them
    loadings: np.ndarray  # (all signals,) on what was left of the best one


def infer(
    sums: np.ndarray,
    widths: np.ndarray,
    gram: np.ndarray,
    sampled: np.ndarray,
    dates: np.ndarray,
    lives: np.ndarray,
    prior: Prior,
) -> Posterior:
    """Return the posterior of the present weights.

    `sums` is a history, (3, bins, signals), whose bins last `widths` years. `gram` is the signals'
    mean products on so many `sampled` rows, in units of the noise's variance. Each signal has been
    seen on so many `dates`. `lives`, (2, signals), says for how many candles it persists, and if it
    is a product, for how many its slower factor does.
    """
    count, log_shares = len(gram), np.log(prior.shares + _TINY)
    scaled, usual = np.empty((2, count, len(widths))), np.empty(count)
    _standardise(sums, dates, scaled, usual)
    left = 1.0 * ((usual > 0) & (prior.shares > 0) & (gram.diagonal() > 0))  # of each variance
    factors, promise = np.empty((_MOST_SIGNALS, count)), np.empty(count)

    steps: list[_Step] = []
    log_path, log_total, log_best, dead = 0.0, 0.0, 0.0, 1.0
    while len(steps) < _MOST_SIGNALS and log_path > log_best + _NEGLIGIBLE:
        _scan(scaled, left, log_shares, promise)
        signals = (-promise).argsort(kind="stable")[:_SHORTLIST]
        first = signals[int(signals[0] == prior.lone)]
        if not len(signals := signals[promise[signals] > promise[first] - _BEHIND]):
            break
        moments = np.empty((len(signals), 5))
        dynamics.weigh(scaled, signals, widths, dynamics.LAWS, moments)
        log_odds = math.log(dead * prior.odds + (1 - dead) * _FURTHER)
        log_weights = log_path + log_odds + log_shares[signals] + moments[:, LOG_BAYES_FACTOR]
        best = int(np.where(signals == prior.lone, -np.inf, log_weights).argmax())
        log_path, dead = log_weights[best], dead * (1 - moments[best, ALIVE])
        log_best = max(log_best, log_path)
        log_total = np.logaddexp(log_total, np.logaddexp.reduce(log_weights))

        loadings, own = np.empty(count), factors[: len(steps) + 1]
        _partial_out(signals[best], gram, sampled, lives, scaled, usual, left, own, loadings)
        left[prior.lone] = 0.0
        steps.append(_Step(signals, best, log_weights, moments, loadings))

    weights, deviations, alive, belief = _average(steps, log_total, count)
    log_evidence = math.log(max(alive, _TINY)) + log_total - math.log(prior.odds)
    return Posterior(weights, deviations, min(alive, 1.0), min(belief, 1.0), log_evidence)


def _average(
    steps: list[_Step], log_total: float, count: int
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Average the models. Each step's weights are those of what the earlier steps left."""
    weights, variances = np.zeros((2, count))
    deeper = alive = belief = 0.0  # summed over the models of this step and the later ones
    for signals, best, log_weights, moments, loadings in reversed(steps):
        chances = np.exp(log_weights - log_total)
        chances[best] += deeper
        means, sure = chances * moments[:, MEAN], np.abs(moments[:, SIGN])
        variances[signals] += chances * moments[:, SQUARE] - means**2
        weights[signals[best]] -= loadings @ weights
        weights[signals] += means
        alive = chances @ moments[:, ALIVE] + (1 - moments[best, ALIVE]) * alive
        belief = chances @ sure + (1 - sure[best]) * belief
        deeper = chances.sum()
    return weights, np.sqrt(np.maximum(variances, 0)), alive, belief


@vectorised
def _standardise(
    sums: np.ndarray, dates: np.ndarray, scaled: np.ndarray, usual: np.ndarray
) -> None:
    """Fill `scaled`, (2, signals, bins), with scores whose variance is their information.

    Correlated pairs and fat tails make scores vary more than independent rows would, `usual` times.
    """
    for signal in range(sums.shape[2]):
        information = squares = 0.0
        for index in range(sums.shape[1]):
            information, squares = (
                information + sums[1, index, signal],
                squares + sums[2, index, signal],
            )
        doubt = _FEW_DATES / max(dates[signal], 1.0)
        usual[signal] = (squares / information) * (1 + doubt) + doubt if squares > 0 else 0.0
        for index in range(sums.shape[1]):
            wild = sums[2, index, signal] / (_WILD * sums[1, index, signal] + _TINY)
            share = 1 / (max(usual[signal], wild) + _TINY)
            scaled[0, signal, index] = share * sums[0, index, signal]
            scaled[1, signal, index] = share * sums[1, index, signal]


@vectorised
def _scan(scaled: np.ndarray, left: np.ndarray, log_shares: np.ndarray, out: np.ndarray) -> None:
    """Rate each signal by its best stretch from the start, or up to now."""
    for signal in range(len(left)):
        total = known = best = score = seen = 0.0
        for index in range(scaled.shape[2]):
            total, known = total + scaled[0, signal, index], known + scaled[1, signal, index]
        floor = 0.02 * known + _TINY  # so that luck over a few days does not fill the list
        for index in range(scaled.shape[2]):
            since = (total - score) ** 2 / (known - seen + floor)
            best = max(best, score**2 / (seen + floor), since)
            score, seen = score + scaled[0, signal, index], seen + scaled[1, signal, index]
        is_free = left[signal] > _COLLINEAR and known > 0
        out[signal] = 0.5 * best + log_shares[signal] if is_free else -np.inf


@on_matrices
def _partial_out(
    best: int,
    gram: np.ndarray,
    sampled: np.ndarray,
    lives: np.ndarray,
    scaled: np.ndarray,
    usual: np.ndarray,
    left: np.ndarray,
    factors: np.ndarray,
    loadings: np.ndarray,
) -> None:
    """Take the signal `best` out of the others' histories, and fill in their `loadings` on it.

    `factors` are the rows of the correlations' Cholesky factor, of which the last is filled in.
    """
    size = math.sqrt(gram[best, best] * left[best])
    for signal in range(len(left)):
        spread = math.sqrt(gram[signal, signal]) + _TINY
        factor = gram[best, signal] / (spread * math.sqrt(gram[best, best]))
        for earlier in range(len(factors) - 1):
            factor -= factors[earlier, signal] * factors[earlier, best]
        # The Gram sums of a young slot are of other rows, so they may not quite fit the rest.
        most = 0.999 * math.sqrt(left[signal])
        factors[-1, signal] = factor = min(max(factor / math.sqrt(left[best]), -most), most)
        loadings[signal] = factor * spread / size
        if signal == best or left[signal] <= _COLLINEAR:
            continue
        partial = factor / math.sqrt(left[signal])
        kept = 1 - partial**2
        wider = 1 + _UNSTEADY * partial**2 / kept
        wider *= 1 + partial**2 * max(usual[best] / usual[signal] - 1, 0.0)
        # The loading is measured on a sample, and its error is times all that the best explains.
        explained = 0.0
        for index in range(scaled.shape[2]):
            if scaled[1, signal, index] > 0:
                explained += scaled[0, best, index] ** 2 / (scaled[1, best, index] + _TINY)
        wider *= 1 + _SAMPLING * explained / (kept * max(sampled[signal], 1.0))
        loading = partial * math.sqrt(usual[best] / usual[signal])
        life = (
            max(min(lives[0, signal], lives[0, best]), lives[1, signal], lives[1, best]) * size**2
        )
        for index in range(scaled.shape[2]):
            known, own = scaled[1, best, index] + _TINY, scaled[1, signal, index]
            # Within a short bin, slow signals are correlated by chance, and share its luck.
            luck = scaled[0, best, index] ** 2 / known * min(life / known, 1.0)
            # Where the best was not yet seen, only what is unlike it can be judged.
            share = 1 / (wider * (1 + luck)) if known > _TINY else kept**8
            taken = loading * math.sqrt(own / known) * scaled[0, best, index]
            scaled[0, signal, index] = share * (scaled[0, signal, index] - taken)
            scaled[1, signal, index] = share * kept * own
        usual[signal] *= wider
        left[signal] *= kept
    left[best] = 0.0
