"""A finite horizon: backward induction, in which rounding is the only error."""

import numpy as np

from upslope.core.errors import InputError
from upslope.core.memory import check_memory
from upslope.core.result import Progress
from upslope.mdp.bellman import Greedy, pair_values
from upslope.mdp.certificate import Answer
from upslope.mdp.rows import INDEX, Rows, rounding

MOST_VALUES = 500_000_000  # steps times states
BYTES_PER_VALUE = 16  # with its pair and its action


def solve_finite(
    rows: Rows, gamma: float, horizon: int, weights: np.ndarray | None, progress: Progress
) -> Answer:
    """The optimum, or the values of taking pairs with probabilities `weights[step, pair]`."""
    what = f"A horizon of {horizon:,} with {rows.n_states:,} states"
    mend = "shorten it, or use a gamma below 1 and no horizon"
    if horizon * rows.n_states > MOST_VALUES:
        raise InputError(f"{what} makes more than {MOST_VALUES:,} values; {mend}.")
    check_memory(BYTES_PER_VALUE * horizon * rows.n_states, what, mend)
    values = np.zeros((horizon + 1, rows.n_states))
    choice = np.zeros((horizon if weights is None else 0, rows.n_states), INDEX)
    greedy, mixed_size = Greedy(rows, gamma), 0.0
    for step in reversed(range(horizon)):
        if weights is None:
            values[step], choice[step] = greedy(values[step + 1]).values, greedy.choice
        else:
            terms = weights[step] * pair_values(rows, gamma, values[step + 1])
            values[step] = rows.over_pairs(np.add, terms)
            mixed_size = max(mixed_size, rows.over_pairs(np.add, np.abs(terms)).max())
        progress(horizon - step, horizon, "steps")
    return Answer(values[:-1], _rounding_bound(rows, gamma, values, mixed_size), choice, horizon)


def _rounding_bound(rows: Rows, gamma: float, values: np.ndarray, mixed_size: float) -> float:
    """Each step's error, summed over the steps.

    Only pairs whose Q is near the value can affect it, so a huge penalty elsewhere does not count.
    Their rewards are at most twice the largest value, which bounds the rewards' own errors.
    """
    relative = float(rounding(rows.lengths().max()))
    cancelled = max(float((rows.errors() - relative * np.abs(rows.reward)).max()), 0.0)
    mixing = float(rounding(np.diff(rows.first_pair).max())) + relative
    sizes = np.maximum(values.max(axis=1), -values.min(axis=1))
    per_step = (4 if len(rows.reward_error) else 2) * relative * sizes.max()
    steps = len(values) - 1 if gamma == 1 else min(len(values) - 1, 1 / (1 - gamma))
    return float(steps * (per_step + cancelled + mixing * mixed_size) * 1.001)
