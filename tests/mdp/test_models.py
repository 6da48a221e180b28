"""Building models: each way in gives the same answer, and bad input names its cause."""

import itertools
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from gymnasium import make
from gymnasium.wrappers import ClipReward
from mdp.oracles import linear_program
from scipy import sparse

from upslope import MDP, InputError, solve
from upslope.mdp import is_model, open_model

GENERATOR = np.random.default_rng(0)
P = GENERATOR.dirichlet(np.ones(4), (4, 3)) * (GENERATOR.random((4, 3, 4)) < 0.7) + np.eye(4)[0]
P /= P.sum(axis=2, keepdims=True)
EACH = GENERATOR.normal(size=P.shape)
R = (P * EACH).sum(axis=2)
STATE, ACTION = np.divmod(np.arange(12), 3)
HEADER = "state,action,next_state,probability,reward\n"


def by_action(array):
    return [sparse.csr_matrix(matrix) for matrix in array.transpose(1, 0, 2)]


WAYS = {
    "sas": lambda: MDP.from_arrays(P, R),
    "ass": lambda: MDP.from_arrays(P.transpose(1, 0, 2), R),
    "lists": lambda: MDP.from_arrays(P.tolist(), EACH.tolist()),
    "ass, each": lambda: MDP.from_arrays(P.transpose(1, 0, 2), EACH.transpose(1, 0, 2), "ass"),
    "sparse list": lambda: MDP.from_arrays(by_action(P), by_action(EACH)),
    "sparse 3-d": lambda: MDP.from_arrays(sparse.coo_array(P), R),
    "single precision": lambda: MDP.from_arrays(P.astype(np.float32), R),
    "pairs": lambda: MDP.from_pairs(STATE, ACTION, R.ravel(), sparse.csc_array(P.reshape(12, 4))),
    "pairs reversed": lambda: MDP.from_pairs(
        STATE[::-1], ACTION[::-1], R.ravel()[::-1], P.reshape(12, 4)[::-1]
    ),
    "frame": lambda: MDP.from_frame(MDP.from_arrays(P, EACH).to_frame().reverse()),
    "function": lambda: MDP.from_function(
        lambda s, a: zip(P[s, a], range(4), EACH[s, a], strict=True),
        lambda s: range(3),
        dict.fromkeys(range(4), 0.25),
    ),
    "env": lambda: MDP.from_env(MDP.from_arrays(P, R).to_env()),
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, name="model.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return MDP.read(tmp_path / name)

    return save_and_read


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_gives_the_same_values(way):
    assert solve(WAYS[way](), 0.9).values == pytest.approx(linear_program(P, R, 0.9), abs=2e-6)


def test_npz_carries_its_gamma_and_start(tmp_path):
    np.savez(tmp_path / "m.npz", P=P, R=R, gamma=0.9, start=[0, 0, 1, 0], notes=np.zeros(3))
    assert solve(tmp_path / "m.npz").start_value == pytest.approx(linear_program(P, R, 0.9)[2])


def test_npz_never_unpickles(tmp_path):
    np.savez(tmp_path / "m.npz", P=np.array([{}], object), R=R)
    with pytest.raises(InputError, match="plain arrays"):
        MDP.read(tmp_path / "m.npz")


def test_inputs_are_neither_changed_nor_followed():
    matrix, rewards = sparse.csr_array(P.reshape(12, 4) * (1 + 1e-7)), R.flatten()
    before = matrix.data.copy()
    mdp = MDP.from_pairs(STATE, ACTION, rewards, matrix)
    assert matrix.data.tolist() == before.tolist()
    matrix.indices[:], rewards[:] = 0, 0
    assert solve(mdp, 0.9).values == pytest.approx(linear_program(P, R, 0.9), abs=1e-6)


def test_rewards_on_outcomes_are_averaged_and_repeated_successors_add_up(read):
    mdp = read(HEADER + "a,go,b,.4,5\na,go,b,.3,-3\na,go,b,.3,-3\n")
    assert solve(mdp, 1).to_dict()["values"] == pytest.approx({"a": 0.2, "b": 0})


def test_missing_actions_and_terminal_states(read):
    best = solve(read(HEADER + "a,x,b,1,1\na,y,c,1,3\nb,y,c,1,4\n"), 1)
    assert best.to_dict()["policy"] == {"a": "x", "b": "y", "c": None}
    assert best.to_dict()["terminal"] == ["c"]
    assert best.q == pytest.approx(np.array([[5, 3], [-np.inf, 4], [-np.inf, -np.inf]]))
    assert best.start_value == pytest.approx(4.5)
    assert "(terminal)" in repr(best)


def test_zero_rows_and_minus_infinity_mark_actions_as_not_allowed():
    chances, rewards = P.copy(), R.copy()
    chances[1, 0], rewards[1, 0], rewards[2, 1:] = 0, 0, -np.inf
    allowed = MDP.from_arrays(chances, rewards).allowed
    assert np.argwhere(~allowed).tolist() == [[1, 0], [2, 1], [2, 2]]


@pytest.mark.parametrize("third", ["0.333", "0.333333", "0.3333333333333"])
def test_rounded_rows_are_renormalised(read, third):
    best = solve(read(HEADER + f"a,go,a,{third},1\n" * 3), 0.999, tol=1e-9)
    assert best.values[0] == pytest.approx(1000, abs=1e-9)


@pytest.mark.parametrize(
    ("chances", "message"),
    [
        ([0.45, 0.9, 0.45], "State 'a', action 'go': the probabilities sum to 1.8"),
        ([0.9999], "sum to 0.9999"),
        ([0.5, 0.499], "sum to 0.999"),
        ([0], "sum to 0"),
        ([1.5, -0.5], "a probability is -0.5"),
    ],
)
def test_other_rows_are_refused(read, chances, message):
    with pytest.raises(InputError, match=message):
        read(HEADER + "".join(f"a,go,a,{chance},1\n" for chance in chances))


def test_names_are_kept_as_typed(read):
    mdp = read(HEADER + "01,null,1,1,1\n1,null,NA,1,2\nNA,null,1.0,1,4\n")
    assert solve(mdp, 1).to_dict()["values"] == pytest.approx({"01": 7, "1": 6, "NA": 4, "1.0": 0})


def test_numbered_states_come_in_their_own_order(read):
    assert read(HEADER + "10,0,2,1,1\n2,0,-1,1,1\n").states == ["-1", "2", "10"]
    assert read(HEADER + f"{10**12},0,2,1,1\n").states == ["2", str(10**12)]


def test_names_keep_their_numbers_across_batches(monkeypatch):
    monkeypatch.setattr("upslope.mdp.table.BATCH_ROWS", 100)
    states = pl.Series(np.arange(1000)[::-1]).cast(pl.String) + " km"
    columns = {"state": states, "next_state": states.shift(-1, fill_value="home")}
    frame = pl.DataFrame(columns).with_columns(action=pl.lit("walk"), probability=1, reward=1)
    assert MDP.from_frame(frame).to_frame().select(frame.columns).equals(frame)


def test_a_column_can_mark_outcomes_that_end_the_episode(read):
    mdp = read(HEADER.strip() + ",done\na,go,a,.5,1,False\na,go,a,.5,1,True\n")
    assert solve(mdp, 1).value("a") == pytest.approx(2)


def test_a_table_of_costs_needs_minimize(read):
    mdp = read(HEADER.replace("reward", "cost") + "a,cheap,b,1,1\na,dear,b,1,5\n")
    assert solve(mdp, 1, minimize=True).action("a") == "cheap"
    with pytest.raises(InputError, match="--minimize"):
        solve(mdp, 1)


@pytest.mark.parametrize(
    "text",
    [
        "slip: 0.2\nS.#\n..G\n",
        "\ufeffSlip = 0.2\r\n\r\nS.#  \r\n..G",
        "  S . #\n  . . G\nslip: .2",
        "slip: 0.2\n#####\n#S ##\n#  G#\n#####\n",
    ],
)
def test_maps_as_people_type_them(read, text):
    expected = solve(MDP.from_map("S.#\n..G", slip=0.2), 0.9).start_value
    assert solve(read(text, "map.txt"), 0.9).start_value == pytest.approx(expected, abs=2e-6)


def test_a_map_of_frozen_lake_matches_gymnasium():
    mdp = MDP.from_map("SFFF\nFHFH\nFFFH\nHFFG", slip=2 / 3)
    assert solve(mdp, horizon=100).start_value == pytest.approx(0.744190288, abs=1e-9)


def test_a_table_may_be_saved_as_txt(read):
    assert read((HEADER + "a,go,b,1,2\n").replace(",", "\t"), "table.txt").states == ["a", "b"]


def forever(*_):
    return ((1e-9, 0, 0) for _ in itertools.count())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MDP.from_arrays(np.full((2, 2, 2), 0.5), np.ones((2, 2))), "layout must be given"),
        (lambda: MDP.from_arrays(P, R, "ass"), "cannot be P.a,s,s'."),
        (lambda: MDP.from_arrays(P[0], R), "three axes"),
        (lambda: MDP.from_arrays(P, R.T), r"must be \(4, 3\)"),
        (lambda: MDP.from_arrays(P, R * np.nan), "State 0, action 0: the reward is nan"),
        (lambda: MDP.from_arrays(P * np.nan, R), "a probability is nan"),
        (lambda: MDP.from_arrays([[[1], [1, 0]]], R), "equal length"),
        (lambda: MDP.from_arrays(P, R, start=[1, 1, 0, 0]), "sum to 2"),
        (lambda: MDP.from_arrays(P, R, start=7), "no state 7"),
        (lambda: MDP.from_arrays(P, R, state_names="aab"), "4 different names"),
        (lambda: MDP.from_pairs([0, 0], [1, 1], [0, 0], [[1], [1]]), "action 1 is given twice"),
        (lambda: MDP.from_pairs([1], [0], [0], [[1]]), "found 1"),
        (lambda: MDP.from_pairs(["a"], [0], [0], [[1]]), "whole numbers"),
        (lambda: MDP.from_pairs([0], [0], [0, 1], [[1]]), "one entry for each row"),
        (lambda: MDP.from_pairs([0], [0], [0], sparse.coo_array((1, 10**12))), "the limit is"),
        (lambda: MDP.from_frame(pl.DataFrame({"state": [1]})), "no column 'action'"),
        (lambda: MDP.from_function(lambda s, a: [(1, s + 1, 0)], "a", 0, max_states=9), "goes on"),
        (lambda: MDP.from_function(forever, "a", 0), "more than 1,000,000 outcomes"),
        (lambda: MDP.from_function(lambda s, a: [(1, [s], 0)], "a", 0), "hashable"),
        (lambda: MDP.from_function(lambda s, a: [], "a", 0), "yields nothing"),
        (lambda: MDP.from_map("S.\n.?"), "Line 2 of the map has '\\?'"),
        (lambda: MDP.from_map("S..\n.G"), "Line 2 of the map has 2 cells"),
        (lambda: MDP.from_map("slide: 1\nSG"), "one of slip"),
        (lambda: MDP.from_map(""), "A map needs"),
        (lambda: MDP.from_env(ClipReward(make("FrozenLake-v1"), 0, 0.5)), "wrapper ClipReward"),
        (lambda: MDP.from_arrays(sparse.coo_array((10**7, 10**4, 10**7)), 0), "the limit is"),
        (lambda: open_model("CartPole-v1"), "no transition table"),
        (lambda: open_model("star-gird"), "star-grid, river-swim"),
        (lambda: open_model("missing.csv"), "no file missing.csv"),
        (lambda: solve(WAYS["sas"]()), "no discount of its own"),
        (lambda: solve("star-grid", 1.5), "at most 1"),
        (lambda: solve("star-grid", tol=0), "above 0"),
        (lambda: solve("star-grid", 0.5, average=True), "no gamma"),
        (lambda: solve(open_model("FrozenLake8x8-v1"), horizon=10**7), "shorten it"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_models_are_recognised_without_heavy_imports():
    assert [is_model(name) for name in ("star-grid", "a.CSV", "CartPole-v1", "env.py:make")] == [
        True,
        True,
        False,
        False,
    ]
    code = (
        "import sys, upslope.mdp as m; m.is_model('a'); print({'numba', 'scipy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_iterator_of_actions_serves_every_state():
    mdp = MDP.from_function(lambda s, a: [(1, min(s + 1, 3), 1)], iter(["go"]), 0)
    assert solve(mdp, 0.5).values == pytest.approx([2] * 4)


def test_arrays_of_arrays_as_pymdptoolbox_takes_them():
    boxed = np.empty(3, object)
    boxed[:] = list(P.transpose(1, 0, 2))
    assert solve(MDP.from_arrays(boxed, R), 0.9).values == pytest.approx(linear_program(P, R, 0.9))


def test_a_map_takes_a_start():
    assert solve(MDP.from_map("S..G", start="0,2"), 0.5).start_value == pytest.approx(1)


@pytest.mark.parametrize(
    "text",
    [
        "Plan de l'entrepôt\n\nSLIP: 0,2\ns.#\n..g",
        "# 仓库\nslip\uff1a0.2\nS.\uff03\n..G",
        "slip\t0,2\t\n\t\t\nS\t.\t#\n.\t.\tG\n",
        "My maze;;\r\nslip;0,2;\r\nS;.;#\r\n.;.;G\r\n",
        'slip,"0,2",\nS,.,#\n.,.,G\n',
        "\tslip 0.2\n\tS.#\n\t..G",
    ],
)
def test_maps_as_spreadsheets_and_other_languages_save_them(read, text):
    assert read(text, "map.txt").to_frame().equals(MDP.from_map("S.#\n..G", slip=0.2).to_frame())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("goal: 1,000\nSG", "Line 1 .* thousands"),
        ("slip: 0.1\nSG\nSlip: 0.2", "Line 3 .* sets slip again"),
        ("slip: 0.1 # a wet floor\nSG", "Line 1 .* name: number"),
        ("oo.\nS.G", "Line 1 of the map has 'o'"),
        ("S;;G\n.;;.", "Line 1 .* every cell"),
    ],
)
def test_unclear_maps_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        MDP.from_map(text)


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ("\t0,1\t1\t1.125\n", 1.125),
        ("\t0,1\t0,5\t1,125\n0,0\tgo\t0,1\t0,5\t1,125\n", 1.125),
        ("\t0,1\t1\t1,125\n", None),
    ],
)
def test_names_of_cells_are_no_sign_of_decimal_commas(read, rows, value):
    text = HEADER.replace(",", "\t") + "0,0\tgo" + rows
    if value is None:
        with pytest.raises(InputError, match="thousands"):
            read(text)
    else:
        assert solve(read(text), 1).value("0,0") == value


def test_quoted_decimal_commas_between_commas(read):
    mdp = read(HEADER + 'été,走,b,"0,5","1,250"\nété,走,b,"0,5",0\n')
    assert solve(mdp, 1).value("été") == pytest.approx(0.625)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_refused_or_unharmed(tmp_path, save):
    path = tmp_path / "m.npz"
    save(path, P=P, R=R)
    whole, expected, refused = path.read_bytes(), MDP.read(path).to_frame(), 0
    for place in range(0, len(whole), 3):
        for damaged in whole[:place], whole[:place] + b"\xe9" + whole[place + 1 :]:
            path.write_bytes(damaged)
            try:
                assert MDP.read(path).to_frame().equals(expected)
            except InputError as error:
                refused += str(path) in str(error)
    assert refused > len(whole) / 3


@pytest.mark.parametrize(
    "slip", [("good,run,worn", "good,run,Worn"), ("worn,repair", "WORN,repair")]
)
def test_a_state_in_the_wrong_case_is_not_taken_for_another(slip, tmp_path):
    rows = "good,run,good,.9,10\ngood,run,worn,.1,10\nworn,run,worn,1,4\nworn,repair,good,1,-20\n"
    header, path = "state,action,next_state,probability,reward\n", tmp_path / "machine.csv"
    path.write_text(header + rows.replace(*slip))
    with pytest.raises(InputError, match=r"states 'W\w+' and 'worn'"):
        MDP.read(path)
    path.write_text(header + "AaBb,cross,aabb,1,1\naabb,cross,aaBB,1,2\naaBB,cross,aabb,1,0\n")
    assert MDP.read(path).n_states == 3
