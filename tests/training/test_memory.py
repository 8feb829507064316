import psutil
import pytest

from reinforge.config import check_startable
from reinforge.errors import SettingsError
from reinforge.training.fit import fit
from tests.support.markets import job_of, planted, settings_of


def test_what_no_features_could_fit_is_refused_at_start_up():
    settings = settings_of(
        {"model_type": "DQN", "frame_stacking": 64}, {"buffer_size": 10**8}, conv_width=1024
    )

    with pytest.raises(SettingsError, match=r"needs about 52,4\d\d\.\d GB.*buffer_size"):
        check_startable(settings)


def test_what_these_features_cannot_fit_is_refused_before_any_is_taken():
    job = job_of({"n_envs": 4096}, {"n_steps": 10**6}, planted())

    with pytest.raises(SettingsError, match=r"An observation has 7 numbers.*n_steps, n_envs"):
        fit(job)


def test_each_job_of_a_search_counts():
    quarter_of_memory = {"buffer_size": psutil.virtual_memory().total // (4 * 2 * 4 * 1024)}
    search = {"enabled": True, "n_jobs": 8}
    settings = settings_of(
        {"model_type": "DQN"}, quarter_of_memory, conv_width=1024, rl_config_optuna=search
    )

    with pytest.raises(SettingsError, match=r"buffer_size\), times n_jobs"):
        check_startable(settings)
