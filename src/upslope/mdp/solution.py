"""What `solve` and `evaluate_policy` return."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.errors import check_count
from upslope.core.files import PathLike, check_writable
from upslope.core.result import Result, bound_text, text_table
from upslope.mdp.bellman import pair_values, pair_values_by_step
from upslope.mdp.criterion import Criterion
from upslope.mdp.model import MDP
from upslope.mdp.simulation import Estimate

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

SHOWN_STATES = 40


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Result):
    """Values and a policy, in the order of `mdp.states`; with a horizon, for each step."""

    mdp: MDP
    """The model, with the start that was asked for."""
    criterion: Criterion
    """What was summed: its `gamma`, `horizon`, `average` and `minimize`."""
    values: np.ndarray
    """`[state]`, or `[step, state]` with a horizon; with `average`, the gain from each state."""
    policy: np.ndarray
    """Positions in `mdp.actions`, or -1 for no action. For a random policy, its likeliest."""
    error_bound: float
    """No value is further than this from the truth, or from what the policy attains."""
    iterations: int
    """The rounds that the method took."""
    optimal: bool
    """False for the values of a given policy."""
    bias: np.ndarray | None = None
    """With `average`: the relative values."""
    weights: np.ndarray | None = None
    """For a given policy, the probability of each of the model's pairs."""
    monte_carlo: Estimate | None = None
    """The simulated estimate of the start value, if one was asked for."""

    @cached_property
    def q(self) -> np.ndarray:
        """`[state, action]` values, the worst infinity where not allowed; relative if `average`."""
        rows, criterion = self.mdp.rows, self.criterion
        if self.bias is not None:
            q = pair_values(rows, 1.0, self.bias) - self.values[rows.owners()]
        elif criterion.horizon is None:
            q = pair_values(rows, criterion.gamma, self.values)
        else:
            self.mdp.check_table_size(criterion.horizon)
            q = pair_values_by_step(rows, criterion.gamma, self.values)
        return self.mdp.by_action(q, math.inf if criterion.minimize else -math.inf)

    @property
    def start_value(self) -> float:
        """The mean of `values` over the start distribution."""
        return float((self.mdp.start * self.at_step(self.values)).sum())

    def value(self, state: Any, step: int = 0) -> float:
        """Look up a state's value.

        Args:
            state: Its name.
            step: With a horizon, the step, counted from 0.
        """
        return float(self.at_step(self.values, step)[self.mdp.states.index(state)])

    def action(self, state: Any, step: int = 0) -> Any:
        """Look up the name of the action to take in a state, or None if it has none.

        Args:
            state: Its name.
            step: With a horizon, the step, counted from 0.
        """
        action = self.at_step(self.policy, step)[self.mdp.states.index(state)]
        return None if action < 0 else self.mdp.actions[action]

    def at_step(self, array: np.ndarray, step: int = 0) -> np.ndarray:
        """Take one step of `values`, `policy` or `q`; without a horizon, the array itself."""
        if (horizon := self.criterion.horizon) is None:
            return array
        return array[check_count("step", step, -horizon, horizon - 1)]

    def summary(self) -> str:
        """Describe the start value, the bound and the first 40 states."""
        mdp, shown = self.mdp, min(self.mdp.n_states, SHOWN_STATES)
        values, policy = self.at_step(self.values), self.at_step(self.policy)
        taken = ["(terminal)" if a < 0 else _printable(mdp.actions[a]) for a in policy[:shown]]
        columns: dict[str, Any] = {
            "state": [_printable(mdp.states[state]) for state in range(shown)],
            "gain" if self.criterion.average else "value": map(self._rounded, values[:shown]),
            "action" if self._is_certain() else "likeliest action": taken,
        }
        if self.bias is not None:
            columns["bias"] = [f"{bias:.6g}" for bias in self.bias[:shown]]
        lines = [
            f"{'Optimal' if self.optimal else 'Expected'} {self.criterion}: "
            f"{self._rounded(self.start_value)} from the start, error at most "
            f"{bound_text(self.error_bound)}",
            *([self.monte_carlo.summary()] if self.monte_carlo else []),
            "" if self.criterion.horizon is None else "\nAt step 0:",
            text_table(list(columns), zip(*columns.values(), strict=True)),
        ]
        if hidden := mdp.n_states - shown:
            lines.append(f"... and {hidden:,} more states; --out FILE writes them all")
        if ended := int((policy[shown:] < 0).sum()):
            first = np.flatnonzero(policy < 0)[-ended:]
            lines.append(f"Terminal among them, having no action: {mdp.states.some(first)}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints: values and policy by state name, at step 0."""
        names, actions = self.mdp.states.texts, self.mdp.actions.texts_at(self.at_step(self.policy))
        result = {
            "values": dict(zip(names, self.at_step(self.values).tolist(), strict=True)),
            "policy": dict(zip(names, actions, strict=True)),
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
            | {"state": mdp.states.column(state), "value": self.values[*step, state]}
            | {"action": mdp.actions.column(action), **chances}
            | ({} if self.bias is None else {"bias": self.bias[state]})
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write `to_frame()` as a table.

        Args:
            path: Its suffix chooses CSV, TSV, Parquet or Arrow.
            overwrite: Replace the file if it exists.
        """
        from upslope.core.tables import write_table

        write_table(check_writable(path, overwrite), self.to_frame())

    def plot(self) -> "Figure":
        """Values and arrows for a grid; for another model, the value of each state."""
        from upslope.plots.values import plot_values

        return plot_values(self)

    def _is_certain(self) -> bool:
        return self.weights is None or bool(((self.weights == 0) | (self.weights == 1)).all())

    def _rounded(self, value: float) -> str:
        """To the decimals that the bound supports."""
        decimals = math.floor(-math.log10(max(self.error_bound, 1e-300)) + 1e-9)
        return f"{round(float(value), decimals) + 0.0:.10g}"


def _printable(name: Any) -> str:
    """Users' text may hold line breaks and a terminal's control codes."""
    return str(name) if str(name).isprintable() else repr(name)
