"""Sources of models that ask `self.model` themselves, in the ways that public model files do."""

# Each pair is predicted in another way. None changes an action, so all trade as their parent does.
STYLES = """
import numpy as np
import pandas as pd
import torch
from PARENT import PARENT


class Styles(PARENT):
    def predict(self, unfiltered_df, dk, **kwargs):
        if dk.pair.startswith("ETH"):
            return super().predict(unfiltered_df, dk, **kwargs)
        dk.find_features(unfiltered_df)
        features, _ = dk.filter_features(
            unfiltered_df, dk.training_features_list, training_filter=False
        )
        features = self.drop_ohlc_from_df(features, dk)
        features, _, _ = dk.feature_pipeline.transform(features, outlier_check=True)
        return self.rl_model_predict(features, dk, self.model), dk.do_predict

    def rl_model_predict(self, dataframe, dk, model):
        coin, width, values = dk.pair[:3], self.CONV_WIDTH, dataframe.to_numpy()
        windows = [values[end - width : end] for end in range(width, len(values) + 1)]
        if coin == "ETH":
            return super().rl_model_predict(dataframe, dk, model)
        if coin == "BTC":
            actions = model.predict(np.array(windows), deterministic=True)[0].tolist()
        else:
            actions = [getattr(self, coin)(window, dk.pair) for window in windows]
        return pd.DataFrame({dk.label_list[0]: [0] * (width - 1) + actions})

    def XRP(self, window, pair):
        side, profit, duration = self.get_state_info(pair)
        observation = np.hstack([window, np.tile([profit, side, duration], (len(window), 1))])
        masks = [True, side == 0.5, side == 1, side == 0.5, side == 0]
        action, _ = self.model.predict(observation, deterministic=True, action_masks=masks)
        with torch.no_grad():
            tensor, _ = self.model.policy.obs_to_tensor(observation)
            assert self.model.policy.get_distribution(tensor).distribution.probs.argmax() == action
        return int(action)

    def SOL(self, window, pair):
        # Values that are no row's, and two calls for each.
        self.model.predict(np.nextafter(window, -99), deterministic=True)
        return self.model.predict(np.nextafter(window, 99), deterministic=True)[0].item()
"""

# The model is shown the opposite of each feature.
CONTRARY = """
import pandas as pd
from reinforge import Reinforge


class Contrary(Reinforge):
    def rl_model_predict(self, dataframe, dk, model):
        sign = -1 if dk.pair == "ETH/USDT" else 1
        rows = sign * dataframe.to_numpy()
        actions = [model.predict(row[None], deterministic=True)[0] for row in rows]
        return pd.DataFrame({dk.label_list[0]: actions})
"""

# Its environment adds an input. It compares each answer with that of the SB3 model that it trained.
OWN_INPUT = """
import numpy as np
import pandas as pd
from freqtrade.freqai.RL.Base5ActionRLEnv import Base5ActionRLEnv
from reinforge import Reinforge
from sb3_contrib import MaskablePPO


class OwnInput(Reinforge):
    class MyRLEnv(Base5ActionRLEnv):
        def _get_observation(self):
            return np.append(super()._get_observation(), 1.0)[None]

        def calculate_reward(self, action):
            return 0.0

    def fit(self, data_dictionary, dk, **kwargs):
        self.trained = MaskablePPO("MlpPolicy", self.train_env, seed=0)
        return self.trained

    def rl_model_predict(self, dataframe, dk, model):
        actions = []
        for row in dataframe.to_numpy():
            side = self.get_state_info(dk.pair)[0]
            masks = np.array([True, side == 0.5, side == 1, False, False])
            observation = np.append(row, 1.0)[None]
            actions.append(model.predict(observation, deterministic=True, action_masks=masks)[0])
            real, _ = self.trained.predict(observation, deterministic=True, action_masks=masks)
            assert actions[-1] == real
        return pd.DataFrame({dk.label_list[0]: actions})
"""
