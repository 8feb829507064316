"""A bot whose agent and whose user keep to a timetable, so that each order is known beforehand."""

import json

import numpy as np
import pandas as pd

# From each listed time on, its action for the pair is the listed one. It notes what it is shown.
MODEL = """
import json

import pandas as pd
from reinforge import Reinforge


class Timetabled(Reinforge):
    def note(self, **facts):
        with (self.config["user_data_dir"] / "seen.jsonl").open("a") as file:
            print(json.dumps(facts | {"time": f"{pd.Timestamp.now('UTC'):%T}"}), file=file)

    def train(self, frame, pair, dk, **kwargs):
        rows = frame["pair"].value_counts().to_dict() if "pair" in frame else {pair: len(frame)}
        self.note(event="training", rows=rows)
        return super().train(frame, pair, dk, **kwargs)

    def predict(self, frame, dk, **kwargs):
        actions, do_predict = super().predict(frame, dk, **kwargs)
        close = f"{frame['date'].iloc[-1] + pd.Timedelta(minutes=5):%R}"
        if len(frame) == 1 and dk.request.account is None:
            features = frame.filter(like="%-body").iloc[-1].to_dict()
            exposure = float(dk.request.positions(dk.request.rows.start).exposure)
            self.note(event="decision", pair=dk.pair, close=close, exposure=exposure, **features)
        listed = self.config["agent"].get(dk.pair.partition("/")[0], {})
        wanted = [action for since, action in sorted(listed.items()) if since <= close]
        actions.iloc[:, 0] = float(wanted[-1] if wanted else 0)
        return actions, do_predict
"""

# Methods for a strategy. At each listed time they do as a user would through Telegram or FreqUI.
USER = """
    def bot_start(self, **kwargs):
        import threading

        from freqtrade.exchange import Exchange

        fetch, notes = Exchange.get_historic_ohlcv, self.config["user_data_dir"] / "threads.txt"

        def noted(*args, **kwargs):
            with notes.open("a") as file:
                print(threading.current_thread() is threading.main_thread(), file=file)
            return fetch(*args, **kwargs)

        Exchange.get_historic_ohlcv = noted

    def bot_loop_start(self, current_time, **kwargs):
        from freqtrade.persistence import Trade

        rpc = self.dp._DataProvider__rpc._rpc
        for command, pair, value in self.config["user"].pop(f"{current_time:%R}", []):
            if command == "enter":
                rpc._rpc_force_entry(pair, None, stake_amount=value, enter_tag="my hunch")
            elif command == "exit":
                (trade,) = Trade.get_trades_proxy(pair=pair, is_open=True)
                rpc._rpc_force_exit(str(trade.id), amount=value * trade.amount)
            elif command == "unlock":
                rpc._rpc_delete_lock(pair=pair)
            else:
                rpc._rpc_blacklist([pair])
"""


def timetabled(user, agent, by_hand):
    """`agent` has actions by coin and time, and `by_hand` lists (command, pair, value) by time."""
    user.write("freqaimodels/Timetabled.py", MODEL)
    user.configure(agent=agent, user=by_hand, force_entry_enable=True, stoploss=-0.5)
    return user.configure(
        freqai={"rl_config": {"train_cycles": 1, "manual_hold_candles": 2, "require_edge": False}}
    )


def seen(user, event):
    lines = (user.path / "replay" / "seen.jsonl").read_text().splitlines()
    return pd.DataFrame([row for row in map(json.loads, lines) if row["event"] == event])


def fills(user, coin):
    """The coin's filled orders: the minute, and the value in thousands, negative for a sale."""
    orders = user.live_table("orders", "order_date").query("filled > 0")
    own = orders[orders["ft_pair"].str.startswith(f"{coin}/")]
    values = own["filled"] * own["average"] * np.where(own["side"] == "buy", 1, -1) / 1000
    return list(zip(own["order_date"].dt.strftime("%R"), values.round(1), strict=True))


def messages(result, about=""):
    """What Telegram would have shown: the minute, and the text."""
    mark = "Sending rpc strategy_msg: "
    lines = (line for line in result.log.splitlines() if mark in line)
    sent = ((line[11:16], line.partition(mark)[2]) for line in lines)
    return [(minute, text) for minute, text in sent if about in text]
