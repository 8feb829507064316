"""Charging only a share of the trading costs, as the start of a training does."""

from collections.abc import Sequence

from reinforge.sim.market import CANDLE, Market, read_only
from reinforge.sim.segments import joined
from reinforge.sim.simulator import Simulator


def scale_costs(simulator: Simulator, markets: Sequence[Market], share: float) -> None:
    """Set the simulator's fees, slippage and impact to `share` of those of its `markets`."""
    batch = simulator.batch
    batch.segments["fee"] = [share * market.rules.fee for market in markets]
    rules = batch.rules._replace(slippage=share * markets[0].rules.slippage)
    candles = batch.candles
    if (impact := joined([market.candles["impact"] for market in markets])).any():
        candles = candles.copy()  # the markets' own are shared with the evaluation
        candles["impact"] = share * impact
    simulator.batch = batch._replace(rules=rules, candles=read_only(candles, CANDLE))
