from benchmarks.planted import optimal_return
from tests.support.markets import EASY, START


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
