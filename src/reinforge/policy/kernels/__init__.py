"""A multilayer perceptron and its greedy rollout, compiled with Numba."""
