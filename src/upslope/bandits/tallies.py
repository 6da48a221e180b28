"""What every rule keeps: counts and moments of each arm's rewards.

They are two plain arrays, because Numba passes those fastest. `arms` has a row for each name in
the first list and a column for each arm, and `common` holds what the arms share.

The functions that change them are plain Python, which `tiers` also compiles with
upslope.core.compiling.
"""

import math

import numpy as np

(
    ALLOWED,  # 1 if this decision may take the arm
    DECISIONS,
    REWARDS,
    PULLS,  # DECISIONS, less what is forgotten
    REACH,  # 1 / sqrt(PULLS), kept because roots are slow
    WEIGHT,  # REWARDS, less what is forgotten
    MEAN,
    SQUARES,  # the sum of squared deviations from MEAN
    LOSS,  # the importance-weighted loss, for EXP3
    SCORE,  # this row and the next two are written afresh for each decision
    VARIANCE,
    CHANCE,
) = range(12)
(
    LOW,  # the stated range of rewards
    HIGH,
    EPSILON,
    DECAY,  # what remains of a weight after one decision
    CLOCK,  # the sum of PULLS
    LEAST_SEEN,
    MOST_SEEN,
    REAL_VALUED,  # positive once a reward was neither 0 nor 1
    BONUS,  # UCB's bonus for an arm with one pull
    BONUS_UNTIL,  # the CLOCK that it was computed for
    UNTRIED,  # 1 while some arm may have no WEIGHT
) = range(11)

Position = int | np.uint64
"""An arm's column. Numba checks a signed index for wrapping around, which takes time."""


def new_tallies(
    count: int, reward_range: tuple[float, float], epsilon: float, half_life: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """`arms` and `common` before the first decision."""
    arms, common = np.zeros((CHANCE + 1, count)), np.zeros(UNTRIED + 1)
    arms[ALLOWED], arms[REACH] = 1, math.inf
    common[[LOW, HIGH]] = reward_range
    common[[LEAST_SEEN, MOST_SEEN]] = math.inf, -math.inf
    common[[EPSILON, DECAY, UNTRIED]] = epsilon, 0.5 ** (1 / (half_life or math.inf)), 1
    return arms, common


def with_new_arm(arms: np.ndarray, common: np.ndarray) -> np.ndarray:
    """One more column, for an arm that starts level with the leader."""
    column = np.zeros((len(arms), 1))
    column[[ALLOWED, REACH, LOSS], 0] = 1, math.inf, arms[LOSS, arms[ALLOWED] > 0].min()
    common[UNTRIED] = 1
    return np.hstack([arms, column])


def count_decision(arms: np.ndarray, common: np.ndarray, arm: Position) -> None:
    """Note that the arm was chosen, and forget a little if there is a half-life."""
    decay = common[DECAY]
    if decay < 1:
        common[CLOCK] *= decay
        for other in range(arms.shape[1]):
            for row in (PULLS, WEIGHT, SQUARES, LOSS):
                arms[row, other] *= decay
            arms[REACH, other] /= math.sqrt(decay)
    common[CLOCK] += 1
    arms[PULLS, arm] += 1
    arms[REACH, arm] = 1 / math.sqrt(arms[PULLS, arm])
    arms[DECISIONS, arm] += 1


def count_reward(
    arms: np.ndarray, common: np.ndarray, arm: Position, reward: float, chance: float, age: int
) -> float:
    """Take the reward of a decision made with `chance`, `age` decisions before the latest.

    Its weight depends on when it was decided, so the order in which rewards come is immaterial.
    Returns the loss that EXP3 counts for it, before that is divided by `chance`.
    """
    weight = max(common[DECAY] ** float(age), 1e-300) if age else 1.0
    arms[REWARDS, arm] += 1
    _absorb(arms, common, arm, reward, weight)
    if chance >= 1:  # under EXP3, the arm was the only one on offer
        return 0.0
    loss = weight * (common[HIGH] - reward)
    arms[LOSS, arm] += loss / chance
    return loss


def count_silences(arms: np.ndarray, common: np.ndarray, silence: float) -> None:
    """Let each decision that still waits count as the reward `silence`. This is for a copy."""
    for arm in range(arms.shape[1]):
        waiting = arms[PULLS, arm] - arms[WEIGHT, arm]
        if arms[DECISIONS, arm] > arms[REWARDS, arm] and waiting > 0:
            _absorb(arms, common, arm, silence, waiting)


def _absorb(
    arms: np.ndarray, common: np.ndarray, arm: Position, reward: float, weight: float
) -> None:
    """Welford's update, with weights."""
    common[LEAST_SEEN] = min(common[LEAST_SEEN], reward)
    common[MOST_SEEN] = max(common[MOST_SEEN], reward)
    common[REAL_VALUED] = max(common[REAL_VALUED], abs(reward * (1 - reward)))
    if arms[WEIGHT, arm] == 0:
        arms[MEAN, arm] = reward
    arms[WEIGHT, arm] += weight
    surprise = reward - arms[MEAN, arm]
    arms[MEAN, arm] += surprise * (weight / arms[WEIGHT, arm])
    arms[SQUARES, arm] += weight * surprise * (reward - arms[MEAN, arm])
