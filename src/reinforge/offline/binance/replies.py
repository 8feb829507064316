"""The account's state in the shapes that ccxt parses, as its source shows them."""

from functools import cache
from typing import Any

import ccxt

from reinforge.offline.binance.account import Account
from reinforge.offline.binance.ledger import Event
from reinforge.offline.binance.markets import text
from reinforge.offline.binance.orders import BUY, Order
from reinforge.offline.exchange import Refusal, symbol_of

Reply = dict[str, Any]


def order_reply(order: Order) -> Reply:
    common = {
        "symbol": symbol_of(order.pair),
        "side": _side(order.side),
        "price": text(order.price),
        "timeInForce": order.time_in_force,
        "updateTime": order.updated,
    }
    futures = {"positionSide": "BOTH", "reduceOnly": order.reduce_only}
    if order.is_algo:
        return (common | futures) | {
            "algoId": order.id,
            "algoType": "CONDITIONAL",
            "algoStatus": order.status,
            "orderType": order.type,
            "quantity": text(order.amount),
            "triggerPrice": text(order.stop),
            "actualOrderId": str(order.child or ""),
            "createTime": order.created,
        }
    common |= {
        "orderId": order.id,
        "status": order.status,
        "type": order.type,
        "origQty": text(order.amount),
        "executedQty": text(order.filled),
        "stopPrice": text(order.stop),
        "time": order.created,
    }
    if ":" not in order.pair:
        return common | {"orderListId": -1, "cummulativeQuoteQty": text(order.cost)}
    average = order.cost / order.filled if order.filled else 0
    return common | futures | {"cumQuote": text(order.cost), "avgPrice": text(average)}


def fill_reply(fill: Event) -> Reply:
    common = {
        "symbol": symbol_of(fill["pair"]),
        "id": fill["time"] + fill["order"],
        "orderId": fill["order"],
        "price": text(fill["price"]),
        "qty": text(fill["amount"]),
        "quoteQty": text(fill["amount"] * fill["price"]),
        "commission": text(fill["fee"]),
        "commissionAsset": fill["fee_asset"],
        "time": fill["time"],
    }
    if ":" in fill["pair"]:
        return common | {"side": _side(fill["side"]), "positionSide": "BOTH"}
    return common | {"isBuyer": fill["side"] == BUY, "orderListId": -1}


def funding_reply(payment: Event) -> Reply:
    return {
        "symbol": symbol_of(payment["pair"]),
        "incomeType": "FUNDING_FEE",
        "income": text(payment["amount"]),
        "asset": payment["asset"],
        "time": payment["time"],
        "tranId": payment["time"],
    }


def spot_balances(account: Account) -> Reply:
    rows = []
    for asset, total in list(account.wallet.balances.items()):
        free = account.free(asset)
        rows.append({"asset": asset, "free": text(free), "locked": text(total - free)})
    return {"updateTime": account.now, "balances": rows}


def futures_balances(account: Account) -> Reply:
    rows, prices = [], account.prices()
    for asset, total in list(account.wallet.balances.items()):
        own = (pair for pair in prices if pair.endswith(asset))
        profit = sum(account.wallet.positions[pair].profit(prices[pair]) for pair in own)
        free = account.free(asset)
        rows.append(
            {
                "asset": asset,
                "walletBalance": text(total),
                "marginBalance": text(total + profit),
                "availableBalance": text(max(free, 0)),
                "initialMargin": text(total - free),
                "updateTime": account.now,
            }
        )
    return {"assets": rows}


def positions(account: Account) -> list[Reply]:
    rows, prices = [], account.prices()
    for pair, price in prices.items():
        own = account.wallet.positions[pair]
        rows.append(
            {
                "symbol": symbol_of(pair),
                "positionSide": "BOTH",
                "positionAmt": text(own.amount),
                "entryPrice": text(own.entry),
                "markPrice": text(price),
                "unRealizedProfit": text(own.profit(price)),
                "liquidationPrice": text(account.wallet.liquidation_price(pair, prices)),
                "isolatedMargin": text((own.margin + own.profit(price)) * own.is_isolated),
                "isolatedWallet": text(own.margin * own.is_isolated),
                "notional": text(own.amount * price),
                "initialMargin": text(abs(own.amount) * price / own.leverage),
                "leverage": str(own.leverage),  # spares freqtrade a query for each position
                "maintMargin": "0",  # ccxt works it out from the tiers
                "updateTime": account.now,
            }
        )
    return rows


def as_ccxt_reads_it(refusal: Refusal, is_futures: bool) -> Refusal:
    """Return a refusal for which ccxt raises what it would raise for Binance's own.

    It picks its table of futures or spot errors by Binance's host name, and has only its general
    table for another host. The class decides what freqtrade does next, so the code gives way.
    """
    tables = _error_tables()
    general, own = tables["exact"], tables["linear" if is_futures else "spot"]["exact"]
    wanted = own.get(str(refusal.code))
    if wanted is None or wanted is general.get(str(refusal.code)):
        return refusal
    codes = {kind: int(code) for code, kind in reversed(general.items()) if code[0] == "-"}
    code = next(codes[kind] for kind in wanted.__mro__ if kind in codes)
    return Refusal(code, f"{refusal.message} (Binance's code is {refusal.code})", refusal.status)


@cache
def _error_tables() -> dict[str, Any]:
    return ccxt.binance().exceptions


def _side(side: int) -> str:
    return "BUY" if side == BUY else "SELL"
