"""Which training runs are pooled and compared, and on what."""

import json
import math
import shutil

import numpy as np
import pytest
from saved_runs import RELEASED, STEPS, write_run, write_seeds
from scipy import stats

import upslope

GOOD, POOR = [480, 500, 470, 495, 300], [200, 260, 310, 150, 180]


def only(*sources, **options):
    (comparison,) = upslope.report(*sources, **options).comparisons
    return comparison


def names(comparison):
    return [entry.name for entry in comparison.entries]


def noted(comparison, *words):
    return any(all(word in note for word in words) for note in comparison.notes)


@pytest.mark.parametrize("minimize", [False, True])
def test_seeds_form_settings_whose_figures_are_scipys(tmp_path, minimize):
    write_seeds(tmp_path / "high", GOOD, lr=0.01, minimize=minimize)
    write_seeds(tmp_path / "low", POOR, minimize=minimize)
    found = only(tmp_path)
    best, other = ("low", "high") if minimize else ("high", "low")
    assert names(found) == [best, other]
    assert found["high"].interquartile_mean == pytest.approx(stats.trim_mean(GOOD, 0.25))
    assert found.beats(best, other).probability == stats.mannwhitneyu(GOOD, POOR).statistic / 25
    assert found.verdict() == f"{best} beats {other}."
    assert found.telling_settings == ["lr"]
    assert found.notes == []


@pytest.mark.parametrize("seeds", [1, 2, 3])
def test_a_few_seeds_prove_nothing_however_far_apart(tmp_path, seeds):
    write_seeds(tmp_path / "a", [900, 901, 902][:seeds], lr=0.01)
    write_seeds(tmp_path / "b", [1, 2, 3][:seeds])
    found = only(tmp_path)
    assert found.verdict() == "a leads, but these seeds do not show that it beats b."
    assert (
        ("too few seeds" in found.summary()) == math.isinf(found["a"].interval.high) == (seeds < 3)
    )


@pytest.mark.parametrize(
    "change",
    [{"env": {"name": "Acrobot-v1"}}, {"horizon": 50}, {"env_args": {"g": 2}}, {"minimize": True}],
)
def test_different_problems_are_never_compared(tmp_path, change):
    write_run(tmp_path / "a", 1)
    write_run(tmp_path / "b", 2, **change)
    assert [names(one) for one in upslope.report(tmp_path).comparisons] == [["a"], ["b"]]


@pytest.mark.parametrize(("model", "problems"), [(None, 1), ("0123", 2)])
def test_gamma_is_part_of_the_problem_only_where_scores_are_discounted(tmp_path, model, problems):
    for gamma in (0.9, 0.99):
        write_run(tmp_path / str(gamma), 1, gamma=gamma, env={"model": model})
    assert len(upslope.report(tmp_path).comparisons) == problems


def test_environments_with_one_name_are_told_apart_by_their_spaces(tmp_path):
    write_seeds(tmp_path, [1, 2], env={"name": "<lambda>"})
    assert noted(only(tmp_path), "have no name")
    path = tmp_path / "seed-1" / "settings.json"
    path.write_text(path.read_text().replace('"shape": [4]', '"shape": [5]'))
    assert len(upslope.report(tmp_path).comparisons) == 2


def test_a_run_counts_once_however_it_is_reached(tmp_path):
    folder = write_seeds(tmp_path / "a", GOOD)
    (folder / "loop").symlink_to(tmp_path)
    found = only(tmp_path, folder, folder / "seed-1", folder / ".." / "a")
    assert (found["a"].scores.tolist(), found.notes) == (GOOD, [])
    shutil.copytree(folder / "seed-1", tmp_path / "copy")
    found = only(tmp_path)
    assert found["a"].scores.tolist() == GOOD
    assert noted(found, "Counted once", "copy")


def test_of_two_runs_with_one_seed_the_finished_one_counts(tmp_path):
    write_run(tmp_path / "a", until=1000)
    write_run(tmp_path / "b", 7)
    assert only(tmp_path)["b"].scores.tolist() == [7]


def test_names_keep_apart_runs_that_differ_only_in_code(tmp_path):
    old, new = (write_seeds(tmp_path / str(k), GOOD, returns=[1, k]) for k in (2, 3))
    assert noted(only(old, new), "other results")
    assert names(only({"old": old, "new": new})) == ["old", "new"]


def test_measures_are_never_mixed(tmp_path):
    write_seeds(tmp_path / "scored", [500, 400], lr=0.01)
    found = only(tmp_path, RELEASED)
    assert found.measure == "training"
    assert [one.scores.tolist() for one in found.entries] == [[375.04], [50, 50]]
    assert noted(found, "no final score", "version-1")

    found = only(tmp_path, RELEASED, measure="sampled")
    assert [one.scores.tolist() for one in found.entries] == [[250, 200], []]
    assert noted(found, "Left out", "version-1")


def test_scores_from_before_a_resume_are_ignored(tmp_path):
    path = write_run(tmp_path / "a", 999) / "scores.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"steps": STEPS // 2}))
    assert only(tmp_path)["a"].scores.tolist() == [50]


def test_a_run_from_before_a_setting_existed_pools_with_new_ones(tmp_path):
    write_seeds(tmp_path / "a", [1, 2])
    path = tmp_path / "a" / "seed-0" / "settings.json"
    saved = json.loads(path.read_text())
    del saved["settings"]["curious"]
    saved["versions"]["jax"] = "0.9"
    path.write_text(json.dumps(saved))
    assert names(found := only(tmp_path)) == ["a"]
    assert noted(found, "mix versions of jax")


def test_an_interrupted_seed_is_left_out_and_named(tmp_path):
    folder = write_seeds(tmp_path / "a", GOOD)
    write_run(folder / "seed-5", seed=5, until=1000, returns=[-1e6])
    found = only(folder)
    assert (found.measure, found["a"].scores.tolist(), found["a"].left_out) == ("greedy", GOOD, 1)
    assert found["a"].curves["steps"].low.min() == 10
    assert noted(found, "unfinished", "seed-5 (step 1,000 of 40,000)")


def test_runs_under_way_are_compared_at_the_same_step(tmp_path):
    write_run(tmp_path / "ahead", until=4000, returns=[1, 2, 3, 40])
    write_run(tmp_path / "better", until=2000, returns=[5, 6], lr=0.01)
    write_run(tmp_path / "just begun", returns=[], lr=0.02)
    found = only(tmp_path)
    assert [one.scores.tolist() for one in found.entries] == [[6], [2], []]
    assert found.measure_text == "training return at step 2,000"


@pytest.mark.parametrize(
    ("options", "words"),
    [({"steps": 9000}, "different numbers"), ({"until": 9000}, "Stopped early")],
)
def test_unequal_budgets_are_pointed_out(tmp_path, options, words):
    write_run(tmp_path / "a", 1)
    write_run(tmp_path / "b", 2, lr=0.01, **options)
    assert noted(only(tmp_path), words)


def test_seeds_that_reach_stop_at_stay_in_the_curve(tmp_path):
    for seed, returns in enumerate([[0, 90], [0, 90], [0, 10, 20, 30]]):
        options = {"seed": seed, "stop_at": 90, "until": 1000 * len(returns)}
        write_run(tmp_path / f"a-{seed}", 90, returns=returns, **options)
    band = only(tmp_path)["a"].curves["steps"]
    assert band.centre[-1] == pytest.approx((90 + 90 + 30) / 3)
    assert (band.x[band.live - 1], band.x[-1]) == (2000, 4000)


def test_the_seed_that_compiled_does_not_stretch_the_seconds(tmp_path):
    for seed, pace in enumerate([1, 1e-4, 1e-4]):
        write_run(tmp_path / "a" / f"seed-{seed}", 1, seed=seed, pace=pace)
    assert only(tmp_path)["a"].curves["seconds"].x[-1] == pytest.approx(STEPS * 1e-4)


def test_settings_without_a_folder_of_their_own_are_named_by_what_differs(tmp_path):
    write_run(tmp_path / "x" / "run", 4, lr=0.1)
    write_run(tmp_path / "y" / "run", 3, lr=0.2)
    for number, (lr, seed) in enumerate([(0.3, 0), (0.3, 1), (0.4, 0), (0.4, 1)]):
        write_run(tmp_path / f"job-{number}", 1 - lr, lr=lr, seed=seed)
    assert names(only(tmp_path)) == ["x/run", "y/run", "job lr=0.3", "job lr=0.4"]


def test_a_long_file_is_sampled_and_a_half_written_row_ignored(tmp_path):
    folder = write_run(tmp_path / "a", returns=np.arange(1, STEPS + 1))
    with (folder / "metrics.csv").open("a") as file:
        file.write("40001,40001,4.0001,1,9")
    result = upslope.report(folder)
    entry = result.comparisons[0]["a"]
    assert entry.scores.tolist() == [STEPS]
    assert entry.curves["steps"].centre == pytest.approx(entry.curves["steps"].x)
    assert len(result.html()) < 30_000


def test_results_and_their_folders_are_the_same_runs(tmp_path):
    runs = upslope.train("CartPole-v1", steps=2000, episodes=2, seeds=2, out=tmp_path / "pole")
    expected = [run.mean_return for run in runs.runs]
    for sources in ([runs], [tmp_path], [runs.runs[0], tmp_path, runs]):
        found = only(*sources)
        assert (found["pole"].scores.tolist(), found.notes) == (expected, [])
