"""A backtest's features, kept between runs by the fingerprint of what makes them."""
