"""One file for each algorithm: its parameters, its learner and its search space."""
