"""What the check of the features adds to a backtest, and what it says of real candles.

python -m benchmarks.feature_check CANDLES
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.feature_kinds import honest, leaking
from benchmarks.user_dir import UserDir
from reinforge.cli.init import BASKET_CONFIG, template
from reinforge.data.foresight import foresight

STRETCH = 4000

# It times the check from inside the backtest's process.
TIMED = """
import atexit, time
import reinforge
from reinforge.freqai.backtest import backtest

check, spent = backtest.check_features, []


def timed(*arguments, **options):
    started = time.process_time()
    try:
        return check(*arguments, **options)
    finally:
        spent.append(time.process_time() - started)


backtest.check_features = timed
atexit.register(lambda: print("CPU", sum(spent), time.process_time()))


class Timed(reinforge.Reinforge):
    pass
"""


def measure(user, timerange, strategy):
    user.write("freqaimodels/Timed.py", TIMED)
    log = user.backtest(timerange, strategy=strategy, model="Timed").succeeded().log
    check, whole = map(float, re.search(r"CPU (\S+) (\S+)", log).groups())
    alarms = re.findall(r"(?:These|The) features .*", log)
    print(f"{strategy}: {check:.2f} of {whole:.1f} CPU seconds, {check / (whole - check):+.1%}")
    print(*alarms or ["No alarm."], sep="\n")


def screen(candles):
    """Grade honest and leaking columns on each stretch of the real candles before 2025."""
    counts = {honest: np.zeros(3, int), leaking: np.zeros(3, int)}
    for path in sorted(candles.glob("*.feather")):
        whole = pd.read_feather(path).loc[lambda rows: rows["date"].dt.year < 2025]
        for start in range(0, len(whole) - STRETCH, STRETCH):
            frame = whole.iloc[start : start + STRETCH].reset_index(drop=True)
            for kind, count in counts.items():
                grades = foresight(frame, pd.DataFrame(kind(frame)).to_numpy(float))
                count += np.bincount(grades, minlength=3)
    for kind, (sound, doubtful, barred) in counts.items():
        print(f"{kind.__name__} columns: {sound} pass, {doubtful} pointed out, {barred} barred")


def main(candles):
    basket = json.loads(template(BASKET_CONFIG))
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(Path(folder, "example"), ["BTC/USDT", "ETH/USDT"], datadir=candles)
        measure(user, "20240301-20240401", "ReinforgeStrategy")
        pairs = ["BTC/USDT", "ETH/USDT", "XRP/USDT"]
        user = UserDir(Path(folder, "basket"), pairs, "1h", candles)
        user.config["freqai"] = basket["freqai"]
        measure(user, "20230101-20240301", "BasketStrategy")
    screen(candles)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
