"""Training one model, and walking forward. FreqAI runs the same `Trainer` and `WalkForward`."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from rich.console import Console

from reinforge.api.arguments import Experiment, parse_timerange
from reinforge.api.model import Model
from reinforge.api.runs import Run
from reinforge.data.candles import DAY, date_of
from reinforge.data.dataset import Dataset
from reinforge.data.halts import forbid_entries
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.execution.schedule import check_signals
from reinforge.io.files import locked
from reinforge.models.model import TrainedModel
from reinforge.models.trainer import Trainer
from reinforge.models.training_data import TrainingRequest, prepare
from reinforge.records.run import RunInfo
from reinforge.records.tries import count_tries
from reinforge.rewards.custom import RewardFunction
from reinforge.trading.alarm import Period, alarm_periods, is_within
from reinforge.training.progress import tracked
from reinforge.walkforward.jobs import TrainingSequence, train_in_parallel, trains_in_parallel
from reinforge.walkforward.runs import begin_run, save_run, summarised
from reinforge.walkforward.simulated_run import last_models_of, simulate
from reinforge.walkforward.walk import WalkForward, WindowModel
from reinforge.walkforward.windows import buffered, plan_windows, train_seconds


def train(
    data: Dataset,
    freqai_config: Mapping[str, Any] | None = None,
    *,
    reward: RewardFunction | None = None,
    reward_columns: Mapping[str, str] | None = None,
    folder: str | PathLike[str] | None = None,
) -> Model:
    """Train a model for each pair, or one for all with `rl_config.pool_pairs`.

    It trains on the last `train_period_days` of `data`, or on all of it if that is not set.
    `freqai_config` is the "freqai" section of a freqtrade config. `reward` and `reward_columns`
    are as on a model class. Checkpoints, studies and TensorBoard's events are kept in `folder`, if
    one is given.
    """
    experiment = Experiment.of(data, freqai_config, reward, reward_columns)
    groups, console = experiment.groups(), Console(stderr=True)
    requests = [latest_request(experiment, name, pairs) for name, pairs in groups.items()]

    with _trainer(experiment, folder, console) as (trainer, root):
        ahead = _train_ahead([[each] for each in requests], len(requests), trainer, root, console)
        models = {request.name: model for request, model in ahead}
        left = [request for request in requests if request.name not in models]
        for request in tracked(
            left, len(left), "Models", console, trainer.settings.rl.progress_bar
        ):
            models[request.name] = trainer.train(request)
    return Model(models)


def walk_forward(
    data: Dataset,
    freqai_config: Mapping[str, Any],
    *,
    timerange: str | None = None,
    reward: RewardFunction | None = None,
    reward_columns: Mapping[str, str] | None = None,
    folder: str | PathLike[str] | None = None,
) -> Run:
    """Train and trade window by window, as `freqtrade backtesting` does, in the simulator.

    `timerange` is the period to trade, written as for freqtrade. By default it runs from the first
    midnight with a whole training period before it to the last candle. With a `folder`, the run is
    stored there, a second call reuses its finished windows, and the verdict allows for the earlier
    tries in it and in the folders beside it. See `train` for the rest.
    """
    experiment = Experiment.of(data, freqai_config, reward, reward_columns)
    settings, console = experiment.settings, Console(stderr=True)
    for each in experiment.pairs if settings.rl.executes else ():
        check_signals(each)
    start, stop = _period(experiment, timerange or data._timerange or "-")
    experiment = experiment._replace(pairs=[_up_to(each, stop) for each in experiment.pairs])
    info = RunInfo.starting(
        timerange=f"{date_of(start):%Y%m%d}-{date_of(stop):%Y%m%d}",
        settings=settings.model_dump(mode="json", exclude_unset=True),
        **experiment.findings._asdict(),
    )
    with _trainer(experiment, folder, console) as (trainer, root):
        begin_run(root, info)
        walk = WalkForward(
            settings,
            root,
            experiment.recipe,
            plan_windows(settings, start, stop),
            trainer.train,
            has_other_pairs=len(experiment.pairs) > 1,
            reward_columns=list(experiment.user_code.reward_columns.values()),
        )
        models = _window_models(walk, experiment.groups(), trainer, console)
        traded = simulate(walk, experiment.pairs, models, data._wallet, data._slots)
        periods = [] if settings.rl.edge_alarm == "off" else alarm_periods(traded.paper_days)
        if stood_aside := bool(periods) and settings.rl.edge_alarm == "stand_aside":
            gated = [_without_entries(each, periods) for each in experiment.pairs]
            traded = simulate(walk, gated, models, data._wallet, data._slots)
        alarms = [period.describe(stood_aside) for period in periods]
        if not traded.ledgers:
            raise DataError(f"No pair could be traded. {walk.skipped[0]}")
        facts = {
            "skipped": list(dict.fromkeys(walk.skipped)),
            "alarms": alarms,
            "cautions": [*info.cautions, *walk.cautions],
        }
        run = traded.run(root.name if folder else "walk forward", info.model_copy(update=facts))
        last = last_models_of(traded.windows, settings)
        if folder:
            save_run(root, run, last)
    n_tried = count_tries(summarised(run), root.resolve().parent) if folder else 1
    return Run(run, lambda: Model(last), n_tried)


def latest_request(experiment: Experiment, name: str, pairs: list[PairData]) -> TrainingRequest:
    """Return the request for a model of the training period that ends with the data."""
    settings, minutes = experiment.settings, pairs[0].rules.candle_minutes
    first, last = _span(pairs)
    end = last + int(60 * minutes)
    start = end - train_seconds(settings) if settings.train_period_days else first
    parts = [
        each.take(each.rows_between(*buffered(start, end, settings, minutes))) for each in pairs
    ]
    parts = [part for part in parts if len(part.frame)] or parts[:1]
    return TrainingRequest(name, parts, end, experiment.recipe.with_data(pairs, settings))


@contextmanager
def _trainer(
    experiment: Experiment, folder: str | PathLike[str] | None, console: Console
) -> Iterator[tuple[Trainer, Path]]:
    with ExitStack() as stack:
        root = Path(folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="reinforge-")))
        stack.enter_context(locked(root / "locks" / "api.lock"))
        trainer = Trainer(experiment.settings, root, experiment.user_code, console=console)
        yield stack.enter_context(closing(trainer)), root


def _train_ahead(
    sequences: Iterable[TrainingSequence],
    total: int,
    trainer: Trainer,
    root: Path,
    console: Console,
) -> Iterator[tuple[TrainingRequest, TrainedModel]]:
    """Yield what the workers train, if there are any."""
    settings = trainer.settings
    if trains_in_parallel(settings):
        prepared = partial(prepare, settings=settings, user_code=trainer.user_code)
        trained = train_in_parallel(sequences, trainer, root, prepared)
        yield from tracked(trained, total, "Trainings", console, settings.rl.progress_bar)


def _window_models(
    walk: WalkForward, groups: Mapping[str, list[PairData]], trainer: Trainer, console: Console
) -> dict[str, list[WindowModel]]:
    """Return every window's model, by the name of its pair or pool."""
    total, models = len(groups) * len(walk.windows), {name: list[WindowModel]() for name in groups}
    sequences = (each for name, pairs in groups.items() for each in walk.sequences(name, pairs))
    for request, trained in _train_ahead(sequences, total, trainer, walk.root, console):
        walk.store(request, trained)
    every = ((name, each) for name, pairs in groups.items() for each in walk.models(name, pairs))
    for name, model in tracked(every, total, "Windows", console, walk.settings.rl.progress_bar):
        models[name].append(model)
    return models


def _span(pairs: list[PairData]) -> tuple[int, int]:
    """Return the timestamps of the first candle and of the last."""
    dates = [each.frame["date"] for each in pairs]
    return int(min(own.iloc[0] for own in dates).timestamp()), int(
        max(own.iloc[-1] for own in dates).timestamp()
    )


def _period(experiment: Experiment, timerange: str) -> tuple[int, int]:
    (first, last), (start, stop) = _span(experiment.pairs), parse_timerange(timerange)
    start = start or -(-(first + train_seconds(experiment.settings)) // DAY) * DAY
    stop = min(stop or last, last)
    if not first < start < stop:
        raise DataError(
            f"The candles run from {date_of(first)} to {date_of(last)}, which leaves none to train "
            f"on or to trade from {date_of(start)} to {date_of(stop)}. Give more candles, or "
            "change the timerange or train_period_days."
        )
    return start, stop


def _up_to(data: PairData, stop: int) -> PairData:
    """The backtester loads the candle at `stop` too, and closes the last trades at its open."""
    rows = slice(0, max(data.rows_between(0, stop + 1).stop, 1))
    return replace(data.take(rows), first_traded_row=data.first_traded_row)


def _without_entries(data: PairData, periods: list[Period]) -> PairData:
    candles = data.candles.copy()
    forbid_entries(candles, is_within(periods, data.closes))
    return replace(data, candles=candles)
