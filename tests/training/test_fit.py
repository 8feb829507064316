import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from threadpoolctl import threadpool_info

from reinforge.data.generated import PlantedMarket
from reinforge.errors import DivergedError
from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.parallel.threads import threads
from reinforge.policy.runners import rollout
from reinforge.training.fit import fit
from tests.support.markets import budget_for, job_of, planted, priced, returns_of, settings_of


class Watch(RolloutCallback):
    """Notes the model's first and last weights, and its threads."""

    def _weights(self):
        return self.model.policy.action_net.weight.detach().numpy().copy()

    def _on_training_start(self):
        self.initial = self._weights()
        # Other tests load cvxpy's solvers, whose own builds of BLAS have no threads.
        ours = [pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled"]
        blas = {pool["num_threads"] for pool in ours if pool["user_api"] == "blas"}
        self.threads = blas | {torch.get_num_threads()}

    def _on_training_end(self):
        self.final = self._weights()


@pytest.mark.parametrize("n_envs", [1, 8])
@pytest.mark.parametrize("n_eval_steps", [1, 10**9])
def test_only_trained_weights_are_evaluated(n_envs, n_eval_steps):
    rl = {"n_envs": n_envs, "n_eval_steps": n_eval_steps, "train_cycles": 1}
    outcome = fit(job_of(rl, {"n_steps": 1024}), [watch := Watch()])

    assert [evaluation.steps for evaluation in outcome.history.evaluations] == [1024 * n_envs]
    assert (outcome.agent.weights["action_net.weight"] == watch.final).all()
    assert (watch.final != watch.initial).any()


def test_the_best_weights_by_net_return_are_kept():
    job = job_of({"n_eval_steps": 500}, market=planted(law=PlantedMarket(strength=0), fee=0))
    outcome = fit(job)

    returns = [evaluation.score.net_return for evaluation in outcome.history.evaluations]
    deployed = returns_of(rollout(outcome.agent, job.validation[0]))
    assert deployed.net_return == max(returns) > returns[-1]
    assert outcome.history.evaluations[-1].steps == outcome.history.steps


@pytest.mark.parametrize("kind", ["auto", "dummy"])
@pytest.mark.parametrize(("min_evals", "evaluations"), [(0, 3), (4, 6)])
def test_flat_scores_stop_training(kind, min_evals, evaluations):
    rl = {"n_eval_steps": 1, "max_no_improvement_evals": 2, "min_evals": min_evals}
    outcome = fit(job_of({"vec_env": kind, **rl}, market=priced([100] * 400)))

    assert outcome.history.stopped_early
    assert len(outcome.history.evaluations) == evaluations


def test_without_a_test_split_the_final_weights_are_kept():
    outcome = fit(job_of(validation=()), [watch := Watch()])

    assert (outcome.agent.weights["action_net.weight"] == watch.final).all()
    assert "no validation split" in outcome.history.summary()


def test_batched_and_dummy_environments_train_and_score_alike():
    class EveryStep(BaseCallback):
        def _on_step(self):
            return True

    rl = {"n_envs": 4, "train_cycles": 8, "n_eval_steps": 1000}
    outcomes = [fit(job_of({"vec_env": kind, **rl}), [EveryStep()]) for kind in ("auto", "dummy")]

    curves = [
        [step.score.net_return for step in outcome.history.evaluations] for outcome in outcomes
    ]
    assert curves[0] == curves[1]
    assert len(set(curves[0])) > 1


def test_training_parameters_reach_the_algorithm():
    given = {"gamma": 0.5, "gae_lambda": 0.4, "n_epochs": 3, "ent_coef": 0.3, "vf_coef": 0.2}
    given |= {"n_steps": 100, "batch_size": 50, "max_grad_norm": 7, "target_kl": 0.6}
    policy = {"net_arch": {"pi": [7], "vf": [5, 3]}, "optimizer_class": "RMSprop"}
    job = job_of({"lr_schedule": True}, {**given, "learning_rate": 0.02, "policy_kwargs": policy})
    fit(job, [watch := Watch()])

    model = watch.model
    assert {key: getattr(model, key) for key in given} == given
    assert (model.lr_schedule(1), model.lr_schedule(0.25)) == pytest.approx((0.02, 0.005))
    assert (model.policy.action_net.in_features, model.policy.value_net.in_features) == (7, 3)
    assert isinstance(model.policy.optimizer, torch.optim.RMSprop)


@pytest.mark.parametrize("count", [1, 2])
def test_cpu_count_is_respected(count):
    with threads(3 - count):  # the other number
        fit(job_of({"cpu_count": count, "train_cycles": 1}), [watch := Watch()])

    assert watch.threads == {count}


def test_unmasked_agents_never_signal_an_impossible_action():
    rl = {"action_masking": False, "inference_masking": False}
    job = job_of(rl)

    play = rollout(fit(job).agent, job.validation[0], use_masks=False)

    assert play.steps["valid"].all()
    assert play.actions.any()


@pytest.mark.parametrize("options", [{}, {"amsgrad": True}], ids=["compiled", "torch"])
def test_divergence_is_named(options):
    ppo = {"learning_rate": 1e30, "policy_kwargs": {"optimizer_kwargs": options}}

    with pytest.raises(DivergedError, match="learning_rate"):
        fit(job_of(ppo=ppo))


@pytest.mark.parametrize(("limit", "warns"), [(0.002, True), (0.5, False)])
def test_a_drawdown_limit_that_cuts_episodes_short_is_reported(limit, warns, caplog):
    fit(job_of({"max_training_drawdown_pct": limit, "train_cycles": 3}))

    assert ("max_training_drawdown_pct" in caplog.text) == warns


@pytest.mark.parametrize("rl", [{}, {"n_envs": 1}, {"n_envs": 3}, {"n_envs": 500}])
@pytest.mark.parametrize("ppo", [{}, {"n_steps": 2048}, {"n_steps": 513}, {"batch_size": 4096}])
def test_the_budget_is_rounded_up_to_whole_rollouts(rl, ppo):
    budget = budget_for(settings_of(rl, ppo), n_rows=6480, batched=True)

    rollout = budget.n_envs * budget.n_steps
    assert 0 <= budget.total_steps - 25 * 6480 < rollout
    assert rollout % budget.batch_size != 1
    assert budget.n_steps == ppo.get("n_steps", budget.n_steps)
    assert rl or budget.n_rollouts > 30


def test_shrinkage_removes_useless_features_and_keeps_the_signal():
    def noise_to_signal(strength):
        job = job_of({"feature_shrinkage": strength}, market=planted(4000), validation=())
        weights = fit(job).agent.weights
        sizes = np.linalg.norm(weights["mlp_extractor.policy_net.0.weight"], axis=0)
        return sizes[1:4].max() / sizes[0]

    assert noise_to_signal(0.25) < noise_to_signal(0) / 2


def test_falling_prices_on_spot_bring_no_short():
    job = job_of(market=priced(list(np.geomspace(100, 50, 800))))

    play = rollout(fit(job).agent, job.validation[0])

    assert not play.actions.any()
