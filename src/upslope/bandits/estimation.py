"""What another policy would have earned on logged decisions."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upslope.bandits import database
from upslope.bandits.estimators import Estimator, Terms
from upslope.bandits.learner import Arm
from upslope.bandits.live import Bandit
from upslope.bandits.logs import Log
from upslope.bandits.targets import Policy, RewardModel, apply_policy
from upslope.core.errors import InputError, check_count
from upslope.core.intervals import LEVEL, Interval
from upslope.core.result import Progress, Result, no_progress, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from upslope.core.tables import TableSource

UNBOUNDED = Interval(-math.inf, math.inf)


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """What a policy would have earned; the result of `estimate`.

    Attributes:
        policy: The policy's name.
        rows: The rows that it was judged on.
        pending: The decisions of a bandit's file that were left out for want of a reward.
        effective_rows: How many rows made by the policy itself would tell as much.
        logged: The mean reward that was in fact earned on those rows.
        estimators: The estimates `ips`, `self_normalised` and `doubly_robust`.
        problem: Why there is no estimate, if there is none.
        context: The table's columns that were used as context.
        learned: For the policy "learn", the function from a context to an arm that was judged.
    """

    policy: str
    rows: int
    pending: int
    effective_rows: float
    logged: float
    estimators: dict[str, Estimator]
    problem: str | None
    context: list[str]
    learned: Callable[[Any], Arm] | None

    @property
    def value(self) -> float | None:
        """The doubly robust estimate; None if the log overlaps the policy too little."""
        return self.estimators["doubly_robust"].value

    @property
    def interval(self) -> Interval:
        """The 95% interval of `value`."""
        return self.estimators["doubly_robust"].interval

    def summary(self) -> str:
        """Lay out the estimates as a table, or say why there are none."""
        lines = [
            f"Policy {self.policy} on {self.rows:,} rows, {self.effective_rows:,.1f} effective"
            + (f"; {self.pending:,} more are pending" if self.pending else "")
        ]
        if self.context:
            lines.append(f"Context, which must predate each decision: {', '.join(self.context)}")
        if self.problem is None:
            rows = [(name, f"{x.value:.5g}", x.interval) for name, x in self.estimators.items()]
            lines.append(text_table(("estimator", "mean reward", f"{LEVEL:.0%} interval"), rows))
        else:
            lines.append(f"No confident estimate: {self.problem}.")
        return "\n".join([*lines, f"The logged decisions earned {self.logged:.5g}."])

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        found = {name: value for name, value in vars(self).items() if name != "learned"}
        estimators = {name: x._asdict() for name, x in self.estimators.items()}
        return found | {"estimators": estimators, "value": self.value, "interval": self.interval}

    def plot(self) -> "Figure":
        """Draw the estimates' intervals beside the logged reward."""
        from upslope.plots.bandits import plot_estimate

        return plot_estimate(self)


def estimate(
    log: "TableSource | Bandit",
    action: str | Sequence[str] | None = None,
    reward: str | None = None,
    probability: str | float | None = None,
    policy: Policy = "uniform",
    *,
    minimize: bool = False,
    context: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    seed: int = 0,
    progress: Progress = no_progress,
) -> Estimate:
    """Estimate the mean reward of `policy` from decisions that another policy made.

    Args:
        log: A table, oldest row first; or a durable bandit or its file, which need no columns.
        action: The column of the action taken, or several that together name it.
        reward: The column of its reward.
        probability: The column of the probability that the action had, or one number for all.
        policy: "uniform", "learn", an arm, a dict of arms' probabilities, or a function from a
            context to either of the last two.
        minimize: Rewards are costs, so "learn" seeks the least.
        context: Columns known before each decision. By default "learn" and functions get all the
            other columns but those in `ignore`, and fixed policies get none.
        ignore: Columns to keep out of the context.
        seed: For shuffling a log whose order says nothing.
        progress: Called with the rows done, their number and a note.

    Returns:
        Three estimates with intervals, or the reason why the log allows none.

    Raises:
        InputError: A cell cannot be read, probabilities are missing, or the log never follows
            the policy.
    """
    needs_context = policy == "learn" or callable(policy)
    seed = check_count("seed", seed, 0)
    data = _read(log, action, reward, probability, context, ignore, needs_context, seed)
    model = RewardModel(data, minimize)
    terms = Terms.of(data, apply_policy(data, policy, model, progress))
    problem = terms.problem(knows_all_chances=data.chances is not None)
    return Estimate(
        policy=getattr(policy, "__name__", str(policy)),
        rows=len(terms.rewards),
        pending=data.pending,
        effective_rows=terms.effective_rows,
        logged=float(terms.rewards.mean()),
        estimators={
            name: found if problem is None else Estimator(None, UNBOUNDED)
            for name, found in terms.estimators().items()
        },
        problem=problem,
        context=data.context_columns,
        learned=model if policy == "learn" else None,
    )


def _read(
    log: Any,
    action: str | Sequence[str] | None,
    reward: str | None,
    probability: str | float | None,
    context: Sequence[str] | None,
    ignore: Sequence[str],
    needs_context: bool,
    seed: int,
) -> Log:
    from upslope.bandits.ledger_logs import read_ledger_log
    from upslope.bandits.table_logs import read_table_log

    if isinstance(log, Bandit) and (log := log.path) is None:
        raise InputError("A bandit in memory keeps no log; make it with a path.")
    if isinstance(log, str | os.PathLike) and database.is_database(Path(log)):
        return read_ledger_log(Path(log), context, ignore)
    if not action or reward is None:
        raise InputError("Name the log's columns: action, reward and probability.")
    if probability is None:
        raise InputError(
            "Name the column of each action's probability. Without it the log cannot say what "
            "another policy would earn, as the logger's choices may have followed the context."
        )
    context = () if context is None and not needs_context else context
    return read_table_log(log, action, reward, probability, context, ignore, seed)
