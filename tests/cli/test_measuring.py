import pytest

import upslope


def test_explore_prints_what_the_function_returns(cli, tmp_path):
    flags = "--learner psrl,q-learning --horizon 10 --episodes 300 --seeds 3 --epsilon 0.1 --json"
    found = cli("explore", "river-swim", *flags.split(), "--plot", tmp_path / "regret.png").json
    same = upslope.explore("river-swim", "psrl", horizon=10, episodes=300, seeds=3, epsilon=0.1)
    psrl = found["learners"]["psrl"]
    assert list(found["learners"]) == ["psrl", "q-learning"]
    assert psrl["regret"] == same.learners["psrl"].regret
    assert psrl["interval"][0] < psrl["regret"] < psrl["interval"][1]
    assert psrl["episodes_to_epsilon"] == same.learners["psrl"].episodes_to_epsilon
    assert psrl["seconds"] > 0
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")


def test_explore_runs_a_learner_from_a_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Always:\n"
        "    def __init__(self, problem, random, action=1):\n"
        "        print('made')\n"
        "        self.actions = [action] * problem.n_states\n"
        "    def policy(self): return self.actions\n"
        "    def learn(self, episode): pass\n"
    )
    name = f"{tmp_path / 'mine.py'}:Always:action=0"
    found = cli("explore", "river-swim", "--learner", name, "--episodes", 10, "--json").json
    assert found["learners"][name]["regret"] == pytest.approx(10 * (3.397263959 - 0.1))
    assert found["learners"][name]["episodes_to_epsilon"] is None


def test_gradients_prints_every_estimator(cli, tmp_path):
    flags = "--horizon 8", "--gamma 1", "--episodes 5000"
    arguments = "gradients", "star-grid", *" ".join(flags).split()
    found = cli(*arguments, "--json", "--plot", tmp_path / "bias.svg").json["estimators"]
    same = upslope.gradients("star-grid", horizon=8, gamma=1, episodes=5000).estimators
    assert {name: (one["bias"], one["variance"]) for name, one in found.items()} == {
        name: (one.bias, one.variance) for name, one in same.items()
    }
    assert "advantage/value" in cli(*arguments).out
    assert "to-go/mean" in (tmp_path / "bias.svg").read_text()


@pytest.mark.parametrize("command", ["explore", "gradients"])
def test_bad_input_ends_with_one_line(cli, command):
    status, out, err = cli(command, "star-grid")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "--horizon" in err
