"""Training window by window, storing the models, and predicting in order."""
