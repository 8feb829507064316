import gc
import os
from pathlib import Path

import pytest

# Two test processes share two cores, where a library's further threads only spin.
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(50_000)  # as in support/startup
pytest.register_assert_rewrite("tests.support")  # before those modules are imported

from tests.support import launcher  # noqa: E402
from tests.support.freqtrade_run import UserDir  # noqa: E402
from tests.support.markets import EASY, START  # noqa: E402
from tests.support.strategies import RESTLESS, ordinary  # noqa: E402


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects, which each collection would search in vain


@pytest.fixture(autouse=True, scope="session")
def quick_processes():
    with pytest.MonkeyPatch.context() as patch:
        startup = Path(__file__).parent / "support" / "startup"
        for folder in Path(__file__).parents[1], startup:  # a test's model may import its policy
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture
def forked_workers():
    """Worker processes skip their imports, which take far longer than a test's trainings."""
    with launcher.forked_workers():
        yield


@pytest.fixture
def real_candles():
    if not os.environ.get("REINFORGE_CANDLES"):
        pytest.skip("REINFORGE_CANDLES names no folder of real candles")
    return Path(os.environ["REINFORGE_CANDLES"])


@pytest.fixture
def user_dir(tmp_path):
    """Makes a user directory with twelve days of candles, set to train on four and trade one."""

    def make(pairs=("BTC/USDT",), law=EASY, name="user data é", cold=False, **options):
        made = UserDir(tmp_path / name, pairs, cold=cold, **options)
        made.write("strategies/Ordinary.py", ordinary(can_short=":" in pairs[0]))
        made.write("freqaimodels/Restless.py", RESTLESS)
        made.configure(
            fee=0.0005,
            freqai={
                "train_period_days": 4,
                "backtest_period_days": 1,
                "feature_parameters": {"indicator_periods_candles": [6]},
            },
        )
        if "datadir" not in options:
            for seed, pair in enumerate(pairs):
                made.store(pair, law.candles(START, 12 * 288, seed))
        return made

    return make
