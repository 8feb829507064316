"""The adapter that makes a Stable-Baselines3 model a Learner."""
