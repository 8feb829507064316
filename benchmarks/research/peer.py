"""cvxportfolio's side of `step`. It runs in an environment of its own, and prints its seconds."""

import sys
import tempfile

import cvxportfolio as cvx
import numpy as np
import pandas as pd

problem = np.load(sys.argv[1])
dates = pd.date_range("2024-01-01", periods=len(problem["returns"]), freq="h", tz="UTC")
returns, expected = (
    pd.DataFrame(problem[name], dates).rename(columns=str) for name in ("returns", "expected")
)
gross, weight = problem["limits"]
seconds = []
with tempfile.TemporaryDirectory() as folder:
    # With a column of cash, it downloads no interest rate.
    data = cvx.UserProvidedMarketData(
        returns.assign(cash=0.0), cash_key="cash", base_location=folder, min_history=pd.Timedelta(0)
    )
    simulator = cvx.MarketSimulator(market_data=data, base_location=folder)
    for risk in cvx.FullCovariance(), cvx.FactorModelCovariance(num_factors=1):
        objective = cvx.ReturnsForecast(expected) - float(problem["risk_aversion"]) / 2 * risk
        objective -= cvx.TransactionCost(a=float(problem["cost"]), b=None)
        limits = [cvx.LeverageLimit(gross), cvx.MaxWeights(weight), cvx.MinWeights(-weight)]
        policy = cvx.SinglePeriodOptimization(objective, limits, include_cash_return=False)
        result = simulator.backtest(policy, start_time=dates[-int(problem["steps"])])
        assert result.leverage.mean() > 0.1, "It held nothing."
        seconds.append(result.policy_times.iloc[1:].mean())  # the first compiles its problem
print(min(seconds))
