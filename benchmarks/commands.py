"""The CPU seconds of the commands that train nothing, beside what they cannot do without.

python -m benchmarks.commands
"""

import statistics
import subprocess
import sys
import tempfile

from benchmarks.experiments import PAIR, START
from benchmarks.planted import MARKETS
from benchmarks.user_dir import REINFORGE, UserDir
from benchmarks.whole_backtest import cpu_seconds

BASE_CLASS = "import freqtrade.freqai.RL.BaseReinforcementLearningModel"


def seconds(command, environment):
    before = cpu_seconds()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    return cpu_seconds() - before


def main():
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(folder, [PAIR]).configure(freqai={"train_period_days": 4})
        user.store(PAIR, MARKETS["fast"].candles(START, 12 * 288, seed=0))
        user.backtest("20240106-20240110").succeeded()
        times = {}
        for turn in range(3):
            commands = {
                "importing freqtrade's RL base class": [sys.executable, "-c", BASE_CLASS],
                "check": [REINFORGE, *user.reinforge("check")],
                "report": [REINFORGE, *user.reinforge("report")],
                "promote": [REINFORGE, *user.reinforge("promote", f"live{turn}")],
            }
            for name, command in commands.items():
                times.setdefault(name, []).append(seconds(command, user.environment()))
    for name, taken in times.items():
        print(f"| {name} | {statistics.median(taken):.1f} |")


if __name__ == "__main__":
    main()
