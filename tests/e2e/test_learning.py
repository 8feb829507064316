import pytest

from benchmarks.ladder import AGENTS, ladder_dir, share_of
from benchmarks.ladder_markets import LadderMarket
from benchmarks.learning import backtest_planted, summarise
from benchmarks.planted import MARKETS
from reinforge.cli.main import main
from tests.support.launcher import Forked


@pytest.fixture(autouse=True)
def forked(monkeypatch):
    """The benchmarks start freqtrade cold, since some of them time it."""

    def process(user, command, **streams):
        return Forked(command[command.index("freqtrade") :], user.environment(), **streams)

    monkeypatch.setattr("benchmarks.user_dir.UserDir._process", process)


def test_defaults_find_a_planted_edge_and_leave_noise_alone(tmp_path):
    means = summarise(backtest_planted(tmp_path, MARKETS, seeds=[11], days=20))

    assert means.loc["slow", "share"] > 0.7
    assert 0.95 < means.loc["fast", "share"] < 1.03
    assert means.loc["none", "trades"] <= 20


@pytest.mark.parametrize(("agent", "least"), [("Planner", 0.95), ("PPO-forecast", 0.85)])
def test_a_pooled_forecast_finds_an_edge_and_the_report_names_it(tmp_path, capsys, agent, least):
    market = LadderMarket(strength=0.1, pairs=3, useless_features=5)
    user, pairs, timerange = ladder_dir(tmp_path, market, 0, AGENTS[agent], days=(120, 40))

    trades = user.backtest(timerange, strategy="Ladder").succeeded().trades

    assert share_of(trades, pairs, market.candles_in(120)) > least
    assert main(user.reinforge("report")) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "rests most on %-log_volume" in said and "a round trip costs 0.100%" in said
    assert 'id="forecast-features"' in (user.models / "report.html").read_text("utf-8")
