"""Which orders a pair's market takes."""

from freqtrade.exchange import Exchange, market_is_active


def is_trading(exchange: Exchange, pair: str) -> bool:
    """Whether the pair is neither delisted nor halted."""
    return pair in exchange.markets and market_is_active(exchange.markets[pair])


def is_large_enough(exchange: Exchange, pair: str, amount: float, price: float) -> bool:
    """Whether an order meets the least amount and the least value.

    freqtrade checks an entry before it rounds the amount down to the market's step, and of a
    reduction only what remains.
    """
    limits, contract = exchange.markets[pair]["limits"], exchange.get_contract_size(pair) or 1
    rounded = exchange.amount_to_contract_precision(pair, amount)
    least_amount, least_value = ((limits[key]["min"] or 0) * contract for key in ("amount", "cost"))
    return rounded > 0 and rounded * (1 + 1e-9) >= max(least_amount, least_value / price)
