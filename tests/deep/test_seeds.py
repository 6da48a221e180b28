"""Several seeds in one call. The oracle is each seed trained alone."""

import json

import jax
import numpy as np
import pytest
from scipy import stats
from tiny_envs import QUICK, Match, Scripted, same_weights

import upslope


def assert_as_alone(runs, env, **settings):
    for run in runs:
        alone = upslope.train(env, seed=run.settings.seed, **settings)
        assert [row.steps for row in run.history] == [row.steps for row in alone.history]
        np.testing.assert_allclose(run.policy.weights.actor, alone.policy.weights.actor, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "settings"),
    [("CartPole-v1", QUICK), ("CartPole-v1", {"algo": "reinforce", "episodes": 0}), (Match, QUICK)],
)
def test_each_seed_is_the_run_that_it_would_be_alone(env, settings):
    found = upslope.train(env, seeds=11, seed=5, steps=700, **settings)
    assert [run.settings.seed for run in found.runs] == list(range(5, 16))
    assert_as_alone(found.runs, env, steps=700, **settings)


def test_lanes_as_a_gpu_takes_them_give_the_same_runs(monkeypatch):
    monkeypatch.setattr("upslope.deep.runtime._on_cpu", lambda: False)
    found = upslope.train("Pendulum-v1", seeds=3, steps=300, **QUICK)
    assert_as_alone(found.runs, "Pendulum-v1", steps=300, **QUICK)


def test_more_groups_of_seeds_compile_nothing(caplog, monkeypatch):
    monkeypatch.setattr("upslope.deep.runtime.cores", lambda: 2)
    upslope.train("CartPole-v1", seeds=8, steps=128, **QUICK)
    with jax.log_compiles():
        upslope.train("CartPole-v1", seeds=19, steps=300, lr=1e-4, **QUICK)
    assert "Compiling" not in caplog.text


def test_each_seed_stops_by_itself_and_resumes_from_its_own_place(tmp_path):
    settings = QUICK | {"steps": 2560}
    early = upslope.train(
        "CartPole-v1", seeds=8, out=tmp_path, callback=lambda m: m.episodes > 30, **settings
    )
    assert len({run.steps for run in early.runs}) > 1
    upslope.train("CartPole-v1", out=tmp_path / "seed-1", resume=True, pause_at=2000)
    resumed = upslope.train("CartPole-v1", seeds=9, out=tmp_path, resume=True)
    assert_as_alone(resumed.runs, "CartPole-v1", **settings)
    assert same_weights(upslope.load(tmp_path / "seed-8"), resumed.runs[8].policy)


def test_a_run_that_reached_its_goal_stays_as_it_is_when_resumed(tmp_path):
    settings = QUICK | {"stop_at": 1, "steps": 50_000, "episodes": 5}
    first = upslope.train(Match, seeds=2, out=tmp_path, **settings)
    assert upslope.train(Match, seeds=2, out=tmp_path, resume=True).steps == first.steps < 10_000


def test_the_interval_is_over_seeds(cli, tmp_path):
    flags = ["--envs=4", "--rollout=32", "--minibatch=64", "--epochs=4", "--hidden=16"]
    flags += ["--steps=1000", "--episodes=2", f"--plot={tmp_path / 'seeds.png'}", "--json"]
    found = cli("train", "CartPole-v1", "--seeds=8", f"--out={tmp_path / 'all'}", *flags).json
    returns = [run["mean_return"] for run in found["runs"]]
    assert (found["steps"], found["mean_return"]) == (8000, pytest.approx(np.mean(returns)))
    np.testing.assert_allclose(
        found["interval"], stats.ttest_1samp(returns, 0).confidence_interval()
    )
    assert (
        json.loads((tmp_path / "all/seed-7/scores.json").read_text())["mean_return"] == returns[7]
    )


def test_a_fault_names_its_seed(tmp_path):
    with pytest.raises(upslope.UpslopeError, match=r"(?s)Seed 3: .*NaN.*seeds so far are saved"):
        upslope.train(Scripted(lambda *_: (np.nan, True)), seeds=2, seed=3, out=tmp_path, **QUICK)


def test_folders_of_seeds_and_of_single_runs_are_not_confused(tmp_path):
    upslope.train(Match, seeds=2, steps=128, out=tmp_path, **QUICK)
    upslope.train(Match, steps=256, out=tmp_path / "seed-1", resume=True)
    for keywords, message in [
        ({"out": tmp_path, "seeds": 2}, "holds seeds"),
        ({"out": tmp_path, "resume": True}, "--seeds N"),
        ({"out": tmp_path / "seed-0", "seeds": 2, "resume": True}, "holds a single run"),
        ({"out": tmp_path, "seeds": 2, "resume": True}, "Seed 1 has steps=256"),
        ({"seeds": 10**9}, "seeds must be"),
    ]:
        with pytest.raises(upslope.InputError, match=message):
            upslope.train(Match, **keywords)
    with pytest.raises(upslope.InputError, match=r"several runs.*seed-0"):
        upslope.load(tmp_path)
    assert upslope.train(Match, out=tmp_path, seeds=2, steps=384, resume=True).steps == 768
