"""Three estimators of a policy's mean reward, their intervals, and when not to trust them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from upslope.bandits.logs import Log
from upslope.bandits.targets import Block
from upslope.core.errors import InputError
from upslope.core.intervals import LEVEL, Interval, student_quantile

FEWEST_EFFECTIVE_ROWS = 10
MOST_UNCOVERED = 0.25


class Estimator(NamedTuple):
    """One estimate of a policy's mean reward.

    Attributes:
        value: The estimate, or None if the log overlaps the policy too little.
        interval: Its 95% interval, which is unbounded if there is no value.
    """

    value: float | None
    interval: Interval


class Terms(NamedTuple):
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
    offers: np.ndarray
    """A number that is equal for rows which had the same arms of the policy on offer."""

    @classmethod
    def of(cls, log: Log, blocks: Iterable[Block]) -> "Terms":
        """Gather them from the policy's and the model's answers."""
        parts = [_block_terms(log, block) for block in blocks]
        terms = cls(*map(np.concatenate, zip(*parts, strict=True)))
        if not (terms.weights.any() or terms.uncovered.any()):
            raise InputError("The log never follows this policy, so it says nothing about it.")
        # The policy's worth differs with the offer, so each offer must count by its rows.
        _, offers, rows = np.unique(terms.offers, return_inverse=True, return_counts=True)
        scales = rows / np.bincount(offers, terms.shares) / len(offers)
        return terms._replace(shares=terms.shares * scales[offers])

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        weights = self.shares * self.weights
        return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0

    def problem(self, knows_all_chances: bool) -> str | None:
        """Why these rows allow no confident estimate, if they do not."""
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
        """Inverse propensity, self-normalised and doubly robust."""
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

    @property
    def _unseen(self) -> float:
        """The weights' shortfall from 1, less what chance commonly explains. It belongs to rare
        rows of great weight that the log happens to lack, whose rewards could be anything."""
        mass = self.weights + self.uncovered
        mean = float(self.shares @ mass)
        return max(1 - mean - math.sqrt(self.shares**2 @ (mass - mean) ** 2) / 2, 0.0)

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
        risk = (1 - LEVEL) / (1 if np.allclose(self.shares, self.shares[0], atol=0) else 2)
        quantile = student_quantile(rows, 1 - risk / 2)
        unknown = float(self.shares @ self.uncovered) * (high - low)
        ends = []
        for side, extreme in ((-1, low), (1, high)):
            skew = quantile**2 * max(side * (low + high - 2 * value), 0) / (2 * rows)
            margin = skew + math.sqrt(skew**2 + quantile**2 * variance) + unknown
            margin += self._unseen * max(side * (extreme - value), 0)
            ends.append(value + side * margin)
        if is_yes_or_no:
            value, *ends = np.clip([value, *ends], 0, 1).tolist()
        return Estimator(value, Interval(*ends))


def _block_terms(log: Log, block: Block) -> Terms:
    rows, targets, expected = np.arange(block.rows.start, block.rows.stop), *block[1:]
    if log.chances is not None:  # a row counts only if some arm of the policy was on offer
        kept = targets.any(axis=1)
        rows, expected = rows[kept], np.broadcast_to(expected, targets.shape)[kept]
        targets = targets[kept]
    targets = targets / targets.sum(axis=1, keepdims=True)
    direct = np.broadcast_to((targets * expected).sum(axis=1), len(rows))
    shares, (uncovered, offers) = np.ones(len(rows)), np.zeros((2, len(rows)))
    if log.chances is not None:
        ratios = _target_over_logger(log, rows, targets)
        if log.contexts is None:
            # Rows count by their precision, which is known before the draw (Hadad et al. 2021).
            shares = 1 / (targets * ratios).sum(axis=1)
            offers = ((targets > 0) * np.random.default_rng(0).random(len(log.arms))).sum(axis=1)
        else:
            # Such shares would favour some contexts. Too rare a choice is left to the model.
            is_rare = ratios > len(log.actions) / FEWEST_EFFECTIVE_ROWS
            uncovered, targets = (targets * is_rare).sum(axis=1), targets * ~is_rare

    def of_action(by_arm: np.ndarray) -> np.ndarray:
        every_row = np.broadcast_to(by_arm, (len(rows), len(log.arms)))
        return every_row[np.arange(len(rows)), log.actions[rows]]

    weights = of_action(targets) / log.probabilities[rows]
    return Terms(log.rewards[rows], weights, direct, of_action(expected), shares, uncovered, offers)


def _target_over_logger(log: Log, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    assert log.chances is not None
    chances = np.where(targets > 0, log.chances[rows], 1.0)
    if not chances.all():
        arm = log.arms[int(np.argwhere(chances == 0)[0, 1])]
        raise InputError(
            f"This policy takes {arm!r} where the bandit's rule never would, so the log says "
            "nothing about it. The default rule, or any with epsilon, gives every arm a chance."
        )
    return targets / chances
