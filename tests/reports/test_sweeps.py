import pytest
from saved_runs import write_seeds, write_sweep

import upslope

TRIALS = [
    ({"lr": 0.1}, "finished", [300.0, 310.0]),
    ({"lr": 0.2}, "finished", [490.0, 500.0]),
    ({"lr": 0.3}, "stopped", [20.0, None]),
    ({"lr": 0.4}, "failed", []),
]
FRESH = [400.0, 410.0, 450.0]


def test_only_the_winners_fresh_seeds_are_compared(tmp_path):
    sweep = upslope.Sweep.read(write_sweep(tmp_path / "search", TRIALS, FRESH))
    result = upslope.report(sweep, write_seeds(tmp_path / "plain", [440, 450, 460]), tmp_path)
    (found,) = result.comparisons
    assert [entry.name for entry in found.entries] == ["plain", "search winner"]
    assert found["search winner"].scores.tolist() == FRESH
    assert len(result.sweeps) == 1
    assert "495, which includes the luck" in str(result)
    assert "mean on 3 fresh seeds: 420 [354, 486]" in str(result)
    assert "The loss &lt;diverged&gt;" in result.html()
    assert "ray" in result.versions


def test_a_trial_named_by_hand_is_not_pooled_with_the_winner(tmp_path):
    sweep = write_sweep(tmp_path / "search", TRIALS, FRESH)
    (found,) = upslope.report(sweep, sweep / "trials" / "1").comparisons
    assert [entry.name for entry in found.entries] == ["search trial 1", "search winner"]
    assert any("luck" in note for note in found.notes)


@pytest.mark.parametrize(
    ("trials", "words"),
    [(TRIALS, "not been scored on fresh"), (TRIALS[2:], "No trial has finished")],
)
def test_an_unfinished_sweep_is_shown_and_not_compared(tmp_path, trials, words):
    result = upslope.report(write_sweep(tmp_path, trials, fresh=[]))
    assert result.comparisons == []
    assert words in str(result)
    assert words in result.html()
