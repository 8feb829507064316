from reinforge.learners.registry import algorithms

# As `rl_config` has them.
VARIANTS = {
    name if space == "discrete" else f"{name} target": {"model_type": name, "action_space": space}
    for name, capability in algorithms().items()
    for space in capability.parameters
    if name != "MaskablePPO"
}
