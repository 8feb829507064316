"""The `reinforge` command's arguments."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from reinforge.errors import ReinforgeError, describe_os_error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="reinforge", description="Reinforcement learning for freqtrade's FreqAI."
    )
    parser.add_argument("--version", action="version", version=version("reinforge"))
    commands = parser.add_subparsers(dest="command", required=True)

    init = commands.add_parser("init", help="write the model, strategy and config; overwrite none")
    init.add_argument("user_dir", type=Path, metavar="DIR", help="a freqtrade user directory")

    demo = commands.add_parser("demo", help="run a real backtest with no network and no keys")
    demo.add_argument("--portfolio", action="store_true", help="run the portfolio example")
    demo.add_argument("--datadir", type=Path, help="your own candles, instead of synthetic ones")
    demo.add_argument("--pairs", nargs="+", help="like BTC/USDT, or BTC/USDT:USDT for futures")
    demo.add_argument("--timerange", help="like 20240301-20240601; training needs 31 days before")
    demo.add_argument("--timeframe", help="default: 5m, or else the shortest that is stored")
    demo.add_argument("--keep", type=Path, metavar="DIR", help="keep models and results here")

    check = commands.add_parser("check", help="run the checks of a start; show the settings")
    _add_config(check)
    _add_classes(check)
    check.add_argument("--datadir", type=Path, help="your own candles, instead of synthetic ones")

    rewards = commands.add_parser("rewards", help="show what the reward pays, before any training")
    _add_config(rewards)
    _add_classes(rewards)
    rewards.add_argument("--datadir", type=Path, help="as for freqtrade")
    rewards.add_argument("--until", metavar="YYYYMMDD", help="default: the last stored candle")

    report = commands.add_parser("report", help="say whether a run shows an edge; write a page")
    _add_config(report, required=False)
    report.add_argument(
        "names",
        nargs="*",
        metavar="RUN",
        help="an identifier or a run's id; two are compared; default: the config's identifier",
    )
    report.add_argument(
        "--run", help="backtest, live or a run's id; default: the one recorded last"
    )
    report.add_argument("-s", "--strategy", help="take the latest backtest of this strategy")
    report.add_argument("-o", "--output", type=Path, help="default: in the identifier's folder")

    explain = commands.add_parser("explain", help="say why a pair was held as it was at a moment")
    _add_config(explain, required=False)
    explain.add_argument("pair", help="like BTC/USDT")
    explain.add_argument(
        "moment", nargs="?", help="like 2024-03-01T14:00, in UTC; default: the last"
    )
    explain.add_argument("-i", "--identifier", help="default: the config's")
    explain.add_argument(
        "--run", help="backtest, live or a run's id; default: the one recorded last"
    )

    reconcile = commands.add_parser(
        "reconcile", help="backtest a bot's own models, and say why its result differs"
    )
    _add_config(reconcile)
    reconcile.add_argument("-s", "--strategy", help="default: the bot's")
    reconcile.add_argument("--freqaimodel", help="default: the config's, or Reinforge")
    reconcile.add_argument("--datadir", type=Path, help="as for freqtrade")
    reconcile.add_argument("--timerange", help="like 20240301-20240305; default: the bot's run")
    reconcile.add_argument("--replay", type=Path, metavar="DIR", help="take the bot of this --keep")
    reconcile.add_argument("-o", "--output", type=Path, help="default: in the identifier's folder")

    promote = commands.add_parser("promote", help="make a backtest's last models the live ones")
    _add_config(promote)
    promote.add_argument("identifier", help="the bot's identifier; a new one, unless it is changed")
    promote.add_argument("--run", help="a backtest's id; default: the latest")
    promote.add_argument("-s", "--strategy", help="take the latest backtest of this strategy")
    promote.add_argument("--pairs", nargs="+", help="default: the whitelist's")
    promote.add_argument(
        "--standing-aside", action="store_true", help="also promote models that open no trade"
    )
    change = promote.add_mutually_exclusive_group()
    for name, text in {
        "add": "add the pairs that the identifier has no model for",
        "replace": "replace the identifier's models, and keep them for --back",
        "back": "go back to the models before the identifier's newest",
    }.items():
        change.add_argument(f"--{name}", dest="change", action="store_const", const=name, help=text)

    runs = commands.add_parser("runs", help="list the stored runs")
    _add_config(runs, required=False)
    runs.add_argument("identifier", nargs="?", help="default: all")

    seeds = commands.add_parser("seeds", help="backtest with several seeds, and show the spread")
    _add_config(seeds)
    _add_classes(seeds)
    seeds.add_argument("--timerange", required=True, help="as for freqtrade")
    seeds.add_argument("--datadir", type=Path, help="as for freqtrade")
    seeds.add_argument("-n", "--count", type=int, default=5, help="how many seeds; default: 5")
    seeds.add_argument("options", nargs="*", help="after --, more for `freqtrade backtesting`")

    replay = commands.add_parser("replay", help="rehearse a bot on past candles, quickly")
    _add_config(replay)
    _add_classes(replay)
    replay.add_argument("--timerange", required=True, help="like 20240301-20240305")
    replay.add_argument("--datadir", type=Path, help="your own candles, instead of synthetic ones")
    replay.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep trades and models here; again, to restart"
    )
    replay.add_argument("--no-wait", action="store_true", help="race on while a model trains")
    replay.add_argument(
        "--with-rpc", action="store_true", help="keep the config's webhook and API server"
    )
    replay.add_argument(
        "--fault-seed", type=int, metavar="N", help="rehearse bad days, drawn from this seed"
    )
    replay.add_argument("--faults", type=Path, metavar="FILE", help="a script of faults and limits")
    replay.add_argument(
        "--lenient", action="store_true", help="freqtrade's own dry run, without order limits"
    )
    replay.add_argument(
        "--loops", type=int, default=4, metavar="N", help="regular loops in a candle; default: 4"
    )
    return parser


def _add_config(command: argparse.ArgumentParser, required: bool = True) -> None:
    command.add_argument(
        "-c",
        "--config",
        type=Path,
        action="append",
        required=required,
        metavar="FILE",
        help="as for freqtrade",
    )
    command.add_argument("--userdir", type=Path, metavar="DIR", help="as for freqtrade")


def _add_classes(command: argparse.ArgumentParser) -> None:
    command.add_argument("-s", "--strategy", help="default: the config's, or ReinforgeStrategy")
    command.add_argument("--freqaimodel", help="default: the config's, or Reinforge")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    name = arguments.pop("command")
    # As an exception, a termination also stops the children and removes temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if argv is None:  # the process is ours
        # Most objects are the libraries' and never garbage. Searching them, while they are
        # imported and again at the exit, would take a quarter of a short command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    try:
        # Imported late, since freqtrade and PyTorch take seconds to load.
        return getattr(import_module(f"reinforge.cli.{name}"), name)(**arguments)
    except (ReinforgeError, OSError) as error:
        message = isinstance(error, OSError) and describe_os_error(error)
        print(f"reinforge {name}: {message or error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
