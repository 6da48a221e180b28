"""The policy to be judged, applied to a log beside a model of the rewards."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upslope.bandits.contexts import Predictor
from upslope.bandits.kernel import KernelModel
from upslope.bandits.learner import Arm
from upslope.core.errors import InputError, check_number
from upslope.core.result import Progress
from upslope.online.columns import Example, clean

if TYPE_CHECKING:
    from upslope.bandits.logs import Log

Policy = Arm | Mapping[Arm, float] | Callable[[Any], Arm | Mapping[Arm, float]]
BLOCK_CELLS, BLOCK_ROWS = 2**21, 2000


class Block(NamedTuple):
    """Rows of a log; by [row, arm], the target's probabilities and the model's rewards."""

    rows: slice
    targets: np.ndarray
    expected: np.ndarray


class RewardModel:
    """Each arm's expected reward from the rows given so far. Called, it names the best arm."""

    def __init__(self, log: "Log", minimize: bool) -> None:
        self._arms, self._sign = log.arms, -1.0 if minimize else 1.0
        self._predictor = None if log.contexts is None else Predictor(KernelModel, len(log.arms))
        self._sums, self._counts = np.zeros((2, len(log.arms)))
        self._guess = float(log.rewards.mean())  # for the first row alone

    def __call__(self, context: Any = None) -> Arm:
        expected = self.expected([{} if context is None else clean(context)])
        return self._arms[int(self.greedy(expected, np.ones(expected.shape, bool)).argmax())]

    def expected(self, contexts: list[Example]) -> np.ndarray:
        """By [row, arm], with one row for all if there is no model of contexts."""
        if (predictor := self._predictor) is not None and predictor.refits:
            return np.array([predictor.expected_rewards(predictor.row(x)) for x in contexts])
        overall = self._sums.sum() / self._counts.sum() if self._counts.any() else self._guess
        return ((self._sums + overall) / (self._counts + 1))[None]

    def greedy(self, expected: np.ndarray, offered: np.ndarray) -> np.ndarray:
        best = np.where(offered, self._sign * expected, -np.inf).argmax(axis=1)
        return (best[:, None] == np.arange(len(self._arms))).astype(float)

    def learn(self, contexts: list[Example], actions: np.ndarray, rewards: np.ndarray) -> None:
        self._sums += np.bincount(actions, rewards, len(self._arms))
        self._counts += np.bincount(actions, minlength=len(self._arms))
        if (predictor := self._predictor) is not None:
            for x, arm, reward in zip(contexts, actions.tolist(), rewards.tolist(), strict=True):
                predictor.learn(predictor.row(x), arm, reward, decision=0, latest=0)


def apply_policy(
    log: "Log", policy: Policy, model: RewardModel, progress: Progress
) -> Iterator[Block]:
    """Walk the log in blocks, so that the model of each has seen only earlier rows.

    To "learn" is to fit on the first half, and judge the resulting policy on the second.
    """
    count, is_learned = len(log.actions), policy == "learn"
    fixed = None if is_learned or callable(policy) else _fixed(policy, log.arms)
    last_to_learn = count // 2 if is_learned else count
    most_rows = BLOCK_ROWS if log.contexts else max(BLOCK_CELLS // len(log.arms), 1)
    source, start = iter(log.contexts() if log.contexts else ()), 0
    while start < count:
        is_learning = start < last_to_learn
        stop = min(start + min(start // 8 + 1, most_rows), last_to_learn if is_learning else count)
        rows, shape = slice(start, stop), (stop - start, len(log.arms))
        contexts = list(islice(source, stop - start))
        if not (is_learned and is_learning):
            offered = np.ones(shape, bool) if log.chances is None else ~np.isnan(log.chances[rows])
            expected = model.expected(contexts)
            if callable(policy):
                answers = map(policy, contexts or [{}] * shape[0])
                targets = np.array([_distribution(answer, log.arms) for answer in answers])
            else:
                targets = model.greedy(expected, offered) if fixed is None else fixed
            yield Block(rows, targets * offered, np.broadcast_to(expected, shape))
        if is_learning:
            model.learn(contexts, log.actions[rows], log.rewards[rows])
        progress(stop, count, f"{stop:,} rows")
        start = stop


def _fixed(policy: Any, arms: list[Arm]) -> np.ndarray:
    return np.full(len(arms), 1 / len(arms)) if policy == "uniform" else _distribution(policy, arms)


def _distribution(answer: Any, arms: list[Arm]) -> np.ndarray:
    chances = np.zeros(len(arms))
    for arm, chance in answer.items() if isinstance(answer, Mapping) else [(answer, 1.0)]:
        if check_number(f"The policy's probability of {arm!r}", chance, 0, 1):
            chances[_position(arm, arms)] += chance
    if abs(chances.sum() - 1) > 1e-4:
        raise InputError(f"The policy's probabilities sum to {chances.sum():g}, not to 1.")
    return chances


def _position(arm: Any, arms: list[Arm]) -> int:
    """A table's arms are text and a flag's value is text, whatever they were meant as."""
    if arm in arms:
        return arms.index(arm)
    names = list(map(str, arms))
    if str(arm) in names:
        return names.index(str(arm))
    with suppress(ValueError, TypeError):
        return list(map(float, arms)).index(float(arm))
    known = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    raise InputError(
        f"The log never takes the action {arm!r}, so it says nothing about that policy. "
        f"Give uniform, learn or one of: {known}."
    )
