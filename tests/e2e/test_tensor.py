import pytest

from benchmarks.planted import optimal_return
from tests.support.markets import EASY, START
from tests.support.mock_gpu import needs_cuda


def test_a_pool_that_trained_on_tensors_earns_its_share_in_a_real_backtest(user_dir):
    rl = {"vec_env": "tensor", "pool_pairs": True, "n_envs": 128}
    user = user_dir(("BTC/USDT", "ETH/USDT")).configure(
        freqai={"rl_config": rl | {"train_cycles": 15, "n_eval_steps": 8000}}
    )

    result = user.backtest("20240106-20240107").succeeded()

    days = [EASY.candles(START, 6 * 288 + 1, seed)[5 * 288 :] for seed in range(2)]
    optimal = sum(optimal_return(EASY, candles) for candles in days)
    assert result.log.count("simulating in tensors on") == 1
    assert result.trades["profit_ratio"].sum() > 0.8 * optimal


@needs_cuda
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_what_a_gpu_trained_makes_the_same_trades_without_one(n_jobs, user_dir, monkeypatch):
    rl = {"vec_env": "tensor", "n_jobs": n_jobs, "train_cycles": 15, "n_eval_steps": 8000}
    user = user_dir(("BTC/USDT", "ETH/USDT"), cold=True).configure(freqai={"rl_config": rl})
    first = user.backtest("20240106-20240107").succeeded()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    second = user.backtest("20240106-20240107").succeeded()

    assert first.log.count("simulating in tensors on cuda") == 2 and "one by one" not in first.log
    assert "left to the main process" not in first.log
    assert first.trades["profit_ratio"].sum() > 0 and not second.trained
    assert first.trades["open_date"].tolist() == second.trades["open_date"].tolist()
