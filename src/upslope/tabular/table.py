"""What the built-in learners share.

Each is a named tuple of arrays that begins with a `Table`, and has a method
`learn(self, trail, length)` that Numba compiles. It takes in an episode, and leaves the policy for
the next one in the table. Before the first episode it is called with a length of 0.
"""

from typing import NamedTuple

import numpy as np

from upslope.core.compiling import helper, span
from upslope.tabular.world import World


class Table(NamedTuple):
    """A `Problem` in the terms of compiled code, and the policy, which starts uniform."""

    first_pair: np.ndarray
    terminal: np.ndarray
    gamma: float
    low: float
    high: float
    """The range of one step's reward."""
    ceiling: np.ndarray
    """The most that can still be earned from each step."""
    policy: np.ndarray
    changed: np.ndarray
    """One flag, which a learner sets so that its policy is scored again."""

    @staticmethod
    def of(world: World) -> "Table":
        """What a learner may know of this world."""
        low, high = world.reward_range
        steps_left = np.cumsum(world.gamma ** np.arange(world.horizon))[::-1]
        layout = world.mdp.rows.first_pair, world.mdp.terminal, world.gamma
        return Table(
            *layout, low, high, high * steps_left, world.policy("uniform"), np.ones(1, bool)
        )


@helper
def act_greedily(table: Table, step: int, state: int, q: np.ndarray, dither: float) -> float:
    """Share the policy among the state's best pairs, but for `dither`; return their value."""
    best, ties, pairs = -np.inf, 0, span(table.first_pair, state)
    for pair in pairs:
        best = max(best, q[pair])
    for pair in pairs:
        ties += q[pair] == best
    share = 1 - dither if ties == 1 else (1 - dither) / ties
    rest = dither / len(pairs) if dither else 0.0
    for pair in pairs:
        chance = rest + share * (q[pair] == best)
        if table.policy[step, pair] != chance:
            table.policy[step, pair], table.changed[0] = chance, True
    return best
