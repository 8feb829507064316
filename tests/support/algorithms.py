from reinforge.learners.registry import LEARNERS
from reinforge.learners.sb3.learner import SB3Learner

# Each of SB3's learners with each of its action spaces, as `rl_config` has them. Working orders is
# another task, with tests of its own.
VARIANTS = {
    name if space == "discrete" else f"{name} target": {"model_type": name, "action_space": space}
    for name, learner in LEARNERS.items()
    for space in learner.capabilities.parameters
    if issubclass(learner, SB3Learner) and name != "MaskablePPO" and space != "execution"
}
