"""The report's tables."""

from typing import Any

import pandas as pd

from reinforge.records.run import Run
from reinforge.report.verdict import deflated_sharpe, why_no_trades


def windows(run: Run) -> list[dict[str, Any]]:
    """Return a row for each model. Its return is a share of the wallet, so the rows add up."""
    rows = []
    for record in run.records:
        candles = run.candles_of(record)
        rows.append(
            {
                "record": record,
                "date": f"{pd.Timestamp(record.window, unit='s'):%F %R}".removesuffix(" 00:00"),
                "net_return": candles["gain"].sum() / run.info.wallet,
                "n_trades": int((candles["entered"] != 0).sum()),
                "deflated": record.search and deflated_sharpe(record.search),
                "note": why_no_trades(record, candles),
            }
        )
    return rows


def totals(run: Run, column: str) -> list[dict[str, Any]]:
    """Return the closed trades' totals for each value of a column, the most profitable first."""
    closed = run.trades.dropna(subset="close_date")
    rows = [
        {
            "name": name,
            "n_trades": len(trades),
            "won": (trades["profit_abs"] > 0).mean(),
            "mean": trades["profit_ratio"].mean(),
            "profit": trades["profit_abs"].sum(),
            "share": trades["profit_abs"].sum() / run.info.wallet,
        }
        for name, trades in closed.groupby(column)
    ]
    return sorted(rows, key=lambda row: -row["profit"])


def refusals(run: Run) -> dict[str, int]:
    """Count the actions that led to no order by their cause, the most frequent first."""
    causes = pd.concat(rows["refused"] for rows in run.candles.values())
    return causes[causes != ""].replace("unknown", "an unknown cause").value_counts().to_dict()
