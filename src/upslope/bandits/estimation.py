"""What another policy would have earned on logged decisions."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upslope.bandits import database
from upslope.bandits.learner import Arm
from upslope.bandits.live import Bandit
from upslope.bandits.targets import Block, Policy, RewardModel, apply_policy
from upslope.core.errors import InputError, check_count
from upslope.core.intervals import LEVEL, Interval, student_quantile
from upslope.core.result import Progress, Result, no_progress, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from upslope.bandits.logs import Log
    from upslope.core.tables import TableSource

FEWEST_EFFECTIVE_ROWS = 10
MOST_UNCOVERED = 0.25
UNBOUNDED = Interval(-math.inf, math.inf)


class Estimator(NamedTuple):
    value: float | None
    interval: Interval


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    policy: str
    rows: int
    """The rows that the policy was judged on."""
    pending: int
    effective_rows: float
    logged: float
    """The mean reward that was in fact earned on those rows."""
    estimators: dict[str, Estimator]
    """ips, self_normalised and doubly_robust."""
    problem: str | None
    """Why there is no estimate, if there is none."""
    context: list[str]
    learned: Callable[[Any], Arm] | None
    """For the policy "learn": the function from a context to an arm that was judged."""

    @property
    def value(self) -> float | None:
        """The doubly robust estimate; None if the log overlaps the policy too little."""
        return self.estimators["doubly_robust"].value

    @property
    def interval(self) -> Interval:
        return self.estimators["doubly_robust"].interval

    def summary(self) -> str:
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
        found = {name: value for name, value in vars(self).items() if name != "learned"}
        estimators = {name: x._asdict() for name, x in self.estimators.items()}
        return found | {"estimators": estimators, "value": self.value, "interval": self.interval}

    def plot(self) -> "Figure":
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
    """
    needs_context = policy == "learn" or callable(policy)
    context = () if context is None and not needs_context else context
    data = _read(log, action, reward, probability, context, ignore, check_count("seed", seed, 0))
    model = RewardModel(data, minimize)
    terms = _Terms.of(data, apply_policy(data, policy, model, progress))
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
    seed: int,
) -> "Log":
    from upslope.bandits.logs import read_bandit_log, read_table_log

    if isinstance(log, Bandit) and (log := log.path) is None:
        raise InputError("A bandit in memory keeps no log; make it with a path.")
    if isinstance(log, str | os.PathLike) and database.is_database(Path(log)):
        return read_bandit_log(Path(log))
    if not action or reward is None:
        raise InputError("Name the log's columns: action, reward and probability.")
    if probability is None:
        raise InputError(
            "Name the column of each action's probability. Without it the log cannot say what "
            "another policy would earn, as the logger's choices may have followed the context."
        )
    return read_table_log(log, action, reward, probability, context, ignore, seed)


class _Terms(NamedTuple):
    """What the estimators need of each row."""

    rewards: np.ndarray
    weights: np.ndarray
    """The target's probability of the logged action over the logger's."""
    direct: np.ndarray
    """The model's reward for the target policy."""
    predicted: np.ndarray
    """The model's reward for the logged action."""
    shares: np.ndarray
    """How much the row counts; these sum to 1."""
    uncovered: np.ndarray
    """The target's probability on actions that the logger all but never takes in this context."""

    @classmethod
    def of(cls, log: "Log", blocks: Iterable[Block]) -> "_Terms":
        parts = [_block_terms(log, block) for block in blocks]
        terms = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if not (terms.weights.any() or terms.uncovered.any()):
            raise InputError("The log never follows this policy, so it says nothing about it.")
        return terms._replace(shares=terms.shares / terms.shares.sum())

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        weights = self.shares * self.weights
        return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0

    def problem(self, knows_all_chances: bool) -> str | None:
        if (uncovered := self.shares @ self.uncovered) > MOST_UNCOVERED:
            return (
                f"{uncovered:.0%} of this policy's choices are ones that the bandit all but never "
                "makes; one made with epsilon keeps trying every arm"
            )
        if self.effective_rows < FEWEST_EFFECTIVE_ROWS:
            return (
                f"the log overlaps this policy in only {self.effective_rows:.1f} effective rows, "
                f"and {FEWEST_EFFECTIVE_ROWS} are needed"
            )
        # With true probabilities and full overlap, the weights average 1.
        mean, error = self.weights.mean(), self.weights.std() / math.sqrt(len(self.weights))
        if not knows_all_chances and abs(mean - 1) > max(4 * error, 0.05):
            return (
                f"the weights average {mean:.3g} and not 1, so the logger never follows this "
                "policy in some contexts, or its probabilities are wrong"
            )
        return None

    def estimators(self) -> dict[str, Estimator]:
        shares, weights, rewards = self.shares, self.weights, self.rewards
        plain = weights * rewards + self.uncovered * self.direct
        robust = self.direct + weights * (rewards - self.predicted)
        mass = weights + self.uncovered
        normalised = (shares @ plain) / (shares @ mass)
        return {
            "ips": self._estimator(plain),
            "self_normalised": self._estimator(
                normalised + (plain - normalised * mass) / (shares @ mass)
            ),
            "doubly_robust": self._estimator(robust),
        }

    def _estimator(self, scores: np.ndarray) -> Estimator:
        """The mean of the rows' scores, with a score interval like Wilson's.

        Where rewards are rare, a sample with too few of them also understates the variance. So
        the side on which rewards have more room is widened by the variance that they would add.
        """
        value, rows = float(self.shares @ scores), max(self.effective_rows, 2.0)
        variance = float(self.shares**2 @ (scores - value) ** 2) * rows / (rows - 1)
        low, high = float(self.rewards.min()), float(self.rewards.max())
        if is_yes_or_no := np.isin(self.rewards, (0, 1)).all():
            low, high = 0.0, 1.0
        # Unequal shares follow earlier rewards, which in simulation costs 3 points of coverage.
        risk = (1 - LEVEL) / (2 if np.ptp(self.shares) else 1)
        quantile = student_quantile(rows, 1 - risk / 2)
        unknown = float(self.shares @ self.uncovered) * (high - low)
        ends = []
        for side in (-1, 1):
            skew = quantile**2 * max(side * (low + high - 2 * value), 0) / (2 * rows)
            margin = skew + math.sqrt(skew**2 + quantile**2 * variance) + unknown
            ends.append(value + side * margin)
        if is_yes_or_no:
            value, *ends = np.clip([value, *ends], 0, 1).tolist()
        return Estimator(value, Interval(*ends))


def _block_terms(log: "Log", block: Block) -> _Terms:
    # A row counts only if some arm of the policy was on offer.
    kept = np.flatnonzero(mass := block.targets.sum(axis=1))
    targets, expected = block.targets[kept] / mass[kept, None], block.expected[kept]
    rows = block.rows.start + kept
    direct = (targets * expected).sum(axis=1)
    shares, uncovered = np.ones(len(rows)), np.zeros(len(rows))
    if log.chances is not None:
        chances = np.where(targets > 0, log.chances[rows], 1.0)
        if not chances.all():
            arm = log.arms[int(np.argwhere(chances == 0)[0, 1])]
            raise InputError(
                f"This policy takes {arm!r} where the bandit's rule never would, so the log says "
                "nothing about it. The default rule, or any with epsilon, gives every arm a chance."
            )
        if log.contexts is None:
            # Rows count by their precision, which is known before the draw (Hadad et al. 2021).
            shares = 1 / (targets**2 / chances).sum(axis=1)
        else:
            # Such shares would favour some contexts. Too rare a choice is left to the model.
            is_rare = targets / chances > len(log.actions) / FEWEST_EFFECTIVE_ROWS
            uncovered, targets = (targets * is_rare).sum(axis=1), targets * ~is_rare
    taken = np.arange(len(rows)), log.actions[rows]
    weights = targets[taken] / log.probabilities[rows]
    return _Terms(log.rewards[rows], weights, direct, expected[taken], shares, uncovered)
