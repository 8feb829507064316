"""The stake of a whole position, of which a sized agent holds a share.

It is what freqtrade would have staked on the entry, and stays the same until the trade closes.
"""

from freqtrade.constants import UNLIMITED_STAKE_AMOUNT, Config
from freqtrade.persistence import LocalTrade, Trade

from reinforge.freqai.inputs.rules import full_stake

_KEY = "reinforge_stake"  # in a trade's custom data


class Stakes:
    def __init__(self, config: Config, is_custom: bool) -> None:
        """`is_custom` says that the strategy has a `custom_stake_amount` of its own."""
        self._config = config
        self.vary = is_custom or config.get("stake_amount") == UNLIMITED_STAKE_AMOUNT
        self._proposed: dict[str, float] = {}  # for each pair's latest entry

    def propose(self, pair: str, stake: float, most: float) -> float:
        """Note the stake of an entry that is about to be placed. Return it, within the limit."""
        self._proposed[pair] = min(stake, most) if self.vary else stake
        return self._proposed[pair]

    def of(self, trade: LocalTrade) -> float:
        if not self.vary:
            return full_stake(self._config)
        if not Trade.use_db:  # the backtester searches all trades' custom data for each value
            return self._proposed.get(trade.pair) or full_stake(self._config)
        if stored := trade.get_custom_data(_KEY):
            return stored
        stake = max(trade.stake_amount, full_stake(self._config))  # if its entry was not seen
        if trade.is_open:
            stake = self._proposed.pop(trade.pair, None) or stake
            trade.set_custom_data(_KEY, float(stake))
        return stake
