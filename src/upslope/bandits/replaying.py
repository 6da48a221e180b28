"""A labelled table as a contextual bandit: each class is an arm, and the right one pays 1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.bandits.examples import TREATMENTS, prescribing
from upslope.bandits.live import Bandit
from upslope.core.errors import InputError, check_count
from upslope.core.intervals import Interval, mean_interval
from upslope.core.result import Progress, Result, no_progress
from upslope.online.columns import Fields
from upslope.online.margins import MOST_CLASSES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from upslope.core.tables import TableSource

EXAMPLE_ROWS, MOST_STEPS = 3000, 10**7


@dataclass(frozen=True, repr=False)
class Replay(Result):
    rule: str
    arms: list[str]
    rewards: np.ndarray
    best_fixed_reward: float
    """The mean reward of always choosing the commonest class."""

    @property
    def rows(self) -> int:
        return len(self.rewards)

    @property
    def regret(self) -> int:
        """The rows on which the chosen arm was not the label."""
        return self.rows - int(self.rewards.sum())

    @property
    def mean_reward(self) -> float:
        return float(self.rewards.mean())

    @property
    def interval(self) -> Interval:
        low, high = mean_interval(self.rewards)
        return Interval(max(low, 0.0), min(high, 1.0))

    def summary(self) -> str:
        return (
            f"{self.rows:,} rows, {len(self.arms):,} arms, rule {self.rule}\n"
            f"Mean reward {self.mean_reward:.4f} {self.interval}, regret {self.regret:,}\n"
            f"Last quarter {self.rewards[3 * self.rows // 4 :].mean():.4f}; "
            f"best single arm {self.best_fixed_reward:.4f}"
        )

    def to_dict(self) -> dict[str, Any]:
        names = "rule", "arms", "rows", "mean_reward", "interval", "regret", "best_fixed_reward"
        return {name: getattr(self, name) for name in names}

    def plot(self) -> "Figure":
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

    Rows are shuffled unless `in_order`, and at most `steps` are used. With no table, it runs on
    generated patients who each need one of four treatments.
    """
    random = np.random.default_rng(check_count("seed", seed, 0))
    steps = None if steps is None else check_count("steps", steps, 1, MOST_STEPS)
    if (table is None) != (label is None):
        raise InputError("Give a table and its label column together, or neither.")
    contexts: Iterable[Fields]
    if label is None:
        arms = list(TREATMENTS)
        contexts, labels = prescribing(steps or EXAMPLE_ROWS, random)
    else:
        arms, contexts, labels = _read(table, label, ignore, None if in_order else random, steps)

    bandit = Bandit(arms, rule, seed=seed, epsilon=epsilon, half_life=half_life)
    rewards = np.zeros(len(labels), dtype=bool)
    for step, (context, right) in enumerate(zip(contexts, labels, strict=True)):
        decision = bandit.choose(context)
        rewards[step] = reward = decision.arm == right
        bandit.reward(decision.id, reward)
        if step % 100 == 0:
            progress(step, len(labels), f"{step:,} rows")
    commonest = np.unique(labels, return_counts=True)[1].max()
    return Replay(rule, arms, rewards, float(commonest / len(labels)))


def _read(
    source: "TableSource",
    label: str,
    ignore: Sequence[str],
    shuffler: np.random.Generator | None,
    steps: int | None,
) -> tuple[list[str], Iterable[Fields], list[str]]:
    from upslope.core.tables import read_table
    from upslope.online.table_rows import ClassReader, FieldReader

    table = read_table(source, expect=[label])
    classes = ClassReader(label).names(table)
    if (count := classes.n_unique()) > MOST_CLASSES:
        raise InputError(
            f"Column {label!r} has {count:,} different values, and the limit is "
            f"{MOST_CLASSES:,}; name a column of classes."
        )
    order = (np.arange(len(table)) if shuffler is None else shuffler.permutation(len(table)))[
        :steps
    ]
    contexts = FieldReader(table, leave_out=[label], ignore=ignore).fields(table, order)
    return classes.unique(maintain_order=True).to_list(), contexts, classes[order].to_list()
