"""The rules for choosing an arm, written once for live decisions and for simulation.

A rule gives each arm a score, and the scores become chances. With a context, a model has already
written its prediction into the rows SCORE and VARIANCE.

The functions are plain Python, which `tiers` also compiles with upslope.core.compiling. They
allocate nothing, and must give the same bits both ways: write x * x, since Numba and Python round
whole powers differently.
"""

import math
from typing import NamedTuple

import numpy as np

from upslope.bandits import draws
from upslope.bandits.draws import Key
from upslope.bandits.tallies import (
    ALLOWED,
    BONUS,
    BONUS_UNTIL,
    CHANCE,
    CLOCK,
    EPSILON,
    HIGH,
    LEAST_SEEN,
    LOSS,
    LOW,
    MEAN,
    MOST_SEEN,
    PULLS,
    REACH,
    REAL_VALUED,
    SCORE,
    SQUARES,
    UNTRIED,
    VARIANCE,
    WEIGHT,
    count_decision,
    count_reward,
)

UCB, KL_UCB, THOMPSON, EXP3, GREEDY, ODDS = range(6)
MODEL_UCB, MODEL_THOMPSON, MODEL_GREEDY, MODEL_ODDS, SQUARECB = range(100, 105)


class Rule(NamedTuple):
    """What a rule's name stands for.

    Attributes:
        plain: Its number in `choose` for a decision without a context, if it has such a form.
        contextual: The same for a decision with one.
        needs_range: Whether rewards must lie in a stated range.
        knows_probability: False if its scores are random, so that its chances are not the rule's.
    """

    plain: int | None
    contextual: int | None
    needs_range: bool = False
    knows_probability: bool = True


RULES = {
    "auto": Rule(ODDS, MODEL_ODDS),
    "ucb": Rule(UCB, MODEL_UCB, needs_range=True),
    "kl-ucb": Rule(KL_UCB, None, needs_range=True),
    "thompson": Rule(THOMPSON, MODEL_THOMPSON, knows_probability=False),
    "exp3": Rule(EXP3, None, needs_range=True),
    "epsilon-greedy": Rule(GREEDY, MODEL_GREEDY),
    "linucb": Rule(None, MODEL_UCB),
    "linear-thompson": Rule(None, MODEL_THOMPSON, knows_probability=False),
    "squarecb": Rule(None, SQUARECB),
}


def choose(
    rule: int, arms: np.ndarray, common: np.ndarray, seed: int, decision: int
) -> tuple[int, float]:
    """Draw an arm, count the decision, and return the arm and its chance.

    Unless that is 1, CHANCE holds every arm's.
    """
    key = draws.key_for(seed, decision)
    if common[UNTRIED]:
        _level_untried(arms, common)

    if rule == UCB:
        _ucb(arms, common)
    elif rule == KL_UCB:
        _kl_ucb(arms, common)
    elif rule == THOMPSON and not common[REAL_VALUED]:
        key = _beta_draws(arms, key)
    elif rule in (THOMPSON, GREEDY, ODDS):
        _sample_means(arms, common)
    elif rule == MODEL_UCB:
        _add_standard_errors(arms)
    if rule == MODEL_THOMPSON or (rule == THOMPSON and common[REAL_VALUED]):
        key = _add_normal_draws(arms, key)

    if rule in (ODDS, MODEL_ODDS):
        _odds_against_leader(arms, common)
    elif rule == EXP3:
        _exponential_weights(arms, common)
    elif rule == SQUARECB:
        _inverse_gaps(arms, common)
    else:  # the best score wins
        arm, is_tied = _leader(arms)
        if not (is_tied or common[EPSILON]):
            count_decision(arms, common, arm)
            return int(arm), 1.0
        _favour_best(arms)

    if common[EPSILON]:
        _spread_evenly(arms, common[EPSILON])
    arm = _draw(arms, draws.uniform(key)[0])
    count_decision(arms, common, arm)
    return int(arm), float(arms[CHANCE, arm])


def play(
    rule: int,
    arms: np.ndarray,
    common: np.ndarray,
    seeds: np.ndarray,
    means: np.ndarray,
    noise: float,
    first: int,
    last: int,
) -> None:
    """Simulate decisions `first` to `last` for each seed, whose tallies are on a leading axis.

    Rewards are yes or no if `noise` is negative, and otherwise normal.
    """
    for run, seed in enumerate(seeds):
        for decision in range(first, last + 1):
            arm, chance = choose(rule, arms[run], common[run], seed, decision)
            key = draws.key_for(~seed, decision)
            if noise < 0:
                reward = 1.0 * (draws.uniform(key)[0] < means[np.uint64(arm)])
            else:
                reward = means[np.uint64(arm)] + noise * draws.normal(key)[0]
            count_reward(arms[run], common[run], np.uint64(arm), reward, chance, 0)


# Scores


def _level_untried(arms: np.ndarray, common: np.ndarray) -> None:
    """Until its first reward an arm ties with the best, which gets it a share and not all."""
    best, untried = -math.inf, 0
    for arm in range(arms.shape[1]):
        if arms[WEIGHT, arm] > 0 and arms[ALLOWED, arm]:
            best = max(best, arms[MEAN, arm])
    for arm in range(arms.shape[1]):
        if arms[WEIGHT, arm] == 0:
            arms[MEAN, arm] = best if best > -math.inf else common[LOW]
            untried = 1
    common[UNTRIED] = untried


def _ucb(arms: np.ndarray, common: np.ndarray) -> None:
    """UCB1 (Auer, Cesa-Bianchi and Fischer 2002): mean + range × sqrt(2 log t / n).

    Decisions that await their reward count in n, so that a burst of them spreads. The logarithm
    is slow, so it is taken a thousandth ahead and kept.
    """
    if common[CLOCK] >= common[BONUS_UNTIL]:
        common[BONUS_UNTIL] = until = 1.001 * max(common[CLOCK], 2.0)
        common[BONUS] = (common[HIGH] - common[LOW]) * math.sqrt(2 * math.log(until))
    bonus = common[BONUS]
    for arm in range(arms.shape[1]):
        arms[SCORE, arm] = arms[MEAN, arm] + bonus * arms[REACH, arm]


def _kl_ucb(arms: np.ndarray, common: np.ndarray) -> None:
    """KL-UCB (Garivier and Cappé 2011): the largest q with n KL(mean, q) at most log t."""
    budget = math.log(max(common[CLOCK], 2.0))
    for arm in range(arms.shape[1]):
        mean = (arms[MEAN, arm] - common[LOW]) / (common[HIGH] - common[LOW])
        pulls = arms[PULLS, arm]
        arms[SCORE, arm] = kl_upper_bound(mean, budget / pulls) if pulls > 1e-9 else math.inf


def kl_upper_bound(mean: float, divergence: float) -> float:
    """The q above `mean` with KL(mean, q) = `divergence`, by Newton's method from above."""
    p = min(max(mean, 1e-12), 1 - 1e-12)
    level = divergence - p * math.log(p) - (1 - p) * math.log(1 - p)
    q = min(p + math.sqrt(divergence / 2), 1 - math.exp(-level / (1 - p)))
    while q < 1 - 1e-12:
        step = (level + p * math.log(q) + (1 - p) * math.log(1 - q)) * q * (1 - q) / (p - q)
        q -= step
        if not step > 1e-6:
            break
    return q


def _sample_means(arms: np.ndarray, common: np.ndarray) -> None:
    """Each mean and its variance, with no knowledge of the rewards' scale.

    A few rewards that happen to agree understate the noise. So each arm counts one more that is
    half the span seen away, and is taken to be at least as noisy as the leader.
    """
    span = max(common[MOST_SEEN] - common[LEAST_SEEN], 0.0)
    doubt = span * span / 4
    for arm in range(arms.shape[1]):
        arms[SCORE, arm] = arms[MEAN, arm]
        arms[VARIANCE, arm] = (arms[SQUARES, arm] + doubt) / max(arms[WEIGHT, arm], 1.0)
    leader_noise = arms[VARIANCE, _leader(arms)[0]]
    for arm in range(arms.shape[1]):
        noise = max(arms[VARIANCE, arm], leader_noise)
        arms[VARIANCE, arm] = noise / max(arms[WEIGHT, arm], 0.1)


def _beta_draws(arms: np.ndarray, key: Key) -> Key:
    """Thompson sampling for rewards that are yes or no: a draw from each arm's posterior."""
    for arm in range(arms.shape[1]):
        wins = arms[WEIGHT, arm] * arms[MEAN, arm]
        yes, key = draws.gamma(1 + wins, key)
        no, key = draws.gamma(1 + arms[WEIGHT, arm] - wins, key)
        arms[SCORE, arm] = yes / (yes + no)
    return key


def _add_normal_draws(arms: np.ndarray, key: Key) -> Key:
    for arm in range(arms.shape[1]):
        draw, key = draws.normal(key)
        arms[SCORE, arm] += draw * math.sqrt(arms[VARIANCE, arm])
    return key


def _add_standard_errors(arms: np.ndarray) -> None:
    for arm in range(arms.shape[1]):
        arms[SCORE, arm] += math.sqrt(arms[VARIANCE, arm])


# From scores to chances


def _leader(arms: np.ndarray) -> tuple[np.uint64, bool]:
    """The first allowed arm with the best score, and whether another ties with it."""
    leader, best, second = 0, -math.inf, -math.inf
    for arm in range(arms.shape[1]):
        score = arms[SCORE, arm] if arms[ALLOWED, arm] else -math.inf
        second = max(second, min(score, best))
        if score > best:
            leader, best = arm, score
    return np.uint64(leader), second == best


def _normalise(arms: np.ndarray) -> None:
    total = 0.0
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] *= arms[ALLOWED, arm]
        total += arms[CHANCE, arm]
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] /= total


def _favour_best(arms: np.ndarray) -> None:
    best = arms[SCORE, _leader(arms)[0]]
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] = arms[SCORE, arm] == best
    _normalise(arms)


def _odds_against_leader(arms: np.ndarray, common: np.ndarray) -> None:
    """Each arm in proportion to the odds that it beats the leader, if scores are normal.

    For two arms this is Thompson sampling, and unlike that it has a closed form for any number.
    A floor keeps every chance positive, and gives each arm about t^(1/4) of t decisions.
    """
    leader, count = _leader(arms)[0], _count_allowed(arms)
    for arm in range(arms.shape[1]):
        gap = arms[SCORE, leader] - arms[SCORE, arm]
        spread = math.sqrt(2 * (arms[VARIANCE, leader] + arms[VARIANCE, arm]))
        beats = math.erfc(gap / spread) / 2 if gap > 0 else 0.5
        tries = 1 + arms[WEIGHT, arm]
        floor = (1 / (tries * tries * tries) + 0.1 / (1 + common[CLOCK])) / count
        arms[CHANCE, arm] = max(beats / (1 - beats), floor)
    _normalise(arms)


def _exponential_weights(arms: np.ndarray, common: np.ndarray) -> None:
    """EXP3 on losses, at the rate sqrt(log K / (t K)) (Bubeck and Cesa-Bianchi 2012)."""
    count = _count_allowed(arms)
    rate = math.sqrt(math.log(count) / ((common[CLOCK] + 1) * count))
    for arm in range(arms.shape[1]):
        arms[SCORE, arm] = -rate * arms[LOSS, arm] / (common[HIGH] - common[LOW])
    best = arms[SCORE, _leader(arms)[0]]
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] = math.exp(min(max(arms[SCORE, arm] - best, -30.0), 0.0))
    _normalise(arms)


def _inverse_gaps(arms: np.ndarray, common: np.ndarray) -> None:
    """SquareCB (Foster and Rakhlin 2020): 1 / (K + γ gap), and the rest to the leaders."""
    best, count = arms[SCORE, _leader(arms)[0]], _count_allowed(arms)
    greed = 3 * math.sqrt(count * common[CLOCK])
    _favour_best(arms)
    rest = 1.0
    for arm in range(arms.shape[1]):
        arms[SCORE, arm] = arms[ALLOWED, arm] / (count + greed * abs(best - arms[SCORE, arm]))
        rest -= arms[SCORE, arm]
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] = arms[SCORE, arm] + max(rest, 0.0) * arms[CHANCE, arm]


def _spread_evenly(arms: np.ndarray, share: float) -> None:
    each = share / _count_allowed(arms)
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] = (1 - share) * arms[CHANCE, arm] + each * arms[ALLOWED, arm]


def _count_allowed(arms: np.ndarray) -> float:
    count = 0.0
    for arm in range(arms.shape[1]):
        count += arms[ALLOWED, arm]
    return count


def _draw(arms: np.ndarray, uniform: float) -> np.uint64:
    drawn = 0
    for arm in range(arms.shape[1]):
        if arms[CHANCE, arm] > 0 and uniform >= 0:
            drawn = arm
        uniform -= arms[CHANCE, arm]
    return np.uint64(drawn)
