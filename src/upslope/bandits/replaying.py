"""A labelled table as a contextual bandit: each class is an arm, and the right one pays 1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.bandits.examples import TREATMENTS, prescribing
from upslope.bandits.live import Bandit
from upslope.core.errors import InputError, check_count
from upslope.core.intervals import Interval, mean_interval
from upslope.core.result import Progress, Result, no_progress
from upslope.online.cleaning import MOST_CLASSES, Fields

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from upslope.core.tables import TableSource

EXAMPLE_ROWS, MOST_STEPS = 3000, 10**7


@dataclass(frozen=True, repr=False)
class Replay(Result):
    """How a bandit did on a labelled table; the result of `replay`.

    Attributes:
        rule: The rule's name.
        arms: The classes.
        rewards: For each row in the order played, whether the chosen arm was its label.
        best_fixed_reward: The mean reward of always choosing the commonest class.
    """

    rule: str
    arms: list[str]
    rewards: np.ndarray
    best_fixed_reward: float

    @property
    def rows(self) -> int:
        """The number of rows played."""
        return len(self.rewards)

    @property
    def regret(self) -> int:
        """The rows on which the chosen arm was not the label."""
        return self.rows - int(self.rewards.sum())

    @property
    def mean_reward(self) -> float:
        """The share of rows on which the chosen arm was the label."""
        return float(self.rewards.mean())

    @property
    def interval(self) -> Interval:
        """The 95% interval of `mean_reward`."""
        low, high = mean_interval(self.rewards)
        return Interval(max(low, 0.0), min(high, 1.0))

    def summary(self) -> str:
        """Give the mean reward, overall and late, beside the best single arm's."""
        return (
            f"{self.rows:,} rows, {len(self.arms):,} arms, rule {self.rule}\n"
            f"Mean reward {self.mean_reward:.4f} {self.interval}, regret {self.regret:,}\n"
            f"Last quarter {self.rewards[3 * self.rows // 4 :].mean():.4f}; "
            f"best single arm {self.best_fixed_reward:.4f}"
        )

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        names = "rule", "arms", "rows", "mean_reward", "interval", "regret", "best_fixed_reward"
        return {name: getattr(self, name) for name in names}

    def plot(self) -> "Figure":
        """Draw the mean reward so far against the rows."""
        from upslope.plots.bandits import plot_replay

        return plot_replay(self)


def replay(
    table: "TableSource | None" = None,
    label: str | None = None,
    *,
    rule: str = "auto",
    ignore: Sequence[str] = (),
    steps: int | None = None,
    in_order: bool = False,
    seed: int = 0,
    epsilon: float | None = None,
    half_life: float | None = None,
    progress: Progress = no_progress,
) -> Replay:
    """Show a bandit each row, and tell it only whether its choice was the `label`.

    Args:
        table: A path, a data frame or a mapping of columns. By default, generated patients who
            each need one of four treatments.
        label: The column of classes, which become the arms. The others are the context.
        rule: Any rule of `Bandit` that takes contexts.
        ignore: Columns to keep out of the context.
        steps: Use at most this many rows.
        in_order: Do not shuffle the rows.
        seed: Fixes the shuffle and the random draws.
        epsilon: As for `Bandit`.
        half_life: As for `Bandit`.
        progress: Called with the rows done, their number and a note.

    Returns:
        Each row's reward, their mean and the regret.

    Raises:
        InputError: An option is wrong, or the table cannot be read.
    """
    random = np.random.default_rng(check_count("seed", seed, 0))
    steps = None if steps is None else check_count("steps", steps, 1, MOST_STEPS)
    if (table is None) != (label is None):
        raise InputError("Give a table and its label column together, or neither.")
    cases: Iterable[tuple[Fields, str]]
    if label is None:
        arms, rows = list(TREATMENTS), steps or EXAMPLE_ROWS
        cases = prescribing(rows, random)
    else:
        arms, rows, cases = _read(table, label, ignore, None if in_order else random, steps)

    bandit = Bandit(arms, rule, seed=seed, epsilon=epsilon, half_life=half_life)
    rewards, classes = np.zeros(rows, dtype=bool), Counter[str]()
    for step, (context, right) in enumerate(cases):
        decision = bandit.choose(context)
        rewards[step] = reward = decision.arm == right
        bandit.reward(decision.id, reward)
        classes[right] += 1
        if step % 100 == 0:
            progress(step, rows, f"{step:,} rows")
    return Replay(rule, arms, rewards, max(classes.values()) / rows)


def _read(
    source: "TableSource",
    label: str,
    ignore: Sequence[str],
    shuffler: np.random.Generator | None,
    steps: int | None,
) -> tuple[list[str], int, Iterable[tuple[Fields, str]]]:
    """The classes, the number of rows to play, and each one's context and class."""
    from upslope.core.tables import read_table
    from upslope.online.table_rows import ClassReader, FieldReader

    table = read_table(source, expect=[label])
    classes = ClassReader(label).names(table)
    if (count := classes.n_unique()) > MOST_CLASSES:
        raise InputError(
            f"Column {label!r} has {count:,} different values, and the limit is "
            f"{MOST_CLASSES:,}; name a column of classes."
        )
    order = np.arange(len(table)) if shuffler is None else shuffler.permutation(len(table))
    order = order[:steps]
    contexts = FieldReader(table, leave_out=[label], ignore=ignore).fields(table, order)
    cases = zip(contexts, classes[order], strict=True)
    return classes.unique(maintain_order=True).to_list(), len(order), cases
