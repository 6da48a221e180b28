import os
import threading
import time

import pytest
from tiny_envs import QUICK, Match, Mixed, same_weights

import upslope


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", QUICK | {"compiled": False}),
        (Mixed, QUICK),
        ("CartPole-v1", {"compiled": False, "algo": "reinforce", "episodes": 0}),
    ],
)
def test_workers_change_nothing_in_the_result(env, settings):
    alone, spread = (upslope.train(env, steps=901, workers=count, **settings) for count in (1, 3))
    assert same_weights(alone.policy, spread.policy)
    assert alone.history[-1].mean_return == spread.history[-1].mean_return


def noting_processes(folder, pause, dies_after=None):
    trainer = os.getpid()

    class Noting(Match):
        taken = 0

        def step(self, action):
            (folder / f"pid-{os.getpid()}").touch()
            time.sleep(pause)
            self.taken += 1
            if self.taken == dies_after and os.getpid() != trainer:
                os._exit(9)
            return super().step(action)

    return Noting


@pytest.mark.parametrize(("steps", "processes"), [(10**6, 2), (256, 1)])
def test_workers_start_when_measuring_shows_that_they_pay(tmp_path, monkeypatch, steps, processes):
    monkeypatch.setattr("upslope.deep.collect_python.cores", lambda: 2)
    upslope.train(
        noting_processes(tmp_path, 0.002), steps=steps, callback=lambda m: m.update == 2, **QUICK
    )
    assert len(list(tmp_path.iterdir())) == processes


def test_a_worker_that_dies_gives_a_clear_error_and_a_checkpoint(tmp_path):
    with pytest.raises(
        upslope.UpslopeError, match=r"(?s)worker process died.*status 9.*Step 256 is saved"
    ):
        upslope.train(
            noting_processes(tmp_path, 0, dies_after=70), workers=2, out=tmp_path / "run", **QUICK
        )
    assert upslope.load(tmp_path / "run").value([1]) > 0


def test_an_environment_that_cannot_move_stays_unless_workers_were_asked_for(monkeypatch):
    lock = threading.Lock()

    def make():
        with lock:
            return Match()

    monkeypatch.setattr("upslope.deep.collect_python.cores", lambda: 2)
    monkeypatch.setattr("upslope.deep.collect_python.SLOW_STEP", 0)
    monkeypatch.setattr("upslope.deep.collect_python.LONG_RUN", 0)
    assert upslope.train(make, steps=256, **QUICK).steps == 256
    with pytest.raises(upslope.InputError, match="cannot run in workers"):
        upslope.train(make, steps=256, workers=2, **QUICK)
