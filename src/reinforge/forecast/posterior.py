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

from reinforge.compiled import exact, inlined, on_matrices, vectorised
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

    `sums` is a history, (3, bins, signals), whose bins last `widths` years. The lower triangle of
    `gram` sums the signals' products on so many `sampled` rows, in units of the noise's variance.
    Each signal has been seen on so many `dates`. `lives`, (2, signals), says for how many candles
    it persists, and if it is a product, for how many its slower factor does.
    """
    scaled, usual = np.empty((2, *sums.shape[1:])), np.empty(len(gram))
    _standardise(sums, dates, scaled, usual)
    left = 1.0 * ((usual > 0) & (prior.shares > 0) & (gram.diagonal() > 0))  # of each variance
    weights, variances, alive, belief, log_total = _select(
        *(scaled, usual, left, widths, gram, sampled, lives),
        *(np.log(prior.shares + _TINY), prior.odds, prior.lone, dynamics.LAWS),
    )
    log_evidence = math.log(max(alive, _TINY)) + log_total - math.log(prior.odds)
    deviations = np.sqrt(np.maximum(variances, 0))
    return Posterior(weights, deviations, min(alive, 1.0), min(belief, 1.0), log_evidence)


@vectorised
def mean_square(weights: np.ndarray, gram: np.ndarray, sampled: np.ndarray) -> float:
    """Of the weighted sum of the signals."""
    total = 0.0
    for signal in range(len(weights)):
        if weights[signal]:
            for other in range(signal + 1):
                product = weights[signal] * weights[other] * _product(gram, sampled, signal, other)
                total += product if other == signal else 2 * product
    return total


@inlined
def _product(gram: np.ndarray, sampled: np.ndarray, one: int, other: int) -> float:
    return gram[max(one, other), min(one, other)] / max(min(sampled[one], sampled[other]), 1.0)


@on_matrices
def _select(
    scaled: np.ndarray,
    usual: np.ndarray,
    left: np.ndarray,
    widths: np.ndarray,
    gram: np.ndarray,
    sampled: np.ndarray,
    lives: np.ndarray,
    log_shares: np.ndarray,
    odds: float,
    lone: int,
    laws: dynamics.Laws,
) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    """Run the forward selection, and average its models. The last result is their log weight."""
    count = len(left)
    # For each step: its shortlist, the place there of the signal that later steps build on, the
    # model that each one completes, and all signals' loadings on what was left of the best.
    lists, lengths = (
        np.zeros((_MOST_SIGNALS, _SHORTLIST), np.int64),
        np.zeros(_MOST_SIGNALS, np.int64),
    )
    bests, log_weights = np.zeros(_MOST_SIGNALS, np.int64), np.empty((_MOST_SIGNALS, _SHORTLIST))
    moments, loadings = np.empty((_MOST_SIGNALS, _SHORTLIST, 5)), np.empty((_MOST_SIGNALS, count))
    factors, work = np.empty((_MOST_SIGNALS, count)), np.empty((5, count))

    steps, log_path, log_total, log_best, dead = 0, 0.0, 0.0, 0.0, 1.0
    while steps < _MOST_SIGNALS and log_path > log_best + _NEGLIGIBLE:
        _scan(scaled, left, log_shares, work)
        signals, own, best = lists[steps], log_weights[steps], 0
        length = _shortlist(work[0], lone, signals)
        if length == 0:
            break
        dynamics.weigh(scaled, signals[:length], widths, laws, moments[steps])
        log_odds = math.log(dead * odds + (1 - dead) * _FURTHER)
        for place in range(length):
            evidence = moments[steps, place, LOG_BAYES_FACTOR]
            own[place] = log_path + log_odds + log_shares[signals[place]] + evidence
            log_total = np.logaddexp(log_total, own[place])
            if signals[best] == lone or (signals[place] != lone and own[place] > own[best]):
                best = place
        log_path, dead = own[best], dead * (1 - moments[steps, best, ALIVE])
        log_best, lengths[steps], bests[steps] = max(log_best, log_path), length, best
        steps += 1
        chosen, earlier = signals[best], factors[:steps]
        _load(chosen, gram, sampled, left, earlier, loadings[steps - 1])
        if steps < _MOST_SIGNALS and log_path > log_best + _NEGLIGIBLE:
            size = _product(gram, sampled, chosen, chosen) * left[chosen]
            _partial_out(
                chosen, size, factors[steps - 1], sampled, lives, scaled, usual, left, work
            )
            left[lone] = 0.0

    # Each step's weights are those of what the earlier steps left.
    weights, variances = np.zeros(count), np.zeros(count)
    deeper = alive = belief = 0.0  # summed over the models of this step and the later ones
    for step in range(steps - 1, -1, -1):
        best, found, through, total = bests[step], moments[step], 0.0, 0.0
        for signal in range(count):
            through += loadings[step, signal] * weights[signal]
        weights[lists[step, best]] -= through
        alive, belief = alive * (1 - found[best, ALIVE]), belief * (1 - abs(found[best, SIGN]))
        for place in range(lengths[step]):
            chance = math.exp(log_weights[step, place] - log_total) + deeper * (place == best)
            signal, mean, total = lists[step, place], chance * found[place, MEAN], total + chance
            weights[signal] += mean
            variances[signal] += chance * found[place, SQUARE] - mean**2
            alive += chance * found[place, ALIVE]
            belief += chance * abs(found[place, SIGN])
        deeper = total
    return weights, variances, alive, belief, log_total


@vectorised
def _standardise(
    sums: np.ndarray, dates: np.ndarray, scaled: np.ndarray, usual: np.ndarray
) -> None:
    """Fill `scaled`, (2, bins, signals), with scores whose variance is their information.

    Correlated pairs and fat tails make scores vary more than independent rows would, `usual` times.
    """
    for signal in range(sums.shape[2]):
        information = squares = 0.0
        for index in range(sums.shape[1]):
            information += sums[1, index, signal]
            squares += sums[2, index, signal]
        doubt = _FEW_DATES / max(dates[signal], 1.0)
        usual[signal] = (squares / information) * (1 + doubt) + doubt if squares > 0 else 0.0
    for index in range(sums.shape[1]):
        for signal in range(sums.shape[2]):
            wild = sums[2, index, signal] / (_WILD * sums[1, index, signal] + _TINY)
            share = 1 / (max(usual[signal], wild) + _TINY)
            scaled[0, index, signal] = share * sums[0, index, signal]
            scaled[1, index, signal] = share * sums[1, index, signal]


@vectorised
def _scan(scaled: np.ndarray, left: np.ndarray, log_shares: np.ndarray, work: np.ndarray) -> None:
    """Rate each signal by its best stretch from the start, or up to now, in `work[0]`."""
    best, total, known, score, seen = work[0], work[1], work[2], work[3], work[4]
    for signal in range(len(left)):
        best[signal] = total[signal] = known[signal] = score[signal] = seen[signal] = 0.0
    for index in range(scaled.shape[1]):
        for signal in range(len(left)):
            total[signal] += scaled[0, index, signal]
            known[signal] += scaled[1, index, signal]
    for index in range(scaled.shape[1]):
        for signal in range(len(left)):
            floor = 0.02 * known[signal] + _TINY  # so that luck over a few days fills no list
            since = (total[signal] - score[signal]) ** 2 / (known[signal] - seen[signal] + floor)
            best[signal] = max(best[signal], score[signal] ** 2 / (seen[signal] + floor), since)
        for signal in range(len(left)):
            score[signal] += scaled[0, index, signal]
            seen[signal] += scaled[1, index, signal]
    for signal in range(len(left)):
        is_free = left[signal] > _COLLINEAR and known[signal] > 0
        best[signal] = 0.5 * best[signal] + log_shares[signal] if is_free else -np.inf


@exact
def _shortlist(promise: np.ndarray, lone: int, signals: np.ndarray) -> int:
    """Fill in the most promising `signals`, and return how many. `promise` is used up."""
    least = -np.inf
    for signal in range(len(promise)):
        if signal != lone:
            least = max(least, promise[signal] - _BEHIND)
    for place in range(len(signals)):
        best = 0
        for signal in range(len(promise)):
            if promise[signal] > promise[best]:
                best = signal
        if not promise[best] > least:
            return place
        signals[place], promise[best] = best, -np.inf
    return len(signals)


@exact
def _load(
    best: int,
    gram: np.ndarray,
    sampled: np.ndarray,
    left: np.ndarray,
    factors: np.ndarray,
    loadings: np.ndarray,
) -> None:
    """Fill in all signals' `loadings` on what is left of the signal `best`.

    `factors` are the rows of the correlations' Cholesky factor, of which the last is filled in.
    """
    deviation, rest = math.sqrt(_product(gram, sampled, best, best)), math.sqrt(left[best])
    for signal in range(len(left)):
        spread = math.sqrt(_product(gram, sampled, signal, signal)) + _TINY
        factor = _product(gram, sampled, best, signal) / (spread * deviation)
        for earlier in range(len(factors) - 1):
            factor -= factors[earlier, signal] * factors[earlier, best]
        # The Gram sums of a young slot are of other rows, so they may not quite fit the rest.
        most = 0.999 * math.sqrt(left[signal])
        factors[-1, signal] = factor = min(max(factor / rest, -most), most)
        loadings[signal] = factor * spread / (deviation * rest)


@vectorised
def _partial_out(
    best: int,
    size: float,
    factors: np.ndarray,
    sampled: np.ndarray,
    lives: np.ndarray,
    scaled: np.ndarray,
    usual: np.ndarray,
    left: np.ndarray,
    work: np.ndarray,
) -> None:
    """Take the signal `best`, whose mean square is `size`, out of the others' histories."""
    explained, kepts, widers, loadings, lasting = work[0], work[1], work[2], work[3], work[4]
    left[best], noise = 0.0, usual[best]
    for signal in range(len(left)):
        explained[signal] = 0.0
    for index in range(scaled.shape[1]):
        own = scaled[0, index, best] ** 2 / (scaled[1, index, best] + _TINY)
        for signal in range(len(left)):
            explained[signal] += own if scaled[1, index, signal] > 0 else 0.0
    for signal in range(len(left)):
        kepts[signal], widers[signal], loadings[signal], lasting[signal] = 1.0, 1.0, 0.0, 0.0
        if left[signal] <= _COLLINEAR:  # it is never weighed again
            continue
        partial = factors[signal] / math.sqrt(left[signal])
        kepts[signal] = kept = 1 - partial**2
        wider = 1 + _UNSTEADY * partial**2 / kept
        wider *= 1 + partial**2 * max(noise / usual[signal] - 1, 0.0)
        # The loading is measured on a sample, and its error is times all that the best explains.
        wider *= 1 + _SAMPLING * explained[signal] / (kept * max(sampled[signal], 1.0))
        widers[signal], loadings[signal] = wider, partial * math.sqrt(noise / usual[signal])
        life = max(min(lives[0, signal], lives[0, best]), lives[1, signal], lives[1, best])
        lasting[signal], usual[signal], left[signal] = (
            life * size,
            usual[signal] * wider,
            left[signal] * kept,
        )
    for index in range(scaled.shape[1]):
        scores, information = scaled[0, index], scaled[1, index]
        known = information[best] + _TINY
        surprise = scores[best] / math.sqrt(known)
        for signal in range(len(left)):
            # Within a short bin, slow signals are correlated by chance, and share its luck.
            luck = surprise**2 * min(lasting[signal] / known, 1.0)
            # Where the best was not yet seen, only what is unlike it can be judged.
            share = 1 / (widers[signal] * (1 + luck)) if known > _TINY else kepts[signal] ** 8
            taken = loadings[signal] * math.sqrt(information[signal]) * surprise
            scores[signal] = share * (scores[signal] - taken)
            information[signal] *= share * kepts[signal]
