"""A bot against a backtest of its own models: what made their gains differ."""
