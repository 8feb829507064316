"""What a running bot decides on each candle, and when it retrains."""
