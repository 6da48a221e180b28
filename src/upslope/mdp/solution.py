"""What `solve` and `evaluate_policy` return."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.files import PathLike, check_writable
from upslope.core.result import Result, text_table
from upslope.mdp.bellman import pair_values
from upslope.mdp.model import MDP
from upslope.mdp.simulation import Estimate

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

SHOWN_STATES = 40


@dataclass(frozen=True)
class Criterion:
    """What is being summed, and which way is better."""

    gamma: float
    horizon: int | None
    average: bool
    minimize: bool

    def __str__(self) -> str:
        kind = "cost" if self.minimize else "reward"
        if self.average:
            return f"average {kind} per step"
        if self.horizon is not None:
            return f"{kind} over {self.horizon:,} steps, gamma {self.gamma:.15g}"
        return (
            f"{kind} until termination" if self.gamma == 1 else f"{kind}, gamma {self.gamma:.15g}"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Result):
    """Values and a policy, in the order of `mdp.states`; with a horizon, for each step."""

    mdp: MDP
    criterion: Criterion
    values: np.ndarray
    policy: np.ndarray
    """Positions in `mdp.actions`, or -1 for no action. For a random policy, its likeliest."""
    error_bound: float
    """No value is further than this from the truth, or from what the policy attains."""
    iterations: int
    optimal: bool
    """False for the values of a given policy."""
    bias: np.ndarray | None = None
    """With `average`: the relative values."""
    weights: np.ndarray | None = None
    """For a given policy, the probability of each of the model's pairs."""
    monte_carlo: Estimate | None = None

    @cached_property
    def q(self) -> np.ndarray:
        """`[state, action]` values, the worst infinity where not allowed; relative if `average`."""
        rows, criterion = self.mdp.rows, self.criterion
        if self.bias is not None:
            q = pair_values(rows, 1.0, self.bias) - self.values[rows.owners()]
        elif criterion.horizon is None:
            q = pair_values(rows, criterion.gamma, self.values)
        else:
            later = [*self.values[1:], np.zeros(rows.n_states)]
            q = np.stack([pair_values(rows, criterion.gamma, values) for values in later])
        return self.mdp.by_action(q, math.inf if criterion.minimize else -math.inf)

    @property
    def start_value(self) -> float:
        return float((self.mdp.start * self.at_step(self.values)).sum())

    def value(self, state: Any, step: int = 0) -> float:
        """The value of a state, by name."""
        return float(self.at_step(self.values, step)[self.mdp.states.index(state)])

    def action(self, state: Any, step: int = 0) -> Any:
        """The name of the action to take in a state, or None if it has none."""
        action = self.at_step(self.policy, step)[self.mdp.states.index(state)]
        return None if action < 0 else self.mdp.actions[action]

    def at_step(self, array: np.ndarray, step: int = 0) -> np.ndarray:
        return array if self.criterion.horizon is None else array[step]

    def summary(self) -> str:
        mdp, shown = self.mdp, range(min(self.mdp.n_states, SHOWN_STATES))
        values, policy = self.at_step(self.values), self.at_step(self.policy)
        columns = {
            "state": [_printable(mdp.states[state]) for state in shown],
            "gain" if self.criterion.average else "value": [
                self._rounded(values[s]) for s in shown
            ],
            "action" if self._is_certain() else "likeliest action": [
                "(terminal)" if policy[s] < 0 else _printable(mdp.actions[policy[s]]) for s in shown
            ],
        }
        if self.bias is not None:
            columns["bias"] = [f"{self.bias[state]:.6g}" for state in shown]
        lines = [
            f"{'Optimal' if self.optimal else 'Expected'} {self.criterion}: "
            f"{self._rounded(self.start_value)} from the start, error at most "
            f"{_rounded_up(self.error_bound)}",
            *([self.monte_carlo.summary()] if self.monte_carlo else []),
            "" if self.criterion.horizon is None else "\nAt step 0:",
            text_table(list(columns), zip(*columns.values(), strict=True)),
        ]
        if hidden := mdp.n_states - len(shown):
            lines.append(f"... and {hidden:,} more states; --out FILE writes them all")
        if ended := int((policy[len(shown) :] < 0).sum()):
            first = np.flatnonzero(policy < 0)[-ended:]
            lines.append(f"Terminal among them, having no action: {mdp.states.some(first)}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        names, actions = self.mdp.states.texts, [*self.mdp.actions.texts, None]
        policy = self.at_step(self.policy).tolist()
        result = {
            "values": dict(zip(names, self.at_step(self.values).tolist(), strict=True)),
            "policy": {name: actions[action] for name, action in zip(names, policy, strict=True)},
            "start_value": self.start_value,
            "error_bound": self.error_bound,
            "terminal": [names[state] for state in np.flatnonzero(self.mdp.terminal)],
            "iterations": self.iterations,
            **vars(self.criterion),
        }
        if self.bias is not None:
            result["bias"] = dict(zip(names, self.bias.tolist(), strict=True))
        if self.monte_carlo:
            result["monte_carlo"] = self.monte_carlo.to_dict()
        return result

    def to_frame(self) -> "pl.DataFrame":
        """A row for each state, and each step. It reads back as a policy.

        A random policy has a row for each action that it takes, with its probability.
        """
        import polars as pl

        from upslope.mdp.table import name_column

        mdp, chances = self.mdp, {}
        if self.weights is None or self._is_certain():
            *step, state = np.indices(self.values.shape).reshape(self.values.ndim, -1)
            action = self.policy.ravel()
        else:
            weights = np.broadcast_to(self.weights, (*self.values.shape[:-1], mdp.rows.n_pairs))
            *step, pair = np.nonzero(weights)
            state, action = mdp.rows.owners()[pair], mdp.pair_action[pair]
            chances = {"probability": weights[*step, pair]}
        return pl.DataFrame(
            ({"step": step[0]} if step else {})
            | {"state": name_column(mdp.states, state), "value": self.values[*step, state]}
            | {"action": name_column(mdp.actions, action), **chances}
            | ({} if self.bias is None else {"bias": self.bias[state]})
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write `to_frame()` as CSV, TSV, Parquet or Arrow, by suffix."""
        from upslope.core.tables import write_table

        write_table(check_writable(path, overwrite), self.to_frame())

    def plot(self) -> "Figure":
        """Values and arrows for a grid; for another model, the value of each state."""
        from upslope.plots.values import plot_values

        return plot_values(self)

    def _is_certain(self) -> bool:
        return self.weights is None or bool(np.isin(self.weights, (0, 1)).all())

    def _rounded(self, value: float) -> str:
        """To the decimals that the bound supports."""
        decimals = math.floor(-math.log10(max(self.error_bound, 1e-300)) + 1e-9)
        return f"{round(float(value), decimals) + 0.0:.10g}"


def _rounded_up(bound: float) -> str:
    return f"{bound * 1.05:.1e}"


def _printable(name: Any) -> str:
    """Users' text may hold line breaks and a terminal's control codes."""
    return str(name) if str(name).isprintable() else repr(name)
