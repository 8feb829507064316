"""A freqtrade backtest: the walk forward, and the loop that follows freqtrade's trades."""
