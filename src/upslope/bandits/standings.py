"""Where a live bandit stands."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upslope.bandits import tallies
from upslope.bandits.learner import Arm, Learner
from upslope.bandits.sequences import Moments, bounded_sequence, student_sequence
from upslope.core.intervals import LEVEL, Interval
from upslope.core.result import Result, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ArmStatus(NamedTuple):
    """Where one arm stands.

    Attributes:
        decisions: How often it was chosen.
        rewards: How many of those decisions have their reward, or have expired.
        estimate: Its mean reward, or None while it has none.
        interval: Holds its true mean with 95% probability, for all arms and all times together.
        retired: Whether it is out of use.
    """

    decisions: int
    rewards: int
    estimate: float | None
    interval: Interval
    retired: bool


@dataclass(frozen=True, repr=False)
class Status(Result):
    """Where a live bandit stands; the result of `Bandit.status`.

    Attributes:
        rule: The rule's name.
        arms: Each arm's standing, retired ones included.
        best: The arm whose interval lies above all others in use, if there is one.
        exact: Whether the intervals' level is guaranteed, and not only approached.
        contextual: Whether contexts were given. Arms are then not ranked.
    """

    rule: str
    arms: dict[Arm, ArmStatus]
    best: Arm | None
    exact: bool
    contextual: bool

    @property
    def decisions(self) -> int:
        """The number of decisions made."""
        return sum(arm.decisions for arm in self.arms.values())

    @property
    def pending(self) -> int:
        """The number of decisions that await their reward."""
        return self.decisions - sum(arm.rewards for arm in self.arms.values())

    def summary(self) -> str:
        """Lay out the arms as a table, with a verdict."""
        rows = [
            (
                f"{name} (retired)" if arm.retired else name,
                f"{arm.decisions:,}",
                f"{arm.rewards:,}",
                "-" if arm.estimate is None else f"{arm.estimate:.5g}",
                arm.interval,
            )
            for name, arm in self.arms.items()
        ]
        level = f"{'' if self.exact else 'about '}{LEVEL:.0%} interval"
        if self.contextual:
            verdict = "Each estimate is for the contexts that the arm was chosen in."
        else:
            verdict = "No arm is clearly the best yet."
        return "\n".join(
            [
                f"Rule {self.rule}: {self.decisions:,} decisions, {self.pending:,} pending",
                text_table(("arm", "decisions", "rewards", "estimate", level), rows),
                verdict if self.best is None else f"The best arm is {self.best}.",
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        arms = {name: arm._asdict() for name, arm in self.arms.items()}
        return vars(self) | {"arms": arms, "decisions": self.decisions, "pending": self.pending}

    def plot(self) -> "Figure":
        """Draw the intervals of the arms that were chosen most."""
        from upslope.plots.bandits import plot_status

        return plot_status(self)


def status_of(learner: Learner) -> Status:
    """Each arm's estimate and interval, and the verdict."""
    settings, arms, common = learner.settings, learner.arms, learner.common
    if settings.expire_after is not None:
        arms, common = learner.with_silences()
    limits = settings.reward_range or _yes_or_no_range(common)
    lows, highs = _intervals(arms, common, limits)
    if settings.expire_after is not None:
        # The open decisions may all stay silent, or may be like those that were heard from.
        heard_lows, heard_highs = _intervals(learner.arms, common, limits)
        lows, highs = np.minimum(lows, heard_lows), np.maximum(highs, heard_highs)

    rows = [tallies.DECISIONS, tallies.REWARDS, tallies.WEIGHT, tallies.MEAN, tallies.ALLOWED]
    columns = np.vstack([arms[rows], lows, highs]).T.tolist()
    standings = [
        ArmStatus(int(made), int(heard), mean if weight else None, Interval(*ends), not allowed)
        for made, heard, weight, mean, allowed, *ends in columns
    ]
    by_name = dict(zip(learner.names, standings, strict=True))
    # Arms that serve different contexts cannot be ranked by their own rewards.
    contextual = learner.predictor is not None
    exact = limits is not None and settings.half_life is None and not contextual
    return Status(settings.rule, by_name, None if contextual else _best(by_name), exact, contextual)


def _yes_or_no_range(common: np.ndarray) -> tuple[float, float] | None:
    """0 to 1, once both have been seen and nothing else."""
    seen = common[tallies.LEAST_SEEN], common[tallies.MOST_SEEN]
    return (0.0, 1.0) if seen == (0, 1) and not common[tallies.REAL_VALUED] else None


def _intervals(
    arms: np.ndarray, common: np.ndarray, limits: tuple[float, float] | None
) -> np.ndarray:
    samples = Moments(arms[tallies.WEIGHT], arms[tallies.MEAN], arms[tallies.SQUARES])
    risk = (1 - LEVEL) / arms.shape[1]  # so that all the intervals hold together
    if limits is not None:
        return bounded_sequence(samples, *limits, risk)
    # An arm may not yet have shown the rare large rewards that another has.
    span = max(common[tallies.MOST_SEEN] - common[tallies.LEAST_SEEN], 0.0)
    return student_sequence(samples._replace(squares=samples.squares + span**2), risk)


def _best(arms: dict[Arm, ArmStatus]) -> Arm | None:
    in_use = {name: arm.interval for name, arm in arms.items() if not arm.retired}
    leader = max(in_use, key=lambda name: in_use[name].low)
    low = in_use.pop(leader).low
    return leader if in_use and all(low > rival.high for rival in in_use.values()) else None
