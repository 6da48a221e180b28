"""Where a live bandit stands."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from upslope.bandits import rules
from upslope.bandits.learner import Arm, Learner
from upslope.bandits.sequences import Moments, bounded_sequence, student_sequence
from upslope.core.intervals import LEVEL, Interval
from upslope.core.result import Result, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ArmStatus(NamedTuple):
    decisions: int
    rewards: int
    estimate: float | None
    interval: Interval
    retired: bool


@dataclass(frozen=True, repr=False)
class Status(Result):
    rule: str
    arms: dict[Arm, ArmStatus]
    best: Arm | None
    """The arm whose interval lies above all others in use, if there is one."""
    exact: bool
    """Whether the intervals' level is guaranteed, and not only approached."""
    contextual: bool

    @property
    def decisions(self) -> int:
        return sum(arm.decisions for arm in self.arms.values())

    @property
    def pending(self) -> int:
        return self.decisions - sum(arm.rewards for arm in self.arms.values())

    def summary(self) -> str:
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
        arms = {name: arm._asdict() for name, arm in self.arms.items()}
        return vars(self) | {"arms": arms, "decisions": self.decisions, "pending": self.pending}

    def plot(self) -> "Figure":
        from upslope.plots.bandits import plot_status

        return plot_status(self)


def status_of(learner: Learner) -> Status:
    arms = {name: _arm_status(learner, arm) for arm, name in enumerate(learner.names)}
    contextual = learner.predictor is not None
    in_use = [name for name, arm in arms.items() if not arm.retired]
    leader = max(in_use, key=lambda name: arms[name].interval.low)
    rivals = [arms[name].interval.high for name in in_use if name != leader]
    # Arms that serve different contexts cannot be ranked by their own rewards.
    is_clear = not contextual and bool(rivals) and arms[leader].interval.low > max(rivals)
    exact = learner.reward_range is not None and learner.settings.half_life is None
    return Status(
        learner.settings.rule,
        arms,
        leader if is_clear else None,
        exact and not contextual,
        contextual,
    )


def _arm_status(learner: Learner, arm: int) -> ArmStatus:
    column = learner.arms[:, arm].tolist()
    decisions, rewards = int(column[rules.DECISIONS]), int(column[rules.REWARDS])
    sample = Moments(column[rules.WEIGHT], column[rules.MEAN], column[rules.SQUARES])
    interval = _interval(learner, sample)
    if learner.settings.expire_after is not None and decisions > rewards:
        # Clicks come before silences expire, so the rewards at hand alone would flatter the arm.
        pending = max(column[rules.PULLS] - sample.size, 0.0)
        sample = sample.with_more(pending, learner.settings.expire_reward)
        low, high = _interval(learner, sample)
        interval = Interval(min(low, interval.low), max(high, interval.high))
    estimate = sample.mean if sample.size else None
    return ArmStatus(decisions, rewards, estimate, interval, not column[rules.ALLOWED])


def _interval(learner: Learner, sample: Moments) -> Interval:
    risk = (1 - LEVEL) / len(learner.names)  # so that all the intervals hold together
    if (limits := learner.reward_range) is not None:
        return bounded_sequence(sample, *limits, risk) if sample.size else Interval(*limits)
    # An arm may not yet have shown the rare large rewards that another has.
    span = max(float(learner.common[rules.MOST_SEEN] - learner.common[rules.LEAST_SEEN]), 0.0)
    return student_sequence(sample._replace(squares=sample.squares + span**2), risk)
