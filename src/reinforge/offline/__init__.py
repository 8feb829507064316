"""Running the real freqtrade against a stand-in exchange on 127.0.0.1."""
