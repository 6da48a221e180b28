"""What a sweep decides and keeps. Its jobs are done here, without Ray."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from tiny_envs import QUICK, Match, same_weights

import upslope
from upslope.sweeps.jobs import Done

SCORED = QUICK | {"episodes": 20, "steps": 4000}
RATES = {"lr": [1e-7, 1e-6, 1e-3, 3e-3, 1e30]}
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def scored_by(without_ray, monkeypatch, tmp_path):
    """A sweep in which `score(settings)` stands for training."""

    def sweep(score, **keywords):
        def run(stages, *_):
            for stage in stages:
                for trial, seed in stage:
                    job = stages.job(trial, seed)
                    stages.take(trial, seed, Done({}, job.pause_at or 1, score(job.settings)))

        monkeypatch.setattr("upslope.sweeps.tuning.run_on_tune", run)
        return upslope.sweep(Match, out=tmp_path / str(len(list(tmp_path.iterdir()))), **keywords)

    return sweep


def test_poor_trials_stop_failures_are_kept_and_the_winner_is_an_ordinary_run(
    tmp_path, without_ray
):
    sweep = upslope.sweep("CartPole-v1", space=RATES, out=tmp_path, seeds=2, seed=10, **SCORED)
    statuses = [trial.status for trial in sweep.trials]
    assert statuses == ["stopped", "stopped", "finished", "finished", "failed"]
    assert [trial.steps for trial in sweep.trials] == [2048, 2048, 4000, 4000, 0]
    assert "diverged" in sweep.trials[4].error

    # Pausing for the stages changes nothing, and the fresh seeds are not the trials'.
    alone = upslope.train("CartPole-v1", seed=11, **sweep.best_settings)
    assert same_weights(
        alone.policy, upslope.load(tmp_path / f"trials/{sweep.best.number}/seed-11")
    )
    assert alone.mean_return == sweep.best.returns[1]
    fresh = [upslope.train("CartPole-v1", seed=s, **sweep.best_settings) for s in range(12, 17)]
    assert sweep.fresh_returns == [run.mean_return for run in fresh]
    expected = stats.ttest_1samp(sweep.fresh_returns, 0).confidence_interval()
    np.testing.assert_allclose(sweep.interval, expected)

    assert upslope.Sweep.read(tmp_path) == sweep
    assert f"The winner is trial {sweep.best.number}" in repr(sweep)
    assert len(sweep.plot().axes) == 1
    with pytest.raises(upslope.InputError, match=r"several runs.*winner/seed-12"):
        upslope.load(tmp_path)


@pytest.mark.parametrize("cut_at", [3, 14, 30])
def test_an_interrupted_sweep_repeats_no_work_and_ends_the_same(tmp_path, without_ray, cut_at):
    options = {"space": {"lr": {"low": 1e-6, "high": 1e-2}}, "trials": 10, "search": "optuna"}
    options |= SCORED | {"steps": 512, "episodes": 2, "seeds": 1}
    whole = upslope.sweep("CartPole-v1", out=tmp_path / "whole", **options)
    jobs = len(without_ray)
    without_ray.clear()

    def interrupt(*_):
        if len(without_ray) == min(cut_at, jobs - 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="--resume"):
        upslope.sweep("CartPole-v1", out=tmp_path / "cut", progress=interrupt, **options)
    resumed = upslope.sweep("CartPole-v1", out=tmp_path / "cut", resume=True)
    assert (resumed.trials, resumed.winner) == (whole.trials, whole.winner)
    assert len(without_ray) <= jobs


def test_the_winners_figure_is_free_of_the_luck_that_chose_it(scored_by):
    def luck(settings):
        return np.random.default_rng([settings["seed"], settings["epochs"]]).normal()

    space = {"epochs": list(range(1, 41))}
    sweeps = [scored_by(luck, space=space, seed=100 * n, stop_early=False) for n in range(20)]
    assert np.mean([sweep.best.mean_return for sweep in sweeps]) > 1
    assert abs(np.mean([sweep.mean_return for sweep in sweeps])) < 0.3


@pytest.mark.parametrize("minimize", [False, True])
def test_optuna_closes_in_on_the_best_value(scored_by, minimize):
    def miss(settings):
        return abs(math.log10(settings["lr"]) + 3)

    sweep = scored_by(
        lambda settings: miss(settings) * (1 if minimize else -1),
        space={"lr": {"low": 1e-7, "high": 1}, "hidden": [[8], [8, 8]]},
        **{"trials": 40, "search": "optuna", "seeds": 1, "minimize": minimize},
    )
    misses = [miss(trial.settings) for trial in sweep.trials]
    assert np.median(misses[24:]) < np.median(misses[:8]) / 2
    assert miss(sweep.best.settings) == min(misses) < 0.1


@pytest.mark.parametrize(
    ("search", "trials", "made"), [(None, None, 12), (None, 7, 7), ("optuna", 99, 12)]
)
def test_no_point_of_a_grid_is_tried_twice(scored_by, search, trials, made):
    space = {"epochs": [1, 2, 3], "gamma": [0.9, 0.99], "hidden": [[8], [8, 8]]}
    sweep = scored_by(
        lambda settings: settings["epochs"], space=space, search=search, trials=trials
    )
    assert len({json.dumps(trial.settings) for trial in sweep.trials}) == len(sweep.trials) == made


def test_ties_and_trials_with_one_good_seed_go_on(scored_by):
    def score(settings):
        return 0 if settings["epochs"] < 3 and settings["seed"] >= settings["epochs"] - 1 else 5

    sweep = scored_by(score, space={"epochs": [1, 2, 3, 4, 5]})
    assert [trial.status for trial in sweep.trials] == ["stopped"] + ["finished"] * 4


def test_a_policy_with_no_value_never_wins_and_clashing_settings_fail_alone(scored_by):
    space = {"algo": ["ppo", "a2c"], "epochs": [1, 2]}
    sweep = scored_by(lambda settings: None if settings["algo"] == "ppo" else -1e9, space=space)
    assert sweep.best.settings == {"algo": "a2c", "epochs": 1}
    assert "epochs is for ppo" in sweep.trials[3].error


def test_a_sweep_in_which_all_fail_says_why(tmp_path, without_ray):
    with pytest.raises(upslope.UpslopeError, match=r"Every trial.*seed 0: The loss diverged"):
        upslope.sweep("CartPole-v1", space={"lr": [1e29, 1e30]}, out=tmp_path, seeds=1, **SCORED)


@pytest.mark.parametrize(
    ("env", "keywords", "message"),
    [
        ("CartPole-v1", {}, "needs --space"),
        ("CartPol-v1", {"space": RATES}, "Did you mean"),
        ("CartPole-v1", {"space": RATES, "lr": 0.1}, "in the space and is also given"),
        ("CartPole-v1", {"space": RATES, "search": "grid", "trials": 2}, "5 points"),
        ("CartPole-v1", {"space": RATES, "trials": 10**12}, "trials must be"),
        ("CartPole-v1", {"space": RATES, "episodes": 0}, "episodes cannot be 0"),
        ("CartPole-v1", {"space": RATES, "address": "ray://head:10001"}, "host:port"),
        ("CartPole-v1", {"space": {"lr": {"low": 0.1, "high": 1}}}, "needs --trials"),
        ("star-grid", {"space": {"gamma": [0.5, 0.9]}}, "star-grid decides it"),
    ],
)
def test_bad_input_is_named_before_anything_is_made(tmp_path, without_ray, env, keywords, message):
    with pytest.raises(upslope.InputError, match=message):
        upslope.sweep(env, out=tmp_path / "out", **keywords)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("env", "keywords", "message"),
    [
        ("CartPole-v1", {"resume": False}, "holds a sweep"),
        ("Acrobot-v1", {}, "is of CartPole-v1"),
        ("CartPole-v1", {"seeds": 4}, "seeds=2, not 4"),
        ("CartPole-v1", {"gamma": 0.5}, "gamma=0.99, not 0.5"),
        ("CartPole-v1", {"space": {"lr": [0.1, 0.2]}}, "This sweep has space"),
    ],
)
def test_resuming_as_another_sweep_is_refused(tmp_path, without_ray, env, keywords, message):
    out = shutil.copytree(SAMPLES / "version-1", tmp_path / "out")
    with pytest.raises(upslope.InputError, match=message):
        upslope.sweep(env, out=out, **{"resume": True} | keywords)


def test_a_sweep_saved_in_format_1_opens_and_resumes(tmp_path, without_ray):
    out = shutil.copytree(SAMPLES / "version-1", tmp_path / "out")
    before = upslope.Sweep.read(out)
    assert [len(trial.stages) for trial in before.trials] == [1, 1]
    after = upslope.sweep("CartPole-v1", out=out, resume=True)
    assert [trial.stages[0] for trial in after.trials] == [t.stages[0] for t in before.trials]
    assert (after.best.status, len(after.fresh_returns)) == ("finished", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"version": 2}', "version 2.*upgrade"), ('{"version": 1}', "damaged"), ('{"ver', "damaged")],
)
def test_a_damaged_or_newer_record_is_named(tmp_path, text, message):
    (tmp_path / "sweep.json").write_text(text)
    with pytest.raises(upslope.InputError, match=message):
        upslope.Sweep.read(tmp_path)
