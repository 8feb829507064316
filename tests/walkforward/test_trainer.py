import numpy as np
import pytest

from reinforge.data.generated import PlantedMarket
from reinforge.models.trainer import Trainer
from reinforge.models.user_code import UserCode
from reinforge.records.training import TrainingRecord, record_path
from tests.support.core import Core
from tests.support.markets import frames


def weights(model):
    members = model.agent.members()
    return [np.concatenate([each.ravel() for each in one.weights.values()]) for one in members]


def test_the_same_request_gives_the_same_model_and_a_record(tmp_path):
    one, two = Core(tmp_path / "one"), Core(tmp_path / "two")
    request = one.request()

    np.testing.assert_array_equal(weights(one.train(request)), weights(two.train(request)))

    record = TrainingRecord.load(record_path(one.root, "BTC/USDT", request.train_end))
    assert (record.pair, record.window) == ("BTC/USDT", request.train_end)
    assert not any((one.root / "checkpoints").rglob("*.zip"))


@pytest.mark.parametrize(("strength", "stands_aside"), [(0.003, False), (0, True)])
def test_require_edge_stands_aside_only_without_one(tmp_path, strength, stands_aside):
    given = frames(days=3, law=PlantedMarket(persistence=0, strength=strength))
    core = Core(tmp_path, given, rl_config={"require_edge": True})

    assert core.train(core.request()).agent.stands_aside == stands_aside


def test_an_interrupted_ensemble_keeps_its_finished_members(tmp_path):
    core, begun = Core(tmp_path, rl_config={"ensemble": 3}), []

    def callbacks(pair):
        begun.append(pair)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return []

    trainer = Trainer(core.settings, tmp_path, UserCode(callbacks=callbacks))
    with pytest.raises(KeyboardInterrupt):
        trainer.train(core.request())
    quiet = Core(tmp_path, rl_config={"ensemble": 3, "progress_bar": False}).settings
    resumed = weights(Trainer(quiet, tmp_path, trainer.user_code).train(core.request()))

    assert len(begun) == 4
    whole = Trainer(core.settings, tmp_path / "whole").train(core.request())
    np.testing.assert_array_equal(resumed, weights(whole))
    assert len({member.tobytes() for member in resumed}) == 3
