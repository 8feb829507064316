from dataclasses import replace

import numpy as np
from scipy.special import softmax

from reinforge.policy.runners import rollout
from reinforge.training.fit import fit
from reinforge.training.importance import permutation_importance
from tests.support.markets import job_of, planted


def test_an_ensemble_acts_on_its_mean_policy():
    agent = fit(job_of({"train_cycles": 1})).agent

    def certain_of(odds):
        zeros = {name: np.zeros_like(values) for name, values in agent.weights.items()}
        return zeros | {"action_net.bias": np.log(np.float32(odds))}

    odds = [
        [0.5, 0.45, 1e-9, 0.05, 1e-9],
        [1e-4, 0.45, 1e-9, 0.55, 1e-9],
        [0.6, 0.3, 1e-9, 0.1, 1e-9],
    ]
    ensemble = agent.with_weights(certain_of(odds[0]), [*map(certain_of, odds[1:])])

    chosen = ensemble.chooser().choose(np.zeros(7), np.ones(5, dtype=bool), candle=0).action

    assert chosen == softmax(np.log(odds), axis=1).mean(axis=0).argmax() == 1  # no member's choice


def test_the_planted_feature_is_the_one_relied_on():
    job = job_of(market=replace(planted(3000), feature_names=("signal", "a", "b", "c")))
    agent, (market,) = fit(job).agent, job.validation

    found = permutation_importance(agent, market, rollout(agent, market), seed=0)

    assert found.pop("signal") > 5 * max(found.values())
