"""What the exchange saw of a bot: refused orders, and positions that had no stop."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from reinforge.offline.binance.ledger import Event


@dataclass
class Audit:
    loops: int = 0
    orders: int = 0
    faults: Counter[str] = field(default_factory=Counter)  # answers, by the fault's kind
    refusals: list[Event] = field(default_factory=list)
    # Those with the reason of the one before, and no such order taken in between.
    repeated_refusals: list[Event] = field(default_factory=list)
    # Each loop, with its pair, that ended without a stop as the one before had.
    unprotected: list[tuple[int, str]] = field(default_factory=list)
    forced_closes: list[Event] = field(default_factory=list)


def audit(events: Iterable[Event]) -> Audit:
    result = Audit()
    bare: set[str] = set()
    known: set[int] = set()
    last_reason: dict[tuple[str, int, str], str] = {}
    for event in events:
        match event["event"]:
            case "loop":
                result.loops += 1
                again = sorted(bare.intersection(event["unprotected"]))
                result.unprotected += [(event["time"], pair) for pair in again]
                bare = set(event["unprotected"])
            case "order" if event["id"] not in known:
                known.add(event["id"])
                result.orders += 1
                last_reason.pop((event["pair"], event["side"], event["type"]), None)
                if event["stop"]:
                    bare.discard(event["pair"])
            case "refusal":
                key = event["pair"], event["side"], event["type"]
                result.refusals.append(event)
                if last_reason.get(key) == event["message"]:
                    result.repeated_refusals.append(event)
                last_reason[key] = event["message"]
            case "fault":
                result.faults[event["kind"]] += 1
            case "settlement" | "liquidation":
                result.forced_closes.append(event)
    return result
