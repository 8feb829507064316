"""Strategies with rules of their own, which the simulator does not all know."""

SOURCE = """
from Ordinary import Ordinary
from reinforge import ReinforgeStrategyBase


class Based(ReinforgeStrategyBase):
    startup_candle_count = 20
    feature_engineering_standard = Ordinary.feature_engineering_standard


class Guarded(Based):
    trailing_stop = True
    trailing_stop_positive = 0.003
    trailing_stop_positive_offset = 0.005
    trailing_only_offset_is_reached = True
    protections = [
        {"method": "CooldownPeriod", "stop_duration_candles": 2},
        {
            "method": "StoplossGuard",
            "lookback_period_candles": 48,
            "trade_limit": 2,
            "stop_duration_candles": 12,
        },
    ]


class Filtered(Based):
    def populate_entry_trend(self, df, metadata):
        df = super().populate_entry_trend(df, metadata)
        df.loc[df["close"] <= df["open"], ["enter_long", "enter_short"]] = 0
        return df


class OwnEntries(Ordinary):
    def populate_entry_trend(self, df, metadata):
        df.loc[df["date"].dt.minute == 0, ["enter_long", "enter_tag"]] = 1, "on_the_hour"
        df.loc[df["date"].dt.minute == 30, "enter_short"] = 1
        return df


class CustomExits(Ordinary):
    use_custom_stoploss = True

    def custom_stoploss(self, current_profit, **kwargs):
        return -0.002 if current_profit > 0.004 else None

    def custom_exit(self, current_time, **kwargs):
        return "on_the_hour" if current_time.minute == 0 else None


class Vetoing(Ordinary):
    def populate_indicators(self, dataframe, metadata):
        dataframe = super().populate_indicators(dataframe, metadata)
        dataframe["wants_out"] = dataframe["&-action"].isin([2, 4])
        return dataframe

    def populate_exit_trend(self, df, metadata):
        df["exit_long"] = df["exit_short"] = df["wants_out"].astype(int)
        return df

    def confirm_trade_entry(self, pair, current_time, **kwargs):
        seen = self.dp.get_analyzed_dataframe(pair, self.timeframe)[0].iloc[-1]
        return seen["&-action"] in (1, 3) and current_time.minute >= 20

    def confirm_trade_exit(self, current_time, exit_reason, **kwargs):
        return exit_reason != "exit_signal" or current_time.minute % 15 >= 5


class Confirming(Ordinary):
    def populate_exit_trend(self, df, metadata):
        asks = (df["&-action"] == 2).astype(int)
        df.loc[asks * (asks.shift(1) + asks.shift(8)) > 0, "exit_long"] = 1
        return df
"""
