"""From a moment to what is held. The API, a backtest and a bot all decide here."""
