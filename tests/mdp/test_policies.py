"""The forms that a policy can take."""

import json

import numpy as np
import pytest

from upslope import MDP, InputError, evaluate_policy, solve

PATH = MDP.from_map("S.G", step=-1, goal=0, gamma=0.5)
WALK_RIGHT = [-1.5, -1, 0]


@pytest.mark.parametrize(
    "policy",
    [
        [3, 3, -1],
        np.array([3, 3, 0]),
        ["right", "right", None],
        np.eye(4)[[3, 3, 3]],
        np.eye(4, dtype=int)[[3, 3, 3]],
        {"0,0": "right", (0, 1): {"right": 1, "up": 0}},
    ],
)
def test_forms_in_python(policy):
    assert evaluate_policy(PATH, policy).values == pytest.approx(WALK_RIGHT, abs=1e-6)


@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.parametrize("horizon", [None, 7])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_saved_solution_reads_back_as_its_policy(tmp_path, suffix, horizon, policy):
    path, options = tmp_path / f"values.{suffix}", {"gamma": 0.9, "horizon": horizon}
    saved = solve("inventory", policy=policy, out=path, **options)
    for form in (path, saved):
        again = evaluate_policy("inventory", form, **options)
        assert again.values == pytest.approx(saved.values, abs=2e-6)


def test_json_and_npy_files(tmp_path):
    best = solve(PATH)
    (tmp_path / "p.json").write_text(json.dumps(best.to_dict()))
    np.save(tmp_path / "p.npy", best.policy)
    for name in ("p.json", "p.npy"):
        assert evaluate_policy(PATH, tmp_path / name).values == pytest.approx(WALK_RIGHT, abs=1e-6)


def test_names_like_formulas_survive_a_csv(tmp_path):
    mdp = MDP.from_function(lambda s, a: [(1, "=A1", len(a))], ["+1", "-one"], "@home")
    best = solve(mdp, 0.5, out=tmp_path / "v.csv")
    assert "'=A1" in (tmp_path / "v.csv").read_text()
    assert evaluate_policy(mdp, tmp_path / "v.csv", 0.5).values == pytest.approx(best.values)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([3, 3], r"must be \(3,\) for actions, or \(3, 4\)"),
        ([3, 4, 0], "numbered from 0 to 3"),
        ({"0,0": "right"}, "no action for state '0,1'"),
        ({"0,0": "jump"}, "no action 'jump'"),
        (np.full((3, 4), 0.3), "state '0,0' sum to 1.2"),
        (np.tile([2.0, -1, 0, 0], (3, 1)), "with chance -1"),
        (lambda history: "right", "simulate"),
        (solve(PATH, horizon=3), "has steps 0 to 2"),
        ("greedy", "no policy file"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate_policy(PATH, policy)


def test_an_action_that_is_not_allowed():
    with pytest.raises(InputError, match="action 1 in state 20, where it is not allowed"):
        evaluate_policy("inventory", np.ones(21, int))


def test_a_series_is_read_by_its_labels():
    Series = pytest.importorskip("pandas").Series
    mdp = MDP.from_function(lambda state, pay: [(1, state, pay)], [0, 1], {"a": 0.5, "b": 0.5})
    scored = evaluate_policy(
        mdp, Series({"b": 1, "a": 0}), 0.5, start=Series({"b": 0.25, "a": 0.75})
    )
    assert [*scored.values, scored.start_value] == pytest.approx([0, 2, 0.5], abs=1e-6)


def test_an_array_of_names_is_not_read_as_positions():
    mdp = MDP.from_function(lambda state, action: [(1, state, int(action))], ["1", "0"], "here")
    assert evaluate_policy(mdp, np.array(["1"]), 0.5).values == pytest.approx([2])


def test_whole_numbers_that_pandas_wrote_as_floats(tmp_path):
    mdp = MDP.from_function(lambda s, pay: [(1, 1, pay)], lambda s: [] if s else [5, 7], 0)
    (tmp_path / "p.csv").write_text(
        "\ufeffPolicy\r\n State ;ACTION\r\n0;7.0\r\n;\r\n1;\r\n", "utf-8"
    )
    assert evaluate_policy(mdp, tmp_path / "p.csv", 1).values == pytest.approx([7, 0])
