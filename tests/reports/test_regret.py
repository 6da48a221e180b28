"""What `explore` and `bandit simulate` save, and how it is compared."""

from pathlib import Path

import numpy as np
import pytest

import upslope
from upslope.bandits import simulate
from upslope.core.regret_record import MOST_CURVES, RegretRecord

SAMPLES = Path(__file__).parent / "samples"


def explore(**options):
    return upslope.explore(
        "river-swim", **{"learner": "psrl", "episodes": 20, "seeds": 4} | options
    )


def test_the_first_stored_format_still_opens():
    result = upslope.report(SAMPLES)
    explored, simulated = result.comparisons
    assert explored["psrl"].scores == pytest.approx([27.765141, 42.878393, 30.024074, 31.960973])
    assert explored["dithering"].settings == {"learner": "q-learning:dither=0.2"}
    assert explored.verdict() == "psrl beats dithering."
    assert simulated["ucb"].scores == pytest.approx([1.4, 1.8, 1.2, 2.4])
    assert simulated.problem == {"means": {"面条": 0.7, "<b>rice</b>": 0.5}}
    assert list(result.versions["numba"]) == ["0.68.1"]


@pytest.mark.parametrize(
    ("command", "key"),
    [
        (["explore", "river-swim", "--learner", "psrl,ucbvi", "--episodes", 30], "learners"),
        (["bandit", "simulate", "--rule", "ucb,exp3", "--steps", 300], "rules"),
    ],
)
def test_commands_save_what_they_print_and_do_not_overwrite(cli, tmp_path, command, key):
    command = [*command, "--seeds", 5, "--json", "--out", tmp_path]
    first = cli(*command).json[key]
    refused = cli(*command, "--seed", 1)
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    (found,) = upslope.report(tmp_path).comparisons
    assert {one.name: one.mean for one in found.entries} == pytest.approx(
        {name: one["regret"] for name, one in first.items()}
    )
    assert cli(*command, "--seed", 1, "--overwrite").status == 0
    assert RegretRecord.read(tmp_path).seed == 1


def test_out_is_a_folder(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(upslope.InputError, match="taken"):
        explore(out=tmp_path / "taken")


def test_other_seeds_pool_and_repeated_ones_count_once():
    few, more, other = explore(), explore(seeds=6), explore(seed=1)
    (found,) = upslope.report(few, more, other, other).comparisons
    expected = [one.learners["psrl"].regrets.sum(1) for one in (more, other)]
    assert found["psrl"].scores == pytest.approx(np.concatenate(expected))
    assert found.notes == []


@pytest.mark.parametrize("change", [{"horizon": 9}, {"start": 3}, {"episodes": 21}, {"gamma": 0.5}])
def test_regrets_on_different_problems_are_not_compared(change):
    assert len(upslope.report(explore(), explore(**change)).comparisons) == 2


def test_a_rule_with_other_options_is_another_setting_and_other_arms_another_problem():
    options = {"rule": "ucb", "steps": 200, "seeds": 5}
    plain, dithering = (simulate([0.9, 0.1], epsilon=share, **options) for share in (0, 0.9))
    same, other = upslope.report(dithering, plain, simulate([0.9, 0.2], **options)).comparisons
    assert same.verdict() == "ucb epsilon=0 beats ucb epsilon=0.9."
    assert [entry.name for entry in other.entries] == ["ucb"]


def test_every_seed_is_scored_though_not_every_curve_is_kept():
    result = simulate([0.9, 0.1], "ucb", steps=10, seeds=MOST_CURVES + 5)
    (found,) = upslope.report(result).comparisons
    assert len(result.record.contenders["ucb"].curves) == MOST_CURVES
    assert found["ucb"].mean == pytest.approx(result.rules["ucb"].regret)
    assert "first 1,000 seeds" in found.notes[0]
