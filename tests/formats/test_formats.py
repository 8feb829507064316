"""Each zip here was written by a release, from generated candles, and must open for good."""

import json
import pickle
import resource
import shutil
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest
import torch

import reinforge
from reinforge.cli.main import main
from reinforge.errors import ReinforgeError
from reinforge.freqai.repair import repair_freqai_files
from reinforge.io.tables import load_table, save_table
from reinforge.models.store import newest_model, stored_models
from reinforge.records.training import TrainingRecord
from reinforge.training.fit import fit
from reinforge.walkforward.runs import load_run
from tests.support.formats import DAY, PAIR, checkpointed_job, observe, sample_user
from tests.support.freqtrade_run import UserDir, files_in
from tools.portfolio_fixture import weights_of

SAMPLES = sorted(Path(__file__).parent.glob("*.zip"))
FIRST = SAMPLES[0]
FORECASTS = sorted(Path(__file__).parent.glob("forecasts/*.zip"))
PORTFOLIOS = sorted(Path(__file__).parent.glob("portfolios/*.zip"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def root(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture
def upgraded(tmp_path):
    """A user directory that the first release has backtested in."""
    user = sample_user(UserDir(tmp_path, [PAIR], cold=False))
    shutil.unpack_archive(FIRST, user.models)
    return user


class RaisesOnLoading:
    def __reduce__(self):
        return int, ("from another version",)


def test_everything_opens_whole(root, caplog):
    before = files_in(root)

    assert observe(root) == json.loads((root / "expected.json").read_text())

    assert files_in(root).keys() == before.keys()
    caplog.set_level("INFO")
    fit(checkpointed_job(root / "checkpoint"))
    assert "Resuming from" in caplog.text and not list(root.rglob("*.damaged"))


@pytest.mark.parametrize("sample", FORECASTS, ids=lambda path: path.stem)
def test_a_model_with_a_forecast_acts_as_it_did(sample, tmp_path):
    shutil.unpack_archive(sample, tmp_path)
    frame = pd.read_feather(tmp_path / "actions.feather")

    for name in "planner", "ppo":
        actions = reinforge.Model.load(tmp_path / name).predict(frame)["action"]
        assert actions.tolist() == pytest.approx(frame[name].tolist(), abs=1e-5)
        assert actions.nunique() > 3


def test_the_first_releases_run_reports_promotes_and_trades_the_same(upgraded, capsys):
    user, backtested = upgraded, upgraded.predictions(PAIR).set_index("date").head(36)
    candles = pd.read_feather(user.models / "records" / "BTC_USDT" / "backtest.feather")

    assert main(user.reinforge("report")) == 0
    shown = capsys.readouterr().out  # the figures that the release prints
    assert "+23.63% after fees in 52 trades" in shown and "Buy and hold made +12.49%" in shown

    assert main(user.reinforge("promote", "live")) == 0
    user.configure(freqai={"identifier": "live", "rl_config": {"freeze_model": True}})
    period = "20240106T0005-20240106T0301"
    result = user.replay(period, "--loops=1", strategy="ReinforgeStrategy").succeeded()

    live = user.live_predictions(PAIR).loc[backtested.index]
    assert live["&-action"].tolist() == backtested["&-action"].tolist()
    entries = candles.loc[(candles["entered"] != 0) & (candles["date"] <= "2024-01-06 03:00Z")]
    assert result.trades["open_date"].dt.floor("5min").tolist() == entries["date"].tolist()
    assert len(entries) > 3 and "Reinforge's version" in result.log and not result.trained


def test_after_an_upgrade_a_backtest_trains_again_and_the_old_run_stays_whole(upgraded, capsys):
    user, (old_model,) = upgraded, upgraded.models.glob("sub-train*")
    old_files = files_in(old_model)

    result = user.backtest(DAY).succeeded()

    assert result.trained == ["BTC_USDT"] and "Reusing" not in result.log
    assert files_in(old_model) != old_files
    old_run, new_run = reinforge.list_runs(user.models.name, user.path)["id"]
    assert main(user.reinforge("report")) == 0 and new_run in capsys.readouterr().out
    assert main(user.reinforge("report", "--run", old_run)) == 0
    assert "+23.63% after fees in 52 trades" in capsys.readouterr().out
    assert main(user.reinforge("promote", "live", "--run", old_run)) == 0
    assert files_in(user.path / "models" / "live" / old_model.name) == old_files


def test_an_intact_model_that_cannot_be_loaded_is_left_alone_and_refuses_the_start(
    upgraded, capsys
):
    user = upgraded.configure(freqai={"rl_config": {"freeze_model": True}})
    (pipeline,), (path,) = user.models.glob("sub*/*.pkl"), user.models.glob("sub*/*metadata.json")
    pipeline.write_bytes(pickle.dumps(RaisesOnLoading()))
    metadata = json.loads(path.read_text())
    metadata["checksums"][1] = sha256(pipeline.read_bytes()).hexdigest()
    path.write_text(json.dumps(metadata))
    before = files_in(user.models)

    assert main(user.reinforge("check")) == 2
    assert f"{pipeline.parent} is whole, and cannot be loaded" in capsys.readouterr().err
    assert files_in(user.models) == before

    result = user.replay("20240106T0005-20240106T0100", strategy="ReinforgeStrategy")
    assert result.status == 2 and "is whole, and cannot be loaded: ValueError" in result.log
    assert not list(user.path.rglob("*.damaged")) and "Traceback" not in result.log


def test_only_incomplete_historic_predictions_are_set_aside(tmp_path):
    config = {"user_data_dir": tmp_path, "freqai": {"identifier": "a"}}
    (path := tmp_path / "models" / "a" / "historic_predictions.pkl").parent.mkdir(parents=True)
    path.write_bytes(whole := pickle.dumps({PAIR: RaisesOnLoading()}))

    with pytest.raises(ReinforgeError, match="is whole, and cannot be loaded"):
        repair_freqai_files(config)
    assert path.read_bytes() == whole

    path.write_bytes(whole[:-9])
    repair_freqai_files(config)
    assert not path.exists() and len(list(tmp_path.rglob("*.damaged"))) == 1


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "pa', b"[1, 2]", b"\xff\xfe\x00"])
def test_a_truncated_or_foreign_file_is_set_aside(root, content, caplog):
    (record,), (metadata,) = root.glob("records/*/*.json"), root.glob("sub*/*metadata.json")
    for path in (record, metadata):
        path.write_bytes(content)

    assert TrainingRecord.load(record) is None and newest_model(root, PAIR, 2**40) is None
    assert len(list(root.rglob("*.damaged"))) == caplog.text.count("cannot be read") == 2


def test_a_report_never_leaves_out_a_window_whose_record_is_damaged(root):
    for record in [*root.glob("records/*/*.json"), *root.glob("runs/*/records/*/*.json")]:
        record.write_bytes(record.read_bytes()[:100])

    with pytest.raises(ReinforgeError, match="are missing or damaged"):
        load_run(root)


def test_a_newer_format_is_refused_by_name_and_left_alone(root):
    (record,), (metadata,) = root.glob("records/*/*.json"), root.glob("sub*/*metadata.json")
    for path in (record, metadata):
        path.write_text('{"format": 99}')
    (table,) = *root.glob("records/*/*.feather"), *root.glob("runs/*/candles/*")
    save_table(table, load_table(table, 2)[0], 99, {})
    (checkpoint,) = (root / "checkpoint").iterdir()
    torch.save({"format": 99}, checkpoint)

    for path, load in {
        checkpoint: lambda: fit(checkpointed_job(checkpoint.parent)),
        record: lambda: TrainingRecord.load(record),
        metadata: lambda: newest_model(root, PAIR, 2**40),
        table: lambda: load_run(root),
    }.items():
        with pytest.raises(ReinforgeError, match=f"{path.name} has format version 99"):
            load()
        assert path.exists()


def test_a_full_disk_leaves_the_last_good_state(root):
    (files,) = stored_models(root, PAIR)
    model, table = files.load(), files.predictions
    frame, before = load_table(table, 1)[0], files_in(root)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    # Its agent fits, and only its metadata does not.
    wordy = replace(
        model,
        agent=replace(model.agent, stands_aside=not model.agent.stands_aside),
        features=["x" * 10**6],
    )

    for room, save in (
        (500, lambda: files.save(model)),
        (10**6, lambda: files.save(wordy)),
        (500, lambda: save_table(table, frame, 1, {})),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                save()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert files_in(root) == before


@pytest.mark.parametrize("sample", PORTFOLIOS, ids=lambda path: path.stem)
def test_a_stored_portfolio_holds_the_weights_that_it_did(sample, tmp_path):
    shutil.unpack_archive(sample, tmp_path)
    candles = pd.read_feather(tmp_path / "weights.feather")
    stored = candles.pop("weight")

    weights = weights_of(reinforge.Model.load(tmp_path / "planner"), candles)

    assert stored.abs().max() > 0.05
    assert weights.to_numpy() == pytest.approx(stored.to_numpy(), abs=0.003)
