"""A plain wallet of cash and amounts: the reference for every figure of money."""

import numpy as np


class Wallet:
    """One pair's cash and amount. A short is a negative amount."""

    def __init__(self, fee, slippage=0.0):
        self.fee, self.slippage = fee, slippage
        self.cash = self.amount = self.fees = self.slipped = self.funding = 0.0

    def fill(self, amount, price):
        value = abs(amount) * price
        self.fees += self.fee * value
        self.slipped += self.slippage * value
        self.cash -= amount * price + (self.fee + self.slippage) * value
        self.amount += amount

    def pay_funding(self, rate, price):
        self.funding -= self.amount * price * rate
        self.cash -= self.amount * price * rate

    def worth(self, price):
        return self.cash + self.amount * price


def follow_exposures(frame, exposures, fee, slippage=0.0, leverage=1.0):
    """Hold `exposures[row]` stakes, at cost, from that row's open, and close at the last open.

    Return the wallet, its worth at each close, and the position's value at each open.
    """
    wallet, held, worths, values = Wallet(fee, slippage), 0.0, [], []
    rates = frame["funding_rate"] if "funding_rate" in frame else np.zeros(len(frame))
    for row, (price, close, rate) in enumerate(
        zip(frame["open"], frame["close"], rates, strict=True)
    ):
        wallet.pay_funding(rate, price)
        wanted = exposures[row]
        if abs(wanted) > abs(held):
            wallet.fill((wanted - held) * leverage / price, price)
        elif wanted != held:
            wallet.fill(-wallet.amount * (1 - wanted / held), price)
        if wanted and not held:  # freqtrade charges a trade that opens at the moment of payment
            wallet.pay_funding(rate, price)
        if row == len(frame) - 1:
            wallet.fill(-wallet.amount, price)
        held = wanted
        worths.append(wallet.worth(close))
        values.append(wallet.amount * price)
    return wallet, np.array(worths), np.array(values)
