"""Every Python process that a test starts runs this first.

The garbage collector spends about a quarter of a short backtest on the objects of PyTorch and the
other libraries, most of it as the process exits. The tests start over a hundred of them.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
