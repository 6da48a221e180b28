"""The model (S, A, P, r, γ, μ), and the ways to get one."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from upslope.core.errors import InputError, check_count, check_number
from upslope.core.files import PathLike
from upslope.mdp.names import Names
from upslope.mdp.rows import Rows
from upslope.mdp.sources import MAP_SUFFIXES

if TYPE_CHECKING:
    import gymnasium
    import polars as pl

    from upslope.mdp.env import ModelEnv

Start = Any
"""A state, a mapping of states to probabilities, or a probability for every state."""

MOST_CELLS = 1_000_000_000  # of a dense [state, action] table
MOST_STEPS = 10_000_000


class Outcomes(NamedTuple):
    """What can happen, for simulators: action `a` in state `s` has the outcomes numbered from
    `first[s * n_actions + a]` up to the next entry of `first`, and none if it is not allowed."""

    first: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray


class Grid(NamedTuple):
    """How to draw a model."""

    cells: np.ndarray
    """The state at each [row, column], or -1 for a wall."""
    moves: Sequence[tuple[int, int]]
    """The step in (row, column) that each action aims for."""


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A Markov decision process. Arrays number states and actions as `states` and `actions` do."""

    states: Names
    actions: Names
    rows: Rows
    pair_action: np.ndarray
    """The action of each of the rows' pairs; -1 for an ending."""
    outcome_reward: np.ndarray | None = None
    """None where every outcome pays its pair's mean."""
    given_start: np.ndarray | None = None
    gamma: float | None = None
    horizon: int | None = None
    """Applies when a call gives neither a gamma nor a horizon."""
    grid: Grid | None = None
    has_costs: bool = False
    """The source called its numbers costs, so maximising them would be a slip."""

    @staticmethod
    def from_arrays(P: Any, R: Any, layout: str | None = None, **details: Any) -> "MDP":
        """`P[s,a,s']` (layout "sas") or `P[a,s,s']` ("ass", also as a list of sparse matrices).

        `R` is `[s,a]`, `[s]` or shaped like `P`. A reward of -inf, or a row of zeros in `P`, marks
        an action as not allowed. Here and below, `details` are the keywords of `with_details`.
        """
        from upslope.mdp.arrays import from_arrays

        return from_arrays(P, R, layout, details)

    @staticmethod
    def from_pairs(
        states: ArrayLike, actions: ArrayLike, rewards: ArrayLike, P: Any, **details: Any
    ) -> "MDP":
        """One state number, action number, reward and row of `P` for each allowed pair.

        A large CSR matrix with rows in order is used without a copy: do not change it afterwards.
        """
        from upslope.mdp.arrays import from_pairs

        return from_pairs(states, actions, rewards, P, details)

    @staticmethod
    def from_frame(frame: Any, **details: Any) -> "MDP":
        """A Polars or pandas table with columns state, action, next_state, probability, reward."""
        from upslope.mdp.table import from_table

        return from_table(frame).with_details(**details)

    @staticmethod
    def from_function(
        outcomes: Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]],
        actions: Callable[[Any], Iterable[Hashable]] | Sequence[Hashable],
        start: Hashable | Mapping[Any, float],
        *,
        max_states: int = 2_000_000,
        **details: Any,
    ) -> "MDP":
        """Explore from `start`: `actions(s)` lists the actions, none if `s` is terminal, and
        `outcomes(s, a)` yields `(probability, next_state, reward)`."""
        from upslope.mdp.function import from_function

        return from_function(outcomes, actions, start, max_states).with_details(**details)

    @staticmethod
    def from_env(env: "gymnasium.Env | str", **details: Any) -> "MDP":
        """A Gymnasium environment that has a transition table `P`, or the id of one."""
        from upslope.mdp.env import from_env

        return from_env(env).with_details(**details)

    @staticmethod
    def from_map(text: str, **settings: Any) -> "MDP":
        """A grid drawn as text. `settings` are slip, step, goal, trap, gamma and horizon."""
        from upslope.mdp.grid import from_map

        return from_map(text, settings)

    @staticmethod
    def read(path: PathLike, **details: Any) -> "MDP":
        """A transition table (CSV, TSV, Parquet, Arrow), an `.npz` of arrays, or a text map."""
        from upslope.mdp import arrays, grid

        path = Path(path)
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        if path.suffix.lower() == ".npz":
            return arrays.read_npz(path).with_details(**details)
        if path.suffix.lower() in (*MAP_SUFFIXES, "") and (text := grid.read_map(path)):
            return MDP.from_map(text).with_details(**details)
        return MDP.from_frame(path, **details)

    def with_details(
        self, start: Start = None, gamma: float | None = None, horizon: int | None = None
    ) -> "MDP":
        """The same model with another start, or another default gamma or horizon."""
        changes: dict[str, Any] = {}
        if start is not None:
            changes["given_start"] = self.states.distribution(start)
        if gamma is not None:
            changes["gamma"] = check_number("gamma", gamma, 0, 1)
        if horizon is not None:
            changes["horizon"] = check_count("horizon", horizon, most=MOST_STEPS)
        return replace(self, **changes) if changes else self

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @cached_property
    def terminal(self) -> np.ndarray:
        """Marks the states that have no action, or only loop to themselves for no reward."""
        rows = self.rows
        idle = rows.reward == 0
        if idle.any():
            from upslope.mdp.graph import leaves

            idle &= ~leaves(rows, np.arange(self.n_states)) & (rows.errors() == 0)
        return np.logical_and.reduceat(idle, rows.first_pair[:-1])

    @cached_property
    def start(self) -> np.ndarray:
        """The start distribution: as given, or uniform over the states that are not terminal."""
        if self.given_start is not None:
            return self.given_start
        live = self.terminal if self.terminal.all() else ~self.terminal
        return live / live.sum()

    @cached_property
    def allowed(self) -> np.ndarray:
        """Marks the allowed `[state, action]`."""
        return self.by_action(np.ones(self.rows.n_pairs, np.bool_), False)

    @cached_property
    def outcomes(self) -> Outcomes:
        rows = self.rows
        first = np.concatenate([[0], self.by_action(rows.lengths(), 0).cumsum()])
        return Outcomes(first, rows.next_state.view(np.int32), rows.probability, self.rewards())

    def rewards(self) -> np.ndarray:
        """The reward of each outcome."""
        if self.outcome_reward is None:
            return np.repeat(self.rows.reward, self.rows.lengths())
        return self.outcome_reward

    def by_action(self, per_pair: np.ndarray, fill: Any) -> np.ndarray:
        """Spread the last axis over `[state, action]`, with `fill` where that is not allowed."""
        shape = (*per_pair.shape[:-1], self.n_states, self.n_actions)
        if np.prod(shape, dtype=float) > MOST_CELLS:
            raise InputError(f"A table of shape {shape} has more than {MOST_CELLS:,} cells.")
        table, real = np.full(shape, fill, per_pair.dtype), self.pair_action >= 0
        table[..., self.rows.owners()[real], self.pair_action[real]] = per_pair[..., real]
        return table

    def to_env(self, horizon: int | None = None) -> "ModelEnv":
        """A Gymnasium environment that draws the real outcomes, truncated after `horizon` steps."""
        from upslope.mdp.env import ModelEnv

        return ModelEnv(self.with_details(horizon=horizon))

    def to_frame(self) -> "pl.DataFrame":
        """The transition table that `from_frame` reads."""
        from upslope.mdp.table import to_frame

        return to_frame(self)

    def __repr__(self) -> str:
        sizes = (self.n_states, self.n_actions, self.rows.n_outcomes)
        return "MDP({:,} states, {:,} actions, {:,} outcomes)".format(*sizes)
