"""Fit one forecaster to one set of rows.

First explain the one-candle return, where an edge is easiest to tell from noise. Then regress the
sum of the next h *fitted* returns on the present row. That gives the longer horizons without the
noise of h realised returns, and weighs each signal by how long it lasts.
"""

import numpy as np

from reinforge.forecast import terms
from reinforge.forecast.forecaster import Forecaster, gate
from reinforge.forecast.pool import Pool
from reinforge.forecast.regression import Moments, forward_select, james_stein, level
from reinforge.forecast.trees import Trees, fit_trees
from reinforge.settings.forecast import ForecastSettings

_SHORTLIST = 10  # interactions that are tested


def estimate(
    pool: Pool, rows: np.ndarray, moments: Moments, options: ForecastSettings, seed: int
) -> Forecaster:
    """Select and fit everything on `rows` (a mask), whose linear terms have these `moments`."""
    width = pool.features.shape[1]
    weights = pool.weights * rows
    if not weights.any():
        return Forecaster.zero(width, options.horizons)

    shares = terms.linear_shares(width)
    chosen, coefficients = forward_select(moments, shares, options.significance, options.shrinkage)
    others = [term for term in range(1, width + 1) if term not in chosen]
    dense = james_stein(
        moments, chosen, others, terms.DENSE_SHARE * level(options.significance, chosen)
    )
    coefficients += dense
    fitted = np.zeros(len(weights))
    for term in chosen:
        fitted += coefficients[term] * terms.linear_term(pool, term)
    thin = np.zeros(width)  # the coefficients of the features that were not chosen
    thin[np.array(others, int) - 1] = dense[others]
    thin_part = pool.features @ thin.astype(np.float32)
    fitted += thin_part

    interactions = np.zeros((0, 2), np.int64)
    if options.interactions:
        residuals = pool.returns - fitted
        scores = weights * (residuals - np.average(residuals, weights=weights))
        shortlist = terms.screen_interactions(pool, scores, _SHORTLIST)
        # The chosen terms compete again, as one may only have stood in for an interaction.
        rivals = list(dict.fromkeys([0, *chosen]))

        def column(index: int) -> np.ndarray:  # made when needed: many pairs make them large
            if index < len(rivals):
                return terms.linear_term(pool, rivals[index])
            return _product(pool, shortlist[index - len(rivals)], weights)[0]

        n_columns = len(rivals) + len(shortlist)
        kept, joint = forward_select(
            terms.column_moments(pool, column, n_columns, pool.returns - thin_part, weights),
            np.r_[shares[rivals], np.full(len(shortlist), terms.INTERACTION_SHARE / width**2)],
            options.significance,
            options.shrinkage,
        )
        interactions = shortlist[[index - len(rivals) for index in kept if index >= len(rivals)]]
        if len(interactions):
            chosen = [rivals[index] for index in kept if index < len(rivals)]
            fitted = thin_part + sum(joint[index] * column(index) for index in kept)

    features = list(dict.fromkeys(terms.feature_of(pool, term) for term in chosen if term))
    trees = None
    if options.num_leaves:
        known = list(dict.fromkeys([*interactions.ravel().tolist(), *features]))
        trees = fit_trees(pool, known, pool.returns - fitted, weights, options, seed)

    directions = np.eye(width)[:, features]
    if thin.any():
        directions = np.column_stack([directions, thin])
    return _project(
        pool, weights, fitted, 0 in chosen, directions, interactions, trees, options.horizons
    )


def _product(pool: Pool, pair: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """An interaction's values (rows,), centred so as to carry no drift, and the mean removed."""
    return _centre(pool.features[:, pair[0]] * gate(pool.features[:, pair[1]]), weights)


def _centre(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    mean = float(values @ weights / weights.sum())
    return values - mean, mean


def _project(
    pool: Pool,
    weights: np.ndarray,
    fitted: np.ndarray,
    drifts: bool,
    directions: np.ndarray,
    interactions: np.ndarray,
    trees: Trees | None,
    horizons: tuple[int, ...],
) -> Forecaster:
    """Regress the coming `fitted` returns, plus the trees' output, on what one row shows.

    That is its features along `directions` (F, D), its interactions, the trees' output, and a
    constant if the market `drifts`.
    """
    nonlinear = [_product(pool, pair, weights) for pair in interactions]
    if trees is not None:
        nonlinear.append(_centre(trees.predict(pool.features), weights))
        fitted = fitted + nonlinear[-1][0]
    if not fitted.any():
        return Forecaster.zero(len(directions), horizons)

    design = np.column_stack(
        [
            np.full(len(weights), float(drifts)),
            pool.features @ directions.astype(np.float32),
            *(values for values, _ in nonlinear),
        ]
    )
    targets = np.empty((len(fitted), len(horizons)))
    for index, horizon in enumerate(horizons):
        targets[:, index] = pool.sum_ahead(fitted * pool.usable, horizon)
    weighted = design.T * weights
    solution = np.linalg.lstsq(weighted @ design, weighted @ targets, rcond=1e-10)[0]
    constant, along, rest = np.split(solution, [1, 1 + directions.shape[1]])
    return Forecaster(
        horizons=horizons,
        intercept=drifts * constant[0] - np.array([mean for _, mean in nonlinear]) @ rest,
        linear=directions @ along,
        interactions=interactions,
        interaction_weights=rest[: len(interactions)],
        trees=trees,
        tree_weights=np.zeros(len(horizons)) if trees is None else rest[-1],
    )
