"""The rules for choosing an arm, compiled once for live decisions and for simulation.

A bandit's statistics are two plain arrays, because Numba passes those fastest: `arms` has a row
for each name below and a column for each arm, and `common` holds what the arms share. A rule
gives each arm a score, and the scores become chances. With a context, a model first writes its
prediction into the rows SCORE and VARIANCE.

All that the compiled code calls is in this file: Numba's cache misses edits to other files.
"""

import math

import numpy as np

from upslope.online.compiling import allocation_free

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
    SCORE,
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
(
    UCB,
    KL_UCB,
    THOMPSON,
    EXP3,
    GREEDY,
    ODDS,
    MODEL_UCB,
    MODEL_THOMPSON,
    MODEL_GREEDY,
    MODEL_ODDS,
    SQUARECB,
) = range(11)

Key = np.uint64
"""A random stream's state. Each decision's comes from the seed and its id, so none is stored."""

_NO_NANS = {"nnan", "nsz"}
compiled = allocation_free(fastmath=_NO_NANS)
inlined = allocation_free(fastmath=_NO_NANS, forceinline=True)


def new_statistics(
    count: int, reward_range: tuple[float, float], epsilon: float, half_life: float | None
) -> tuple[np.ndarray, np.ndarray]:
    arms, common = np.zeros((CHANCE + 1, count)), np.zeros(UNTRIED + 1)
    arms[ALLOWED], arms[REACH] = 1, math.inf
    common[[LOW, HIGH]] = reward_range
    common[[LEAST_SEEN, MOST_SEEN]] = math.inf, -math.inf
    common[[EPSILON, DECAY, UNTRIED]] = epsilon, 0.5 ** (1 / (half_life or math.inf)), 1
    return arms, common


def with_new_arm(arms: np.ndarray, common: np.ndarray) -> np.ndarray:
    """One more column, for an arm that starts level with the leader."""
    grown = np.pad(arms, ((0, 0), (0, 1)))
    grown[[ALLOWED, REACH, LOSS], -1] = 1, math.inf, arms[LOSS, arms[ALLOWED] > 0].min()
    common[UNTRIED] = 1
    return grown


@inlined
def choose(
    rule: int, arms: np.ndarray, common: np.ndarray, seed: int, decision: int
) -> tuple[int, float]:
    """Draw an arm, count the decision, and return the arm and its chance.

    Unless that is 1, CHANCE holds every arm's. The Thompson rules' chances depend on their own
    draws, and so are not the rule's.
    """
    key = Key(seed) + _mix(Key(decision))
    if common[UNTRIED]:
        _level_untried(arms, common)
    if rule == UCB:
        _ucb(arms, common)
    elif rule == KL_UCB:
        _kl_ucb(arms, common)
    elif rule in (THOMPSON, MODEL_THOMPSON):
        key = _thompson(rule, arms, common, key)
    elif rule in (GREEDY, ODDS):
        _sample_means(arms, common)
    elif rule == MODEL_UCB:
        for arm in range(arms.shape[1]):
            arms[SCORE, arm] += math.sqrt(arms[VARIANCE, arm])

    if rule in (ODDS, MODEL_ODDS):
        _odds_against_leader(arms, common)
    elif rule == EXP3:
        _exponential_weights(arms, common)
    elif rule == SQUARECB:
        _inverse_gaps(arms, common)
    else:
        arm, is_tied = _leader(arms)
        if not (is_tied or common[EPSILON]):
            count_decision(arms, common, arm)
            return arm, 1.0
        _favour_best(arms)
    if common[EPSILON]:
        _spread_evenly(arms, common[EPSILON])
    arm = _draw(arms, _uniform(key)[0])
    count_decision(arms, common, arm)
    return arm, arms[CHANCE, arm]


@inlined
def count_decision(arms: np.ndarray, common: np.ndarray, arm: int) -> None:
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


@inlined
def learn(
    arms: np.ndarray, common: np.ndarray, arm: int, reward: float, chance: float, age: int
) -> None:
    """Take the reward of a decision made with `chance`, `age` decisions before the latest.

    Its weight depends on when it was decided, so the order in which rewards come is immaterial.
    """
    arms[REWARDS, arm] += 1
    common[LEAST_SEEN] = min(common[LEAST_SEEN], reward)
    common[MOST_SEEN] = max(common[MOST_SEEN], reward)
    common[REAL_VALUED] = max(common[REAL_VALUED], abs(reward * (1 - reward)))
    weight = max(common[DECAY] ** age, 1e-300) if age else 1.0
    if arms[WEIGHT, arm] == 0:
        arms[MEAN, arm] = reward
    arms[WEIGHT, arm] += weight
    surprise = reward - arms[MEAN, arm]
    arms[MEAN, arm] += surprise * (weight / arms[WEIGHT, arm])
    arms[SQUARES, arm] += weight * surprise * (reward - arms[MEAN, arm])
    if chance < 1:  # under EXP3, unless the arm was the only one on offer
        arms[LOSS, arm] += weight * (common[HIGH] - reward) / chance


@allocation_free(fastmath=_NO_NANS, nogil=True)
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
    """Simulate decisions `first` to `last` for each seed, whose statistics are on a leading axis.

    Rewards are yes or no if `noise` is negative, and otherwise normal.
    """
    for run, seed in enumerate(seeds):
        for decision in range(first, last + 1):
            arm, chance = choose(rule, arms[run], common[run], seed, decision)
            key = ~Key(seed) + _mix(Key(decision))
            if noise < 0:
                reward = 1.0 * (_uniform(key)[0] < means[arm])
            else:
                reward = means[arm] + noise * _normal(key)[0]
            learn(arms[run], common[run], arm, reward, chance, 0)


# Scores


@compiled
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


@inlined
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


@compiled
def _kl_ucb(arms: np.ndarray, common: np.ndarray) -> None:
    """KL-UCB (Garivier and Cappé 2011): the largest q with n KL(mean, q) at most log t."""
    budget = math.log(max(common[CLOCK], 2.0))
    for arm in range(arms.shape[1]):
        mean = (arms[MEAN, arm] - common[LOW]) / (common[HIGH] - common[LOW])
        pulls = arms[PULLS, arm]
        arms[SCORE, arm] = kl_upper_bound(mean, budget / pulls) if pulls > 1e-9 else math.inf


@compiled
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


@compiled
def _sample_means(arms: np.ndarray, common: np.ndarray) -> None:
    """Each mean and its variance, with no knowledge of the rewards' scale.

    A few rewards that happen to agree understate the noise. So each arm counts one more that is
    half the span seen away, and is taken to be at least as noisy as the leader.
    """
    doubt = (max(common[MOST_SEEN] - common[LEAST_SEEN], 0.0) / 2) ** 2
    for arm in range(arms.shape[1]):
        arms[SCORE, arm] = arms[MEAN, arm]
        arms[VARIANCE, arm] = (arms[SQUARES, arm] + doubt) / max(arms[WEIGHT, arm], 1.0)
    leader_noise = arms[VARIANCE, _leader(arms)[0]]
    for arm in range(arms.shape[1]):
        noise = max(arms[VARIANCE, arm], leader_noise)
        arms[VARIANCE, arm] = noise / max(arms[WEIGHT, arm], 0.1)


@compiled
def _thompson(rule: int, arms: np.ndarray, common: np.ndarray, key: Key) -> Key:
    """A draw from each arm's posterior: Beta while rewards are yes or no, otherwise normal."""
    if rule == THOMPSON and not common[REAL_VALUED]:
        for arm in range(arms.shape[1]):
            wins = arms[WEIGHT, arm] * arms[MEAN, arm]
            yes, key = _gamma(1 + wins, key)
            no, key = _gamma(1 + arms[WEIGHT, arm] - wins, key)
            arms[SCORE, arm] = yes / (yes + no)
        return key
    if rule == THOMPSON:
        _sample_means(arms, common)
    for arm in range(arms.shape[1]):
        draw, key = _normal(key)
        arms[SCORE, arm] += draw * math.sqrt(arms[VARIANCE, arm])
    return key


# From scores to chances


@inlined
def _leader(arms: np.ndarray) -> tuple[np.uint64, bool]:
    """The first allowed arm with the best score, and whether another ties with it."""
    leader, best, second = 0, -math.inf, -math.inf
    for arm in range(arms.shape[1]):
        score = arms[SCORE, arm] if arms[ALLOWED, arm] else -math.inf
        second = max(second, min(score, best))
        if score > best:
            leader, best = arm, score
    return np.uint64(leader), second == best  # Numba checks a signed index for wrapping around


@inlined
def _normalise(arms: np.ndarray) -> None:
    total = 0.0
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] *= arms[ALLOWED, arm]
        total += arms[CHANCE, arm]
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] /= total


@compiled
def _favour_best(arms: np.ndarray) -> None:
    best = arms[SCORE, _leader(arms)[0]]
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] = arms[SCORE, arm] == best
    _normalise(arms)


@compiled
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
        floor = (1 / (1 + arms[WEIGHT, arm]) ** 3 + 0.1 / (1 + common[CLOCK])) / count
        arms[CHANCE, arm] = max(beats / (1 - beats), floor)
    _normalise(arms)


@compiled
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


@compiled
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


@compiled
def _spread_evenly(arms: np.ndarray, share: float) -> None:
    each = share / _count_allowed(arms)
    for arm in range(arms.shape[1]):
        arms[CHANCE, arm] = (1 - share) * arms[CHANCE, arm] + each * arms[ALLOWED, arm]


@inlined
def _count_allowed(arms: np.ndarray) -> float:
    count = 0.0
    for arm in range(arms.shape[1]):
        count += arms[ALLOWED, arm]
    return count


@inlined
def _draw(arms: np.ndarray, uniform: float) -> np.uint64:
    drawn = 0
    for arm in range(arms.shape[1]):
        if arms[CHANCE, arm] > 0 and uniform >= 0:
            drawn = arm
        uniform -= arms[CHANCE, arm]
    return np.uint64(drawn)


# Random numbers. A NumPy generator would cost more to pass in than a whole decision.


@compiled
def _mix(key: Key) -> Key:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    key = (key ^ (key >> Key(30))) * Key(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> Key(27))) * Key(0x94D049BB133111EB)
    return key ^ (key >> Key(31))


@compiled
def _uniform(key: Key) -> tuple[float, Key]:
    key += Key(0x9E3779B97F4A7C15)
    return float(_mix(key) >> Key(11)) * 2.0**-53, key


@compiled
def _normal(key: Key) -> tuple[float, Key]:
    """Marsaglia's polar method."""
    while True:
        x, key = _uniform(key)
        y, key = _uniform(key)
        square = (2 * x - 1) ** 2 + (2 * y - 1) ** 2
        if 0 < square < 1:
            return (2 * x - 1) * math.sqrt(-2 * math.log(square) / square), key


@compiled
def _gamma(shape: float, key: Key) -> tuple[float, Key]:
    """Marsaglia and Tsang's method, for a shape of at least 1."""
    mode = shape - 1 / 3
    while True:
        x, key = _normal(key)
        u, key = _uniform(key)
        cube = (1 + x / math.sqrt(9 * mode)) ** 3
        if cube > 0 and (
            u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + mode * (1 - cube + math.log(cube))
        ):
            return mode * cube, key
