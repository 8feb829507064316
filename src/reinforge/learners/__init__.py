"""The Learner protocol, the algorithms, and their registry."""
