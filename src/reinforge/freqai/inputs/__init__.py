"""Reading freqtrade's config, strategy and candles into the core's terms."""
