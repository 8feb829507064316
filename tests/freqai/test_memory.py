"""A backtest lets go of its frames, and reuses their memory."""

import gc
import platform
import subprocess
import sys
import weakref

import pandas as pd
import pytest

from reinforge import ReinforgeStrategyBase
from reinforge.freqai.inputs.signals import indicators_given, signals_of
from tests.support.markets import EASY, START

FAULTS = """
import resource, runpy, sys

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        frames = [b"1" * 2**24 for _ in range(6)]
        del frames
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

usual = faults()
runpy.run_path(sys.argv[1])["keep_freed_memory"]()
print(usual, faults())
"""


def test_asking_a_strategy_leaves_no_frame_for_the_collector_of_cycles():
    seen = []

    class Noting(ReinforgeStrategyBase):
        def populate_entry_trend(self, dataframe, metadata):
            self.last = dataframe
            seen.append(weakref.ref(dataframe))
            return super().populate_entry_trend(dataframe, metadata)

    def ask(candles):
        features = pd.DataFrame({"&-action": 1.0, "do_predict": 1}, candles.index)
        seen.append(weakref.ref(features))
        indicators = indicators_given(strategy, candles, "BTC/USDT", lambda x: x.join(features))
        return signals_of(strategy, indicators, "BTC/USDT")

    strategy = Noting({"freqai": {}})
    strategy.freqai = None
    gc.disable()  # freqtrade's thresholds come to nearly that
    try:
        signals = ask(EASY.candles(START, 50, 0))
        assert [frame() is None for frame in seen] == [True, True] and signals["enter_long"].all()
    finally:
        gc.enable()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it only tunes glibc")
def test_freed_frames_need_no_new_pages():
    from reinforge.freqai.backtest import heap

    printed = subprocess.check_output([sys.executable, "-c", FAULTS, heap.__file__])

    usual, kept = map(int, printed.split())
    assert kept < usual / 4
