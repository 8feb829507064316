"""The report's tables."""

from dataclasses import replace
from typing import Any

import pandas as pd

from reinforge.records.run import Run
from reinforge.report.names import describe_bound, feature_label
from reinforge.report.verdict import deflated_sharpe, why_no_trades

_MOST_FEATURES = 15


def windows(run: Run) -> list[dict[str, Any]]:
    """Return a row for each model. Its return is a share of the wallet, so the rows add up."""
    rows, read = [], ["window", "usable", "refused", "held", "gain", "entered", "traded"]
    narrow = replace(run, candles={pair: own.filter(read) for pair, own in run.candles.items()})
    for record in run.records:
        candles = narrow.candles_of(record)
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


def forecast_features(run: Run) -> list[dict[str, Any]]:
    """Return a row for each feature that a window's forecast rested on, the weightiest first.

    Figures are medians over those windows. `size` is a return, and `sign` a correlation.
    """
    found = [
        {
            "name": feature_label(forecast.features[each.feature], record),
            "horizon": each.horizon,
            "size": each.size * forecast.volatility,
            "round_trip": forecast.round_trip,
            "sign": each.correlation,
        }
        for record in run.records
        if (forecast := record.forecast) and not forecast.is_empty
        for each in forecast.evidence.features
    ]
    if not found:
        return []
    by_name = pd.DataFrame(found).groupby("name")
    table = by_name.quantile(0.5, interpolation="lower").assign(windows=by_name.size())
    order = (table["size"] * table["windows"]).nlargest(_MOST_FEATURES).index
    return table.loc[order].reset_index().to_dict("records")


def forecast_summary(run: Run) -> str:
    """Return a sentence on what the run's forecasts rest on, or "" if it has none."""
    forecasts = [record.forecast for record in run.records if record.forecast]
    if not forecasts:
        return ""
    found = sum(not forecast.is_empty for forecast in forecasts)
    text = f"The forecast found a pattern in {found} of {len(forecasts)} trainings."
    for row in forecast_features(run)[:1]:
        text += (
            f" It rests most on {row['name']}, worth about {row['size']:.3%} over "
            f"{row['horizon']:.0f} candles, where a round trip costs {row['round_trip']:.3%}."
        )
    return text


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


def bounds(run: Run) -> dict[str, float]:
    """Return the share of a portfolio's decisions that each limit or rule bound, in words."""
    decided = [rows["bound"][rows["usable"]] for rows in run.candles.values() if "bound" in rows]
    if not (run.is_portfolio and decided):
        return {}
    counts = pd.concat(each.value_counts() for each in decided).groupby(level=0).sum()
    shares = (counts[counts > 0] / counts.sum()).sort_values(ascending=False)
    return {describe_bound(name): share for name, share in shares.items()}


def refusals(run: Run) -> dict[str, int]:
    """Count the actions that led to no order by their cause, the most frequent first."""
    causes = pd.concat(rows["refused"][rows["refused"] != ""] for rows in run.candles.values())
    return causes.replace("unknown", "an unknown cause").value_counts().to_dict()
