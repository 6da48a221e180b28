import numpy as np
import pytest
from hypothesis import given, strategies as st

from upslope.deep.metrics import ENDED, LIVE, RECENT_EPISODES, History, Metrics, Report, Tally


@given(st.integers(0, 10**6), st.integers(1, 4), st.floats(0, 1))
def test_the_tally_agrees_with_counting_step_by_step(seed, envs, ending):
    random = np.random.default_rng(seed)
    tally, running, finished = Tally.initial(envs), np.zeros(envs), []
    for _ in range(3):
        rewards, ended = random.normal(size=(2, 9, envs)), random.random((2, 9, envs)) < ending
        tally, rows = tally.add(Report(rewards, LIVE + ENDED * ended, np.zeros((2, 4))), 0.0)
        for update, row in enumerate(rows):
            for t, copy in np.ndindex(9, envs):
                running[copy] += rewards[update, t, copy]
                if ended[update, t, copy]:
                    finished.append(running[copy])
                    running[copy] = 0
            recent = finished[-RECENT_EPISODES:]
            assert row.episodes == len(finished)
            assert row.mean_return == pytest.approx(np.mean(recent or np.nan), nan_ok=True)
            if len(recent) > 1:
                assert row.return_error == pytest.approx(
                    np.std(recent, ddof=1) / len(recent) ** 0.5
                )
    assert tally.steps == 3 * 2 * 9 * envs


def test_history_stays_small_and_evenly_spaced_and_keeps_the_latest():
    history = History()
    for update in range(1, 50_002):
        history.append(Metrics(update, *[0] * 9))
    updates = [row.update for row in history.rows]
    assert History.MOST_ROWS / 2 <= len(updates) <= History.MOST_ROWS
    assert len(set(np.diff(updates[:-1]))) == 1
    assert updates[-1] == 50_001
