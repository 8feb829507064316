from tests.support.live import assert_replay_equals_backtest


def test_an_off_policy_algorithm_profits_in_a_real_backtest(user_dir):
    rl = {"model_type": "DQN", "train_cycles": 15, "n_eval_steps": 6000}
    user = user_dir().configure(freqai={"rl_config": rl})

    trades = user.backtest("20240106-20240107").succeeded().trades

    assert trades["profit_abs"].sum() > 0 and not trades["is_short"].any()


def test_a_recurrent_ensemble_remembers_alike_across_windows_and_restarts(user_dir):
    rl = {"model_type": "RecurrentPPO", "network": "conv1d", "frame_stacking": 2, "ensemble": 2}
    user = user_dir().configure(
        freqai={"conv_width": 3, "rl_config": rl | {"train_cycles": 10, "n_eval_steps": 10**6}}
    )

    assert len(assert_replay_equals_backtest(user, "Reinforge", candles=36)) > 2
