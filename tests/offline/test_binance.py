"""The stand-in exchange, as the real ccxt sees it."""

import json
from contextlib import ExitStack

import ccxt
import pandas as pd
import pytest
import time_machine
from freqtrade.enums import CandleType

from reinforge.errors import SettingsError
from reinforge.offline.binance.api import Binance
from reinforge.offline.binance.audit import audit
from reinforge.offline.binance.faults import Script, draw_faults, read_script
from reinforge.offline.binance.ledger import LEDGER, read_ledger
from reinforge.offline.exchange import loopback_exchange
from reinforge.offline.feed import Feed
from reinforge.offline.real_exchange import unconnected_exchange

START = pd.Timestamp("2024-01-01", tz="UTC")
SPOT, PERPETUAL, FEE = "SOL/USDT", "SOL/USDT:USDT", 0.001
# By the hour. The second candle dips to 90 at 01:15, and the fourth crashes at 03:30.
PRICES = [(100, 100.01, 100, 100), (100, 102, 90, 101), (101, 101, 101, 101), (101, 101, 40, 50)]


def source(pair, timeframe, kind):
    if kind == CandleType.FUNDING_RATE:
        return pd.DataFrame({"date": [START + pd.Timedelta("2h")], "funding_rate": 0.001})
    frame = pd.DataFrame(PRICES, columns=["open", "high", "low", "close"], dtype=float)
    frame.insert(0, "date", pd.date_range(START, periods=len(frame), freq="1h"))
    return frame.assign(volume=1.0)


@pytest.fixture
def at():
    with time_machine.travel(START, tick=False) as clock:
        yield lambda time: clock.move_to(pd.Timestamp(f"2024-01-01 {time}Z").timestamp())


@pytest.fixture
def connect(tmp_path, at):
    """Each call is a new exchange, on the same folder, and returns a client of it."""
    with ExitStack() as stack:

        def connect(pair, *faults, leverage=1, **limits):
            script = Script.model_validate({"faults": faults, "markets": {pair: limits}})
            funds = {"USDT": 1000}, (FEE, FEE / 2)
            feed = Feed(source, [pair], "1h")
            binance = Binance(feed, [pair], script, tmp_path, *funds, lambda moment: None)
            config = stack.enter_context(loopback_exchange([pair], binance.serve))["ccxt_config"]
            config["options"]["defaultType"] = "swap" if ":" in pair else "spot"
            client = ccxt.binance(config | {"apiKey": "key", "secret": "secret"})
            stack.callback(client.session.close)
            if ":" in pair and leverage:
                client.set_margin_mode("isolated", pair)
                client.set_leverage(leverage, pair)
            client.end_loop = binance.end_loop
            return client

        yield connect


def fault(kind, start="00:00", end=None, **fields):
    return {"kind": kind, "start": f"2024-01-01 {start}", **fields} | (
        {"end": f"2024-01-01 {end}"} if end else {}
    )


def error_of(call, *arguments):
    with pytest.raises(ccxt.BaseError) as caught:
        call(*arguments)
    return caught.type


def raised_by_binance(pair, code, message):
    """What ccxt raises for that answer from Binance's own host. Nothing is sent."""
    url = "https://fapi.binance.com/fapi/v1/order" if ":" in pair else "https://api.binance.com/o"
    body = {"code": code, "msg": message}
    answer = 400, "", url, "POST", {}, json.dumps(body), body, {}, ""
    return error_of(ccxt.binance().handle_errors, *answer)


@pytest.mark.parametrize(
    ("pair", "codes"),
    [
        (PERPETUAL, [-4164, -2019, -2021, -5022, -4016, -2022, -1111, -4131, -1122]),
        (SPOT, [-1013, -2010, -2010, -2010, -1013, -2010, -1013, -2010, -1013]),
    ],
)
def test_a_refusal_raises_what_it_would_from_binance(connect, at, tmp_path, pair, codes):
    client = connect(pair, fault("reject", times=1), fault("halt", "00:30"))
    post = client.fapiPrivatePostOrder if ":" in pair else client.privatePostOrder
    tries = [
        lambda: client.create_order(pair, "market", "buy", 0.04),
        lambda: client.create_order(pair, "market", "buy", 11),
        lambda: client.create_order(pair, "limit", "sell", 1, 100, {"stopPrice": 101}),
        lambda: client.create_order(pair, "limit", "buy", 1, 101, {"postOnly": True}),
        lambda: client.create_order(pair, "limit", "buy", 0.1, 600),
        lambda: client.create_order(pair, "market", "sell", 1, None, {"reduceOnly": True}),
        lambda: post({"symbol": "SOLUSDT", "side": "BUY", "type": "MARKET", "quantity": "1.0001"}),
        lambda: client.create_order(pair, "market", "buy", 1),
        lambda: at("00:30") or client.create_order(pair, "market", "buy", 1),
    ]
    raised = [error_of(attempt) for attempt in tries]

    refusals = audit(read_ledger(tmp_path)).refusals
    assert [each["code"] for each in refusals] == codes
    for kind, each in zip(raised, refusals, strict=True):
        real = raised_by_binance(pair, each["code"], each["message"])
        # Where ccxt's general table lacks the class, freqtrade catches it by its parent.
        assert kind is real or (kind is ccxt.InvalidOrder and issubclass(real, kind))
    assert not client.load_markets(reload=True)[pair]["active"]


def test_a_spot_buy_pays_its_fee_in_the_coin_and_a_stop_locks_the_rest(connect, at):
    client = connect(SPOT)

    bought = client.create_order(SPOT, "market", "buy", 2)
    stop = client.create_order(SPOT, "limit", "sell", 1.99, 94, {"stopPrice": 95})

    assert (bought["average"], bought["fee"]) == (100.01, {"cost": 0.002, "currency": "SOL"})
    assert client.fetch_balance()["SOL"] == {"free": 0.008, "used": 1.99, "total": 1.998}
    with pytest.raises(ccxt.InsufficientFunds):
        client.create_order(SPOT, "market", "sell", 1)
    at("01:20")  # the price has jumped through the limit
    assert client.fetch_order(stop["id"], SPOT)["status"] == "open"
    at("01:35")
    assert client.fetch_order(stop["id"], SPOT)["average"] == 94
    assert client.fetch_balance()["USDT"]["total"] == pytest.approx(
        1000 - 200.02 + 1.99 * 94 * (1 - FEE / 2)
    )


def test_a_stop_fills_while_the_bot_is_down_and_a_torn_line_is_dropped(connect, at, tmp_path):
    client = connect(PERPETUAL)
    client.create_order(PERPETUAL, "market", "buy", 2)
    client.end_loop(), client.end_loop()
    stop = client.create_order(
        PERPETUAL, "market", "sell", 3, None, {"stopPrice": 95, "reduceOnly": True}
    )
    client.end_loop()
    with (tmp_path / LEDGER).open("a") as file:
        file.write('[{"event": "fi')

    at("02:30")
    client = connect(PERPETUAL, leverage=None)

    stop = client.fetch_order(stop["id"], PERPETUAL, {"stop": True})
    order = client.fetch_order(stop["info"]["actualOrderId"], PERPETUAL)
    assert (stop["status"], order["filled"], order["average"]) == ("closed", 2, 90)
    assert order["datetime"].startswith("2024-01-01T01:15") and client.fetch_positions() == []
    expected = 1000 + 2 * (90 - 100.01) - FEE * 2 * (90 + 100.01)
    assert client.fetch_balance()["USDT"]["total"] == pytest.approx(expected)
    assert [pair for _, pair in audit(read_ledger(tmp_path)).unprotected] == [PERPETUAL]


def test_a_position_pays_funding_and_is_liquidated_at_freqtrades_price(connect, at):
    client = connect(PERPETUAL, leverage=4)
    client.create_order(PERPETUAL, "market", "buy", 8)
    config = {"trading_mode": "futures", "margin_mode": "isolated", "stake_currency": "USDT"}
    with unconnected_exchange(config | {"exchange": {"name": "binance"}}) as exchange:
        exchange.fill_leverage_tiers()
        expected = exchange.dry_run_liquidation_price(
            PERPETUAL, 100.01, False, 8, 200.02, 4, 200.02, []
        )

    assert client.fetch_positions()[0]["liquidationPrice"] == pytest.approx(expected)
    at("03:40")
    assert [each["amount"] for each in client.fetch_funding_history(PERPETUAL)] == [-0.808]
    assert client.fetch_positions() == []
    assert client.fetch_balance()["USDT"]["total"] == pytest.approx(1000 - 200.02 - 0.808, abs=1.5)


def test_orders_rest_and_fill_in_part(connect, at):
    once = {"times": 1, "seconds": 60}
    client = connect(
        PERPETUAL, fault("partial", times=2, seconds=60, share=0.25), fault("rest", **once)
    )
    orders = [
        client.create_order(PERPETUAL, "market", "buy", 1),
        client.create_order(PERPETUAL, "limit", "buy", 1, 100.01),
        client.create_order(PERPETUAL, "market", "buy", 1),
        client.create_order(PERPETUAL, "limit", "buy", 1, 100),  # at the bid
    ]

    def states():
        now = (client.fetch_order(order["id"], PERPETUAL) for order in orders)
        return [(order["status"], order["filled"]) for order in now]

    assert states() == [("expired", 0.25), ("open", 0.25), ("open", 0), ("open", 0)]
    at("00:02")
    assert states() == [("expired", 0.25), ("closed", 1), ("closed", 1), ("open", 0)]
    at("01:16")
    assert states()[3] == ("closed", 1) and client.fetch_positions()[0]["contracts"] == 3.25


def test_requests_fail_or_come_empty_or_late_only_in_their_periods(connect, at):
    client = connect(
        PERPETUAL,
        fault("rate_limit", "00:01", "00:02"),
        fault("server_error", "00:02", "00:03", requests=["candles"]),
        fault("timeout", "00:03", "00:04"),
        fault("lost_answer", "00:04", "00:05", requests=["orders"]),
        fault("empty", "00:05", "00:06"),
        fault("late_candle", "02:00", "02:01"),
    )

    for minute, error in enumerate(
        [ccxt.DDoSProtection, ccxt.OperationFailed, ccxt.RequestTimeout]
    ):
        at(f"00:0{minute + 1}")
        assert error_of(client.fetch_ohlcv, PERPETUAL, "1h") is error
    for moment, held in ("00:03", []), ("00:04", [1]):
        at(moment)
        with pytest.raises(ccxt.RequestTimeout):
            client.create_order(PERPETUAL, "market", "buy", 1)
        at("00:04:30")
        assert [each["contracts"] for each in client.fetch_positions()] == held
    at("00:05")
    assert client.fetch_ohlcv(PERPETUAL, "1h") == client.fetch_order_book(PERPETUAL)["bids"] == []
    for moment, count in ("02:00:30", 1), ("02:01", 3):
        at(moment)
        assert len(client.fetch_ohlcv(PERPETUAL, "1h")) == count


def test_a_pair_is_listed_has_its_leverage_cut_and_is_settled(connect, at):
    events = fault("listing", "01:00"), fault("delisting", "03:00")
    cut = fault("leverage_cut", "02:00", leverage=2)
    client = connect(PERPETUAL, *events, cut, leverage=None, max_leverage=5)
    assert client.fapiPublicGetExchangeInfo()["symbols"] == []

    at("01:00")
    client.set_leverage(5, PERPETUAL)
    client.create_order(PERPETUAL, "market", "sell", 1)
    assert [row[1] for row in client.fetch_ohlcv(PERPETUAL, "1h", since=0)] == [100]
    at("02:00")
    assert client.fetch_leverage_tiers()[PERPETUAL][0]["maxLeverage"] == 2
    with pytest.raises(ccxt.BadRequest):
        client.set_leverage(3, PERPETUAL)
    with pytest.raises(ccxt.OperationRejected):
        client.create_order(PERPETUAL, "market", "sell", 1)

    at("03:30")
    assert client.fetch_positions() == [] and client.fetch_orders(PERPETUAL)[-1]["average"] == 101
    assert len(client.fetch_ohlcv(PERPETUAL, "1h")) == 2
    assert not client.load_markets(reload=True)[PERPETUAL]["active"]


def test_a_seed_draws_the_same_faults_of_every_kind_and_spares_the_corr_pair():
    pairs, day = [f"{coin}/USDT:USDT" for coin in "ABCDEF"], 86400

    def draw(seed):
        return draw_faults(seed, pairs, pairs[:1], 100 * day, 101 * day, 300)

    assert draw(1) == draw(1) != draw(2) and len({each.kind for each in draw(1)}) == 14
    lasting = [each for seed in range(20) for each in draw(seed) if "listing" in each.kind]
    assert {each.pair for each in lasting} == set(pairs[1:])


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('{"faults": [{"kind": "flood"}]}', "faults.0.kind"),
        ('{"faults": [{"kind": "delisting"}]}', "delisting needs start"),
        ('{"markets": {"ADA/USDT": {}}}', "names ADA/USDT"),
        ("{", "Invalid JSON"),
    ],
)
def test_a_mistake_in_a_script_is_named(tmp_path, script, message):
    (path := tmp_path / "faults.json").write_text(script)

    with pytest.raises(SettingsError, match=message):
        read_script(path, [SPOT])
