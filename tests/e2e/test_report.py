import json
import os
import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from reinforge.cli.main import main
from reinforge.data.generated import PlantedMarket
from reinforge.policy.storage import load_agent
from reinforge.report.page import render
from reinforge.report.verdict import Verdict
from reinforge.walkforward.runs import load_run
from tests.support.markets import EASY, START
from tests.support.searches import QUICK
from tests.support.strategies import ordinary

MARKUP = "<img src=x onerror=alert(1)><b>"


@pytest.fixture
def page():
    chromium = os.environ.get("REINFORGE_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page()
        browser.close()


def test_the_page_shows_freqtrades_result_and_needs_no_network(user_dir, page, capsys):
    pairs = ["BTC/USDT", "ETH/USDT"]
    search = {"enabled": True, "n_trials": 6, "pruner": "none", "search_space": QUICK}
    user = user_dir(pairs).configure(
        dry_run_wallet=30_000,
        freqai={"identifier": MARKUP, "backtest_period_days": 8, "rl_config_optuna": search},
    )
    user.write("strategies/Ordinary.py", ordinary().replace("%-volume", f"%-volume{MARKUP}"))
    for seed, pair in enumerate(pairs):
        user.store(pair, EASY.candles(START, 22 * 288, seed))
    trades = user.backtest("20240106-20240121", strategy="Ordinary").succeeded().trades

    assert main(user.reinforge("report")) == 0

    assert capsys.readouterr().out.startswith("An edge.")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto((user.models / "report.html").as_uri())
    page.wait_for_load_state("networkidle")
    assert len(requests) == 1 and requests[0] == page.url and not errors

    charts = page.locator(".js-plotly-plot").all()
    assert len(charts) == 10 and all(chart.locator(".trace path").count() for chart in charts)
    assert page.inner_text("#attribution .total").split() == ["Total", page.inner_text("#return")]
    page.select_option("#section-trades select", pairs[1])
    drawn = page.eval_on_selector("#section-trades .chart", "box => box._fullData[0].y[0]")
    assert drawn == pytest.approx(load_run(user.models).candles[pairs[1]]["close"].iloc[0])
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    assert page.inner_text("#trades") == str(len(trades))
    assert page.inner_text("#return") == f"{trades['profit_abs'].sum() / 30_000:+.2%}"
    assert page.inner_text("#mean") == f"{trades['profit_ratio'].mean():+.2%}"
    traded = (trades["amount"] * (trades["open_rate"] + trades["close_rate"])).sum()
    assert float(page.inner_text("#fees")[:-1]) == pytest.approx(
        100 * traded * 0.0005 / 30_000, rel=0.005
    )
    for row in page.locator("#by-pair tr").all()[1:]:
        pair, count, *_, share = row.locator("td").all_inner_texts()
        profits = trades.loc[trades["pair"] == pair, "profit_abs"]
        assert (count, share) == (str(len(profits)), f"{profits.sum() / 30_000:+.2%}")
    assert page.locator("#by-pair tr").count() == 1 + 2
    assert page.locator("#windows tr").count() == 1 + 4
    assert page.inner_text("#identifier") == MARKUP
    assert not page.locator("img").count()
    assert (
        page.locator(".barlayer")
        .first.locator("xpath=ancestor::*[name()='svg']")
        .locator(".ytick")
        .last.text_content()
        == f"%-volume{MARKUP}"
    )

    # freqtrade would not trade a pair of this name, but a record could still hold it.
    run = load_run(user.models).only(pairs[:1])
    records = [record.model_copy(update={"pair": MARKUP}) for record in run.records]
    candles, trades = {MARKUP: run.candles[pairs[0]]}, run.trades.assign(pair=MARKUP)
    run = replace(run, candles=candles, trades=trades, records=records)
    page.set_content(render(run, Verdict.of(run)))
    assert page.inner_text("#pairs") == page.inner_text("#windows td") == MARKUP
    assert page.inner_text("#by-pair td") == MARKUP
    assert not page.locator("img").count()


def test_an_ensemble_without_an_edge_stands_aside_but_leaves_its_trade(user_dir, capsys):
    user = user_dir(law=PlantedMarket(strength=0))
    rl = {"require_edge": True, "ensemble": 2, "train_cycles": 1}
    user.configure(fee=0.0002, freqai={"rl_config": rl, "backtest_period_days": 0.25})
    # It trades restlessly before it is judged, and so is found wanting about half the time.
    user.write("freqaimodels/Judged.py", JUDGED)

    result = user.backtest("20240106-20240112", strategy="Ordinary", model="Judged").succeeded()

    records = [
        json.loads(path.read_text()) for path in sorted(user.models.glob("records/*/*.json"))
    ]
    aside = [record for record in records if record["stands_aside"]]
    assert 2 < len(aside) == result.log.count("stands aside until") < len(records) - 2
    opened, closed = (
        result.trades[name].astype("datetime64[s, UTC]").astype(int)
        for name in ("open_date", "close_date")
    )
    for record in records:
        rows = record["rows"]
        assert (
            rows["training"]["last"]
            < rows["validation"]["first"]
            < rows["validation"]["last"]
            < rows["held_back"]["first"]
        )
        assert record["stands_aside"] == (record["held_back"]["net_return"] <= 0)
        n_opened = opened.between(record["window"] + 1, record["window"] + 6 * 3600).sum()
        assert n_opened == record["out_of_sample"]["n_trades"] and not (
            n_opened and record["stands_aside"]
        )
    assert any(
        closed.between(each["window"] + 1, each["window"] + 6 * 3600).any() for each in aside
    )
    assert len(load_agent(next(user.models.glob("sub*/*_model.zip"))).members()) == 2

    assert main(user.reinforge("report")) == 0
    assert "of 24 windows: It stood aside." in capsys.readouterr().out


JUDGED = """
import numpy as np
import torch
from reinforge import Reinforge
from stable_baselines3.common.callbacks import BaseCallback


class Scramble(BaseCallback):
    def _on_training_start(self):
        with torch.no_grad():
            self.model.policy.action_net.weight.normal_()
            self.model.policy.action_net.bias.zero_()
            self.model.policy.mlp_extractor.policy_net[0].weight[:, -3:] = 0

    def _on_step(self):
        return True


class Judged(Reinforge):
    def training_callbacks(self, pair):
        return [Scramble()]
"""


def test_rewards_warns_of_one_that_pays_for_churning(user_dir, capsys):
    user = user_dir(law=PlantedMarket(strength=0))

    def shown():
        assert main(user.reinforge("rewards", "--datadir", user.datadir)) == 0
        text = capsys.readouterr().out
        totals = re.findall(r"^([a-z ]+?) +(\S+) +[+-]\S+% +\d+$", text, re.MULTILINE)
        return text, {name: float(total) for name, total in totals}

    text, totals = shown()
    assert (
        totals["perfect hindsight"]
        > totals["staying flat"]
        == 0
        > totals["churning"]
        > totals["losing"]
    )
    assert "Warning" not in text and "log_return" in text and not user.models.exists()

    user.configure(freqai={"rl_config": {"reward": "shaped"}})
    text, totals = shown()
    assert "Warning: churning outscores staying flat" in text and "\nidle " in text
