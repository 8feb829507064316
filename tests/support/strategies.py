"""Sources of strategies and models, as users write them."""

# Written against freqtrade alone, as its documentation teaches. It knows nothing of Reinforge.
ORDINARY = """
import numpy as np
from freqtrade.strategy import IStrategy


class Ordinary(IStrategy):
    stoploss = -0.5
    minimal_roi = {}
    startup_candle_count = 20
    can_short = CAN_SHORT

    def feature_engineering_standard(self, dataframe, metadata, **kwargs):
        dataframe["%-volume"] = np.log(dataframe["volume"].where(dataframe["volume"] > 0))
        dataframe["%-change"] = dataframe["close"].pct_change()
        dataframe["%-minute"] = dataframe["date"].dt.minute
        for name in ("open", "high", "low", "close"):
            dataframe[f"%-raw_{name}"] = dataframe[name]
        return dataframe

    def set_freqai_targets(self, dataframe, **kwargs):
        dataframe["&-action"] = 0
        return dataframe

    def populate_indicators(self, dataframe, metadata):
        return self.freqai.start(dataframe, metadata, self)

    def populate_entry_trend(self, df, metadata):
        df.loc[(df["do_predict"] == 1) & (df["&-action"] == 1), "enter_long"] = 1
        df.loc[(df["do_predict"] == 1) & (df["&-action"] == 3), "enter_short"] = 1
        return df

    def populate_exit_trend(self, df, metadata):
        df.loc[(df["do_predict"] == 1) & (df["&-action"] == 2), "exit_long"] = 1
        df.loc[(df["do_predict"] == 1) & (df["&-action"] == 4), "exit_short"] = 1
        return df
"""

# An agent that trades on any market, for tests of the plumbing: its weights are random, and
# large, so that every feature and the position state sway its actions.
RESTLESS = """
from dataclasses import replace

import numpy as np
from reinforge import Reinforge


class Restless(Reinforge):
    def fit(self, data_dictionary, dk, **kwargs):
        agent = super().fit(data_dictionary, dk, **kwargs)
        rng = np.random.default_rng(data_dictionary["seed"])
        weights = {
            name: (rng.standard_normal(old.shape) / old.shape[-1] ** 0.5).astype("float32")
            for name, old in agent.weights.items()
        }
        weights["action_net.bias"][:] = 0
        weights["action_net.weight"][0] = 0  # waiting scores 0, and the others fall either side
        weights["action_net.weight"][1:] -= weights["action_net.weight"][1:].mean(1, keepdims=True)
        weights["action_net.weight"] *= 3
        weights["action_net.bias"][[2, 4]] = -1
        first = weights["mlp_extractor.policy_net.0.weight"]
        state = first.reshape(len(first), -1, agent.layout.n_features + 3)[:, :, -3:]
        state *= [1, 0.2, 1]
        return replace(agent, policy=replace(agent.policy, activation="tanh", weights=weights))
"""
# It goes short where it does not go long, so that it takes both sides whatever its seed.
BOTH_SIDES = RESTLESS.replace(
    "first = ",
    'weights["action_net.weight"][3] = -weights["action_net.weight"][1]\n        first = ',
)


def ordinary(can_short=False):
    return ORDINARY.replace("CAN_SHORT", str(can_short))


def informative():
    """`Ordinary` with a timeframe of its own, and indicators from a longer one."""
    more = """
    timeframe = "5m"

    @informative("1h")
    def populate_indicators_1h(self, dataframe, metadata):
        return dataframe.assign(rise=dataframe["close"].diff())
"""
    return ordinary().replace("import IStrategy", "import IStrategy, informative") + more
