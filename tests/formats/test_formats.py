"""Each zip here was written by a release, from generated candles, and must open for good."""

import json
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from reinforge.errors import ReinforgeError
from reinforge.io.tables import load_table, save_table
from reinforge.records.training import TrainingRecord
from reinforge.training.fit import fit
from reinforge.walkforward.runs import load_run
from reinforge.walkforward.store import newest_model, stored_models
from tests.support.formats import PAIR, checkpointed_job, observe

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def root(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_everything_opens_whole(root, caplog):
    assert observe(root) == json.loads((root / "expected.json").read_text())

    caplog.set_level("INFO")
    fit(checkpointed_job(root / "checkpoint"))
    assert "Resuming from" in caplog.text and not list(root.rglob("*.damaged"))


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "pa', b"[1, 2]", b"\xff\xfe\x00"])
def test_a_truncated_or_foreign_file_is_set_aside(root, content, caplog):
    (record,), (metadata,) = root.glob("records/*/*.json"), root.glob("sub*/*metadata.json")
    for path in (record, metadata):
        path.write_bytes(content)

    assert not load_run(root).records and newest_model(root, PAIR, 2**40) is None
    assert len(list(root.rglob("*.damaged"))) == caplog.text.count("cannot be read") == 2


def test_a_newer_format_is_refused_by_name_and_left_alone(root):
    (record,), (metadata,) = root.glob("records/*/*.json"), root.glob("sub*/*metadata.json")
    for path in (record, metadata):
        path.write_text('{"format": 99}')
    table = next(root.glob("records/*/*.feather"))
    save_table(table, load_table(table, 1)[0], 99, {})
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
    model, (table,) = files.load(), root.glob("records/*/*.feather")
    frame, before = (
        load_table(table, 1)[0],
        {p: p.read_bytes() for p in root.rglob("*") if p.is_file()},
    )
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

    assert {p: p.read_bytes() for p in root.rglob("*") if p.is_file()} == before
