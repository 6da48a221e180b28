import sys
from contextlib import nullcontext

import pytest

from upslope.sweeps.jobs import do


@pytest.fixture
def without_ray(monkeypatch):
    """Do a sweep's jobs in this process, last first. `jobs` lists those that were done."""
    pytest.importorskip("ray.tune")
    pytest.importorskip("optuna")
    jobs = []

    def run(stages, luggage, resources):
        env, network, _ = luggage.unpack()
        for stage in stages:
            for trial, seed in reversed(stage):
                job = stages.job(trial, seed)
                stages.take(trial, seed, do(job, env, network))
                jobs.append(job)

    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr("upslope.sweeps.tuning.run_on_tune", run)
    monkeypatch.setattr("upslope.sweeps.sweeping.connected", nullcontext)
    monkeypatch.setattr("upslope.sweeps.sweeping.check_resources", lambda *_: None)
    return jobs
