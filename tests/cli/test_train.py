from pathlib import Path

import pytest
from PIL import Image

SMALL = ("--envs=4", "--rollout=32", "--minibatch=64", "--epochs=4", "--hidden=16", "--episodes=3")
OWN_ENV = """
import gymnasium
def make(gravity=9.8):
    print("making")
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.gravity = gravity
    return env
gymnasium.register("OwnPole-v0", make)
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_evaluate_watch_and_plot(cli):
    result = cli("train", "CartPole-v1", "--steps=2000", "--plot=curve.png", "--json", *SMALL).json
    assert (result["steps"], result["out"]) == (2000, "runs/CartPole-v1")
    for score in (result, result["sampled"]):
        assert score["interval"][0] <= score["mean_return"] <= score["interval"][1]
    assert result["seconds"] > 0
    assert Image.open("curve.png").format == "PNG"

    again = cli("evaluate", result["out"], "--episodes=3", "--json").json
    assert (again["mean_return"], again["sampled"]) == (result["mean_return"], result["sampled"])

    recorded = cli("watch", result["out"], "--out=play.gif", "--steps=8", "--json").json
    with Image.open("play.gif") as gif:
        assert (recorded["steps"], gif.size, gif.n_frames > 5) == (8, (600, 400), True)
    assert cli("watch", result["out"], "--out=play.gif").status == 2


def test_each_run_gets_a_folder_and_resume_finds_the_latest(cli):
    for _ in range(2):
        cli("train", "CartPole-v1", "--steps=128", *SMALL)
    printed = cli("train", "CartPole-v1", "--steps=256", "--resume").out
    assert "256 steps" in printed
    assert "Saved in runs/CartPole-v1-2" in printed


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize("name", ["own_env.py:make", "own_env:OwnPole-v0"])
def test_an_environment_of_ones_own_may_print_and_must_be_named_again(cli, name):
    Path("own_env.py").write_text(OWN_ENV)
    trained = cli(
        "train", name, "--steps=256", '--env-args={"gravity": 500}', "--out=run", "--json", *SMALL
    )
    assert (trained.json["compiled"], "making" in trained.err) == (False, True)
    refused = cli("evaluate", "run")
    assert (refused.status, "--env" in refused.err) == (2, True)
    heavy = cli("evaluate", "run", "--env", name, "--json").json
    light = cli("evaluate", "run", "--env", name, "--env-args={}", "--json").json
    assert heavy["sampled"]["mean_return"] < 0.7 * light["sampled"]["mean_return"]
    assert cli("watch", "run", "--env=own_env.py:make", "--out=own.gif", "--steps=2").status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "NoSuch-v0"], "NoSuch"),
        (["train", "CartPole-v1", "--steps=many"], "--steps"),
        (["train", "CartPole-v1", "--hidden=64,x"], "--hidden"),
        (["train", "CartPole-v1", "--env-args=[1]"], "JSON object"),
        (["train", "CartPole-v1", "--plot=curve.txt"], ".png"),
        (["evaluate", "nowhere"], "no saved run"),
    ],
)
def test_bad_input_exits_with_2_in_a_line_and_leaves_nothing_behind(cli, arguments, cause):
    status, out, err = cli(*arguments)
    assert (status, out, cause in err, len(err.splitlines())) == (2, "", True, 1)
    assert not list(Path().iterdir())
