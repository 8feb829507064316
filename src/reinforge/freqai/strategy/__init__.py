"""The strategy base, and freqtrade's trades and orders as the core sees them."""
