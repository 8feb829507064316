"""Working an order in slices: the action space "execution"."""
