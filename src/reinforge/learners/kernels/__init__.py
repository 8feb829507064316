"""PPO's rollout and update, compiled with Numba, for multilayer perceptrons on the CPU."""
