"""What a bot's exchange said of its markets, so that its backtest needs no exchange."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from reinforge.io.documents import Document


class PairMarket(BaseModel, frozen=True):
    """All but the tiers are the fields of ccxt's market."""

    precision: dict[str, Any]
    limits: dict[str, Any]
    contractSize: float | None = None
    leverage_tiers: list[dict[str, Any]] = []


class BotMarkets(Document):
    fee: float | None = None  # the higher of the taker's and the maker's, as a backtest charges
    precision_mode: int = 0  # ccxt's
    pairs: dict[str, PairMarket] = {}

    @staticmethod
    def path(root: Path) -> Path:
        return root / "records" / "markets.json"

    @classmethod
    def load_or_empty(cls, root: Path) -> "BotMarkets":
        return cls.load(cls.path(root)) or cls()
