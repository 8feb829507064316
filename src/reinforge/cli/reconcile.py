"""`reinforge reconcile`: why a bot did not earn what a backtest of its own models does."""

from collections.abc import Sequence
from pathlib import Path

from reinforge.api.arguments import parse_timerange
from reinforge.cli.text import say
from reinforge.freqai.inputs.config_files import read_config, user_directory
from reinforge.io.files import models_folder
from reinforge.offline.config import data_directory, offline_config, without_freqtrade_variables
from reinforge.offline.reconciliation import backtest_bot
from reinforge.records.orders import load_orders
from reinforge.report.page import write_reconciliation
from reinforge.report.reconciliation.result import Reconciliation
from reinforge.walkforward.runs import load_run


def reconcile(
    config: Sequence[Path],
    userdir: Path | None,
    strategy: str | None,
    freqaimodel: str | None,
    datadir: Path | None,
    timerange: str | None = None,
    replay: Path | None = None,
    output: Path | None = None,
) -> int:
    given = read_config(config)
    home = user_directory(given, userdir)
    root = models_folder(given, replay or home)
    bot = load_run(root, "live")
    settings = offline_config(given, home, strategy or bot.info.strategy, freqaimodel)
    start, stop = parse_timerange(timerange or "-")
    with without_freqtrade_variables():
        candles = datadir or data_directory(given, home)
        backtest, cautions = backtest_bot(bot, root, settings, candles, (start or 0, stop or 0))
    result = Reconciliation.of(bot, backtest, load_orders(root), cautions)
    write_reconciliation(result, output := output or root / "reconciliation.html")

    say(f"{result.headline}. {result.summary}", *result.cautions)
    if result.found:
        print(f"  {'cause':<34}{'difference':>20}  first candle")
        for cause, money, first in result.found:
            print(f"  {cause:<34}{result.money(money):>20}  {first:%F %R}")
    say(*result.notes)
    print(f"The comparison is {output}")
    return 0
