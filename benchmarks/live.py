"""One live prediction beside the stock model's, in the real bot, and the time to stop a bot.

python -m benchmarks.live
"""

import re
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.experiments import START
from benchmarks.speed.backtests import OURS, STOCK
from benchmarks.user_dir import UserDir
from reinforge.data.generated import PlantedMarket

SAMPLES = 100

TIMED = """
import threading
import time
from {module} import {parent}


class Timed({parent}):
    trainings = 0

    def train(self, frame, *args, **kwargs):
        self.trainings += 1
        while self.trainings > 1:  # the second training never ends
            super().train(frame.copy(), *args, **kwargs)
        return super().train(frame, *args, **kwargs)

    def start(self, *args, **kwargs):
        result = self.timed("candle", super().start, *args, **kwargs)
        while not any(self.full_path.glob("sub-train*/*metadata.json")):
            threading.Event().wait(1)
        return result

    def predict(self, *args, **kwargs):
        return self.timed("predict", super().predict, *args, **kwargs)

    def timed(self, name, call, *args, **kwargs):
        state = "retraining" if self.trainings > 1 else "idle"
        wall, cpu = time.perf_counter(), time.thread_time()
        result = call(*args, **kwargs)
        wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
        print(f"TIMED {{name}} {{state}} wall {{wall}} cpu {{cpu}} ", flush=True)
        return result
"""


def measure(model):
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(Path(folder), ["BTC/USDT"])
        # With feather candles, the stock model cannot retrain.
        user.store("BTC/USDT", PlantedMarket().candles(START, 20 * 288, 0), data_format="json")
        user.write("freqaimodels/Timed.py", TIMED.format(module=model[0], parent=model[1]))
        rl = {"train_cycles": 2, "add_state_info": True, "progress_bar": False}
        rl |= {"net_arch": [128, 128], "model_reward_parameters": {"rr": 1, "profit_aim": 0.02}}
        freqai = {"train_period_days": 7, "live_retrain_hours": SAMPLES // 12 + 1, "rl_config": rl}
        user.configure(dataformat_ohlcv="json", freqai=freqai)
        names = {"strategy": "ReinforgeStrategy", "model": "Timed"}
        options = "--no-wait", "--lenient", "--loops", 1
        with user.replaying("20240110-20240120", *options, **names) as (process, log):
            while log.read_text().count("TIMED candle retraining") < SAMPLES:
                assert process.poll() is None, log.read_text()[-3000:]
                time.sleep(0.5)
            text, started = log.read_text(), time.perf_counter()
            if model is OURS:
                process.terminate()
                process.wait()
                print(f"Stopping ours during the training: {time.perf_counter() - started:.1f} s")
    return {
        (name, state, clock): statistics.median(
            map(float, re.findall(rf"TIMED {name} {state}.* {clock} (\S+)", text))
        )
        for name in ("predict", "candle")
        for state in ("idle", "retraining")
        for clock in ("cpu", "wall")
    }


def main():
    stock, ours = measure(STOCK), measure(OURS)
    print("| median milliseconds | stock | Reinforge |\n|---|---|---|")
    for key in stock:
        print(f"| {', '.join(key)} | {1000 * stock[key]:.1f} | {1000 * ours[key]:.1f} |")


if __name__ == "__main__":
    main()
