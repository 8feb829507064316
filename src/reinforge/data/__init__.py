"""From dataframes to a Dataset: candles, features, splits and scaling."""
