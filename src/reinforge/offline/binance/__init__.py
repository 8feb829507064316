"""An account at the stand-in exchange, under Binance's rules and on its bad days."""
