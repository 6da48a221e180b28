import pytest

TABLE = """state,action,next_state,probability,reward
new,use,worn,1,3
worn,sell,sold,1,1
worn,scrap,sold,1,0
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "model.csv").write_text(TABLE)
    return tmp_path / "model.csv"


def test_summary(cli):
    lines = cli("solve", "star-grid").out.splitlines()
    assert lines[0].startswith("Optimal reward, gamma 0.9: 5.9049 from the start, error at most")
    assert ["5,4", "10", "stay"] in [line.split() for line in lines]


def test_json(cli, table):
    result = cli("solve", table, "--gamma", 0.5, "--start", "new", "--json").json
    assert result["values"] == pytest.approx({"new": 3.5, "worn": 1, "sold": 0}, abs=1e-6)
    assert result["policy"] == {"new": "use", "worn": "sell", "sold": None}
    assert abs(result["start_value"] - 3.5) <= result["error_bound"] <= 1e-6


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--horizon", 1], 3),
        (["--gamma", 1, "--minimize"], 3),
        (["--gamma", 1, "--policy", "uniform"], 3.5),
        (["--gamma", 1, "--method", "value-iteration"], 4),
        (["--average"], 0),
    ],
)
def test_criteria(cli, table, flags, expected):
    assert cli("solve", table, *flags, "--json").json["values"]["new"] == pytest.approx(
        expected, abs=1e-6
    )


def test_monte_carlo(cli):
    result = cli("solve", "river-swim", "--monte-carlo", 20_000, "--json").json
    low, high = result["monte_carlo"]["interval"]
    assert low <= result["start_value"] <= high < low + 0.1


def test_out_is_a_policy_and_is_not_overwritten_unasked(cli, table, tmp_path):
    out = tmp_path / "values.csv"
    cli("solve", table, "--gamma", 1, "--minimize", "--out", out)
    assert cli("solve", table, "--gamma", 1, "--out", out).status == 2
    scored = cli("solve", table, "--gamma", 1, "--policy", out, "--json").json
    assert scored["policy"]["worn"] == "scrap"
    assert cli("solve", table, "--gamma", 1, "--out", out, "--overwrite").status == 0
    assert "sell" in out.read_text()


@pytest.mark.parametrize("model", ["star-grid", "FrozenLake-v1", "inventory"])
def test_plot(cli, tmp_path, model):
    assert cli("solve", model, "--gamma", 0.9, "--plot", tmp_path / "v.png").status == 0
    assert (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")


def test_exit_statuses(cli, table):
    no_gamma = cli("solve", table)
    assert (no_gamma.status, no_gamma.out) == (2, "")
    assert "--gamma" in no_gamma.err
    unprovable = cli("solve", table, "--gamma", 0.9, "--tol", 1e-30)
    assert unprovable.status == 1
    assert "the error is at most" in unprovable.err
