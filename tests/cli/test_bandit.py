import re
import subprocess
import sys

import pytest

from upslope import Bandit
from upslope.bandits.rules import RULES
from upslope.bandits.simulation import PLAIN_RULES


@pytest.fixture
def lunch(cli, tmp_path):
    path = tmp_path / "lunch.db"
    assert cli("bandit", "new", path, "--arms", "noodles,$rice$", "--seed", 0).status == 0
    return path


def test_a_decision_from_choice_to_status(cli, lunch):
    decision = cli("bandit", "choose", lunch, "--context", '{"sky": "grey"}', "--json").json
    assert (decision["id"], decision["probability"]) == (1, 0.5)
    assert cli("bandit", "reward", lunch, 1, -2.5).out == "Decision 1 earned -2.5.\n"
    cli("bandit", "add-arm", lunch, "soup")
    cli("bandit", "retire-arm", lunch, "noodles")
    assert "Decision 2: soup" in cli("bandit", "choose", lunch, "--arms", "soup").out
    status = cli("bandit", "status", lunch, "--json", "--plot", lunch.with_suffix(".svg")).json
    assert (status["decisions"], status["pending"]) == (2, 1)
    assert status["arms"][decision["arm"]]["estimate"] == -2.5
    assert status["arms"]["noodles"]["retired"]
    assert "$rice$" in lunch.with_suffix(".svg").read_text()


def test_new_takes_over_the_empty_file_of_one_that_was_killed(cli, tmp_path):
    (tmp_path / "b.db").touch()
    assert cli("bandit", "new", tmp_path / "b.db", "--arms", "a,b").status == 0


def test_the_help_names_every_rule(cli):
    for command, names in (("new", RULES), ("simulate", PLAIN_RULES)):
        assert set(names) <= set(re.findall(r"[\w-]+", cli("bandit", command, "--help").out))


def test_arms_named_by_numbers_in_python(cli, tmp_path):
    Bandit([1, 2], path=tmp_path / "b.db").close()
    assert cli("bandit", "choose", tmp_path / "b.db", "--arms", 2, "--json").json["arm"] == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("new", "--arms", "a,b"), "exists"),
        (("choose", "--context", "{sky: grey}"), "must be JSON"),
        (("reward", 1, 1), "no decision 1"),
        (("reward", 1, "nan"), "finite number"),
        (("estimate",), "no settled decisions"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(cli, lunch, arguments, cause):
    status, out, err = cli("bandit", arguments[0], lunch, *arguments[1:])
    assert (status, out) == (2, "")
    assert cause in err


def test_simulate(cli, tmp_path):
    flags = "--means", "0.9,0.8", "--rule", "ucb,thompson", "--steps", 2000, "--seeds", 20
    found = cli("bandit", "simulate", *flags, "--json", "--plot", tmp_path / "regret.png").json
    assert found["lai_robbins"] == pytest.approx(2.252, abs=1e-3)
    assert found["rules"]["thompson"]["interval"][1] < found["rules"]["ucb"]["interval"][0]
    assert (tmp_path / "regret.png").exists()
    assert "4 arms, 1 steps, 1 seeds" in cli("bandit", "simulate", "--steps", 1, "--seeds", 1).out


def test_replay(cli, tmp_path):
    table = tmp_path / "drinks.csv"
    table.write_text("sky,drink\n" + "grey,tea\nblue,juice\n" * 50)
    found = cli(
        "bandit", "replay", table, "--label", "drink", "--json", "--plot", tmp_path / "r.png"
    )
    assert (found.json["rows"], found.json["arms"]) == (100, ["tea", "juice"])
    assert found.json["regret"] < 10
    assert cli("bandit", "replay", table).status == 2


@pytest.mark.parametrize("probability", ["p", "0.5"])
def test_estimate(cli, tmp_path, probability):
    log = tmp_path / "log.csv"
    log.write_text("offer,paid,p\n" + "1,4,0.5\n2,10,0.5\n" * 100)
    flags = "--action", "offer", "--reward", "paid", "--probability", probability, "--json"
    found = cli("bandit", "estimate", log, *flags, "--policy", 2, "--plot", tmp_path / "e.png").json
    assert (found["estimators"]["ips"]["value"], found["effective_rows"]) == pytest.approx(
        (10, 100)
    )
    cheapest = cli("bandit", "estimate", log, *flags, "--policy", "learn", "--minimize").json
    assert cheapest["value"] == pytest.approx(4, abs=0.05)


def test_a_live_decision_loads_no_heavy_library(lunch):
    script = "import sys, upslope; upslope.Bandit.open(sys.argv[1]).choose(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, lunch], text=True).split()
    assert not {"numba", "polars", "matplotlib", "jax"} & set(loaded)
