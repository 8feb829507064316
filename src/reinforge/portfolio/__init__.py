"""From forecasts and holdings to weights: the risk model, costs, limits and the optimiser."""
