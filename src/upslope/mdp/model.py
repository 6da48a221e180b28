"""The model (S, A, P, r, γ, μ), and the ways to get one."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from upslope.core.errors import InputError, check_count, check_number
from upslope.core.files import PathLike
from upslope.core.memory import check_memory
from upslope.mdp.names import Names
from upslope.mdp.rows import Rows, leaves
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
    """Where the outcomes of each state and action begin."""
    next_state: np.ndarray
    """The position of each outcome's state."""
    probability: np.ndarray
    """Each outcome's."""
    reward: np.ndarray
    """Each outcome's."""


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
    """The states' names, in order; `states.index(name)` gives a position."""
    actions: Names
    """The actions' names, likewise."""
    rows: Rows
    """The transitions and mean rewards, as a sparse row for each allowed state and action."""
    pair_action: np.ndarray
    """The action of each of the rows' pairs; -1 for an ending."""
    outcome_reward: np.ndarray | None = None
    """None where every outcome pays its pair's mean."""
    given_start: np.ndarray | None = None
    """The start distribution, if one was given; see `start`."""
    gamma: float | None = None
    """The model's own discount, which applies when a call gives none."""
    horizon: int | None = None
    """Applies when a call gives neither a gamma nor a horizon."""
    grid: Grid | None = None
    """Where the states lie, if the model can be drawn as a grid."""
    has_costs: bool = False
    """The source called its numbers costs, so maximising them would be a slip."""

    @staticmethod
    def from_arrays(P: Any, R: Any, layout: str | None = None, **details: Any) -> "MDP":
        """Build a model from dense or sparse arrays.

        Args:
            P: `P[s,a,s']` or `P[a,s,s']`; the second may be a list of sparse matrices. A row of
                zeros marks an action as not allowed.
            R: `R[s,a]`, `R[s]`, or shaped like `P`. An `R[s,a]` of -inf is not allowed either.
            layout: "sas" or "ass". It is needed if there are as many states as actions.
            **details: `start`, `gamma` and `horizon`, as for `with_details`, and `state_names` and
                `action_names` to replace the numbers.

        Raises:
            InputError: Shapes do not fit, or a row is not a distribution. The message names it.
        """
        from upslope.mdp.arrays import from_arrays

        return from_arrays(P, R, layout, details)

    @staticmethod
    def from_pairs(
        states: ArrayLike, actions: ArrayLike, rewards: ArrayLike, P: Any, **details: Any
    ) -> "MDP":
        """Build a model from one entry for each allowed pair of state and action.

        Args:
            states: Each pair's state, numbered from 0.
            actions: Each pair's action, numbered from 0.
            rewards: Each pair's mean reward.
            P: `[pair, next state]`, sparse or dense. A large CSR matrix with rows in order is used
                without a copy: do not change it afterwards.
            **details: `start`, `gamma` and `horizon`, as for `with_details`, and `state_names` and
                `action_names` to replace the numbers.
        """
        from upslope.mdp.arrays import from_pairs

        return from_pairs(states, actions, rewards, P, details)

    @staticmethod
    def from_frame(frame: Any, **details: Any) -> "MDP":
        """Build a model from a table with a row for each outcome.

        Args:
            frame: A Polars or pandas data frame, or a mapping, with the columns state, action,
                next_state, probability and reward. A state with no row of its own is terminal.
            **details: `start`, `gamma` and `horizon`, as for `with_details`.
        """
        from upslope.mdp.table import from_table

        return from_table(frame).with_details(**details)

    @staticmethod
    def from_function(
        outcomes: Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]],
        actions: Callable[[Any], Iterable[Hashable]] | Iterable[Hashable],
        start: Hashable | Mapping[Any, float],
        *,
        max_states: int = 2_000_000,
        **details: Any,
    ) -> "MDP":
        """Build a model by exploring from the start. States and actions are any hashable values.

        Args:
            outcomes: `outcomes(state, action)` yields `(probability, next_state, reward)`.
            actions: `actions(state)` lists the actions, none if the state is terminal; or the
                actions of every state.
            start: A state, or a mapping of states to probabilities.
            max_states: Finding more than this is an error.
            **details: `gamma` and `horizon`, as for `with_details`.
        """
        from upslope.mdp.function import from_function

        return from_function(outcomes, actions, start, max_states).with_details(**details)

    @staticmethod
    def from_env(env: "gymnasium.Env | str", **details: Any) -> "MDP":
        """Read the transition table `P` of a Gymnasium environment, without its time limit.

        Args:
            env: The environment, or its id.
            **details: `start`, `gamma` and `horizon`, as for `with_details`.
        """
        from upslope.mdp.env import from_env

        return from_env(env).with_details(**details)

    @staticmethod
    def from_map(text: str, *, start: Start = None, **settings: Any) -> "MDP":
        """Build a grid world, whose states are named "row,column".

        Args:
            text: Rows of # wall, . floor, S start, G goal, T trap and H hole, and any settings as
                `name: number` lines.
            start: In place of the map's S.
            **settings: `slip`, `step`, `goal`, `trap`, `gamma` and `horizon`, over the text's.
        """
        from upslope.mdp.grid import from_map

        return from_map(text, settings).with_details(start)

    @staticmethod
    def read(path: PathLike, **details: Any) -> "MDP":
        """Read a model from a file.

        Args:
            path: A transition table (CSV, TSV, Parquet, Arrow), an `.npz` of arrays, or a text map.
            **details: `start`, `gamma` and `horizon`, as for `with_details`.
        """
        from upslope.mdp.map_text import read_map
        from upslope.mdp.saved_arrays import read_npz

        path = Path(path)
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        if path.suffix.lower() == ".npz":
            return read_npz(path).with_details(**details)
        if path.suffix.lower() in (*MAP_SUFFIXES, "") and (text := read_map(path)):
            return MDP.from_map(text).with_details(**details)
        return MDP.from_frame(path, **details)

    def with_details(
        self, start: Start = None, gamma: float | None = None, horizon: int | None = None
    ) -> "MDP":
        """Make the same model with other defaults; None keeps one as it is.

        Args:
            start: A state, a mapping of states to probabilities, or a probability for every state.
            gamma: The discount, for calls that give none.
            horizon: The number of steps, for calls that give neither a gamma nor a horizon.
        """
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
        """The number of states."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """The number of different actions, over all states."""
        return len(self.actions)

    @cached_property
    def terminal(self) -> np.ndarray:
        """Marks the states that have no action, or only loop to themselves for no reward."""
        rows = self.rows
        idle = rows.reward == 0
        if idle.any():
            idle &= ~leaves(rows, np.arange(self.n_states)) & (rows.errors() == 0)
        return rows.over_pairs(np.logical_and, idle)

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
        """The outcomes as flat arrays, for a compiled simulator."""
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
        shape = self.check_table_size(*per_pair.shape[:-1], itemsize=per_pair.itemsize)
        table, real = np.full(shape, fill, per_pair.dtype), self.pair_action >= 0
        table[..., self.rows.owners()[real], self.pair_action[real]] = per_pair[..., real]
        return table

    def check_table_size(self, *steps: int, itemsize: int = 8) -> tuple[int, ...]:
        """Give the shape of a dense `[*steps, state, action]` table, unless it is too large."""
        shape = (*steps, self.n_states, self.n_actions)
        what = f"A table of shape {shape}"
        if math.prod(shape) > MOST_CELLS:
            raise InputError(f"{what} has more than {MOST_CELLS:,} cells.")
        check_memory(itemsize * math.prod(shape), what, "use a smaller model")
        return shape

    def to_env(self, horizon: int | None = None) -> "ModelEnv":
        """Make a Gymnasium environment that draws the model's outcomes.

        Args:
            horizon: Episodes are truncated after this many steps; the model's own unless given.
        """
        from upslope.mdp.env import ModelEnv

        return ModelEnv(self.with_details(horizon=horizon))

    def to_frame(self) -> "pl.DataFrame":
        """The transition table that `from_frame` reads."""
        from upslope.mdp.table import to_frame

        return to_frame(self)

    def __repr__(self) -> str:
        sizes = (self.n_states, self.n_actions, self.rows.n_outcomes)
        return "MDP({:,} states, {:,} actions, {:,} outcomes)".format(*sizes)
