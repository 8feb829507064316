import numpy as np
from stable_baselines3.common.vec_env import VecFrameStack

from reinforge.envs.batched import BatchedVecEnv
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from tests.support.markets import job_of, priced


def test_the_first_observation_holds_real_rows_up_to_the_current_one():
    layout = ObservationSpec(1, conv_width=3, frames=2, state_size=0)
    simulator = Simulator(priced([100] * 9, first_row=5), layout)

    assert simulator.observe()[0].tolist() == [[2, 3], [3, 4], [4, 5]]


def test_position_state_is_profit_side_and_duration():
    simulator = Simulator(
        priced([100, 100, 90, 90], can_short=True, volatility=0.005), ObservationSpec(1)
    )
    simulator.follow(np.array([3, 0]))

    np.testing.assert_allclose(simulator.observe()[0, 0], [2, 0.5, -1, 2 / 130], rtol=1e-6)
    assert simulator.masks()[0].tolist() == [True, False, False, False, True]

    simulator.follow(np.array([4]))
    assert simulator.observe()[0, 0].tolist() == [3, 0, 0, 0]


def test_stacking_equals_sb3s_once_its_zeros_have_passed():
    def env(frames):
        job = job_of({"frame_stacking": frames}, freqai={"conv_width": 2})
        return BatchedVecEnv(job.validation_spec(), 1)

    ours, theirs = env(3), VecFrameStack(env(1), 3)
    ours.reset(), theirs.reset()
    for step, action in enumerate(np.random.default_rng(0).integers(5, size=(100, 1))):
        observations = ours.step(action)[0], theirs.step(action)[0]
        if step >= 1:
            np.testing.assert_array_equal(*observations)
