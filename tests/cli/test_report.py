import os
import subprocess
import sys
from pathlib import Path

import pytest
from saved_runs import RELEASED, write_run, write_seeds

import upslope


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_seeds(Path("runs/quick"), [480, 500, 470, 495], lr=0.01)
    write_seeds(Path("runs/slow"), [200, 260])
    return Path("runs")


def test_it_prints_writes_and_does_not_overwrite(cli, runs):
    done = cli("report", runs, "--out", "r.html", "--plot", "r.svg", "--title", "First")
    assert "too few seeds  1.00 [0.34, 1.00]" in done.out
    assert Path("r.svg").stat().st_size
    refused = cli("report", runs, "--out", "r.html")
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert "<h1>First</h1>" in Path("r.html").read_text("utf-8")
    assert cli("report", runs, "--out", "r.html", "--overwrite").status == 0
    assert Path("r.html").read_text("utf-8") == upslope.report(runs).html()


def test_json(cli, runs):
    found = cli("report", runs / "slow", runs / "quick", "--json").json
    quick, slow = found["comparisons"][0]["settings"].values()
    assert quick["interquartile_mean"] == 487.5
    assert quick["beats"]["slow"]["probability"] == 1
    assert slow["interval"] == [None, None]
    assert found["versions"]["jax"] == ["0.10.2"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "at least one folder"),
        (["absent"], "no folder 'absent'"),
        (["runs", "empty"], "empty holds no results"),
        (["runs/slow/seed-0/metrics.csv"], "is a file"),
        (["runs", "--out", "runs/slow/seed-0/metrics.csv", "--overwrite"], ".html"),
    ],
)
def test_bad_arguments(cli, runs, arguments, words):
    Path("empty").mkdir()
    Path("empty/settings.json").write_text("{}")
    done = cli("report", *arguments)
    assert (done.status, words in done.err) == (2, True)


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("settings.json", "{", "damaged"),
        ("settings.json", '{"version": 1}', "lacks 'env'"),
        ("scores.json", '{"version": 99}', "upgrade"),
        ("metrics.csv", "", "no column steps"),
        ("metrics.csv", "steps,seconds,mean_return\n1,2\n", "3 cells"),
        ("metrics.csv", "steps,seconds,mean_return\n1,2,high\n", "high"),
        ("regret.safetensors", "nonsense", "damaged"),
        ("sweep.json", '{"version": 1}', "damaged"),
    ],
)
def test_a_damaged_file_is_named(cli, runs, file, text, words):
    (path := runs / "slow" / "seed-0" / file).write_text(text)
    done = cli("report", runs, "--out", "r.html")
    assert (done.status, str(path) in done.err, words in done.err) == (2, True, True)
    assert not Path("r.html").exists()


def test_other_objects_are_refused():
    with pytest.raises(upslope.InputError, match="not Report"):
        upslope.report(upslope.report(RELEASED))


@pytest.mark.parametrize(
    ("scores", "returns"),
    [
        ([0, 0, 0], [0, 0]),
        ([1e-12, 2e-12, 4e-12], [1e-12, 3e-12]),
        ([-1e30, 1e30, 0], [-1e30, 1e30]),
        ([1e9, 1e9 + 1, 1e9 + 3], [5]),
        ([None], [float("nan")]),
        ([3], []),
    ],
)
def test_extreme_and_missing_numbers_still_make_a_page(cli, tmp_path, scores, returns):
    write_seeds(tmp_path / "a", scores, returns=returns)
    assert cli("report", tmp_path, "--out", tmp_path / "r.html").status == 0
    words = set(
        (tmp_path / "r.html").read_text("utf-8").replace("%", " ").replace('"', " ").split()
    )
    assert not words & {"nan", "inf", "-inf"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_control_characters_and_stray_bytes_in_a_name_are_spelled_out(cli, tmp_path):
    write_run(tmp_path / os.fsdecode(b"a\n\x1b[2J\xff"), 1)
    assert r"a\n\x1b[2J\udcff" in cli("report", tmp_path, "--out", tmp_path / "r.html").out


def test_it_loads_no_compiler(runs):
    samples = Path(__file__).parents[1] / "reports" / "samples"
    program = f"""
import sys, upslope
upslope.report("runs", {str(samples)!r}, out="r.html")
print({{"jax", "numba", "matplotlib", "gymnasium"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
