"""The policy to be judged, applied to a log beside a model of the rewards."""

import unicodedata
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from upslope.bandits.learner import Arm, some_names
from upslope.bandits.logs import Log
from upslope.core.errors import InputError, check_number
from upslope.core.result import Progress
from upslope.online.cleaning import Example, clean

Policy = Arm | Mapping[Arm, float] | Callable[[Any], Arm | Mapping[Arm, float]]
BLOCK_CELLS, BLOCK_ROWS = 2**21, 2000


class Block(NamedTuple):
    """Rows of a log; by [row, arm], the target's probabilities and the model's rewards.

    Either has a single row if it is the same for all.
    """

    rows: slice
    targets: np.ndarray
    expected: np.ndarray


class RewardModel:
    """Each arm's expected reward from the rows given so far. Called, it names the best arm."""

    def __init__(self, log: Log, minimize: bool) -> None:
        self._arms, self._sign = log.arms, -1.0 if minimize else 1.0
        self._predictor = None
        if log.contexts is not None:
            from upslope.bandits.contexts import Predictor  # which loads Numba

            self._predictor = Predictor(len(log.arms), is_linear=False)
        self._sums, self._counts = np.zeros((2, len(log.arms)))
        self._guess = float(log.rewards.mean())  # for the first row alone

    def __call__(self, context: Any = None) -> Arm:
        expected = self.expected([{} if context is None else clean(context)])
        return self._arms[int(self.greedy(expected).argmax())]

    def expected(self, contexts: list[Example]) -> np.ndarray:
        """By [row, arm], with one row for all if there is no model of contexts."""
        if (predictor := self._predictor) is not None and predictor.refits:
            return predictor.expected_rewards(contexts)
        overall = self._sums.sum() / self._counts.sum() if self._counts.any() else self._guess
        return ((self._sums + overall) / (self._counts + 1))[None]

    def greedy(self, expected: np.ndarray, offered: np.ndarray | bool = True) -> np.ndarray:
        """By [row, arm], 1 for the best arm on offer."""
        best = np.where(offered, self._sign * expected, -np.inf).argmax(axis=1)
        return (best[:, None] == np.arange(len(self._arms))).astype(float)

    def learn(self, contexts: list[Example], actions: np.ndarray, rewards: np.ndarray) -> None:
        """Take some rows of the log."""
        self._sums += np.bincount(actions, rewards, len(self._arms))
        self._counts += np.bincount(actions, minlength=len(self._arms))
        if (predictor := self._predictor) is not None:
            for x, arm, reward in zip(contexts, actions.tolist(), rewards.tolist(), strict=True):
                predictor.learn(predictor.row(x), arm, reward, decision=0, latest=0)


def apply_policy(
    log: Log, policy: Policy, model: RewardModel, progress: Progress
) -> Iterator[Block]:
    """Walk the log in blocks, so that the model of each has seen only earlier rows.

    To "learn" is to fit on the first half, and judge the resulting policy on the second.
    """
    count, is_learned = len(log.actions), policy == "learn"
    names = _ArmNames(log.arms)
    fixed = None if is_learned or callable(policy) else names.fixed_policy(policy)[None]
    last_to_learn = count // 2 if is_learned else count
    source = iter(log.contexts() if log.contexts else ())
    for rows in _block_rows(log, last_to_learn, callable(policy)):
        size, is_learning = rows.stop - rows.start, rows.start < last_to_learn
        contexts = list(islice(source, size))
        if not (is_learned and is_learning):
            offered = True if log.chances is None else ~np.isnan(log.chances[rows])
            expected = model.expected(contexts)
            if callable(policy):
                answers = map(policy, contexts or [{}] * size)
                targets = np.array([names.distribution(answer) for answer in answers])
            else:
                targets = model.greedy(expected, offered) if fixed is None else fixed
            yield Block(rows, targets * offered, expected)
        if is_learning:
            model.learn(contexts, log.actions[rows], log.rewards[rows])
        progress(rows.stop, count, f"{rows.stop:,} rows")


def _block_rows(log: Log, boundary: int, asks_each_row: bool) -> Iterator[slice]:
    """Blocks that grow with what the model has seen, and do not cross `boundary`."""
    count, start = len(log.actions), 0
    most = BLOCK_ROWS if log.contexts else count
    if log.contexts or log.chances is not None or asks_each_row:
        most = min(most, BLOCK_CELLS // len(log.arms))
    while start < count:
        stop = min(start + min(start // 8 + 1, most), boundary if start < boundary else count)
        yield slice(start, stop)
        start = stop


class _ArmNames:
    """A table's arms are text and a flag's value is text, whatever they were meant as."""

    def __init__(self, arms: list[Arm]) -> None:
        self._arms = arms
        self._positions: dict[Any, int] = {}
        for spell in (lambda arm: arm, _as_text, _as_number):  # an exact match comes first
            for position, arm in enumerate(arms):
                self._positions.setdefault(spell(arm), position)

    def fixed_policy(self, policy: Any) -> np.ndarray:
        count = len(self._arms)
        return np.full(count, 1 / count) if policy == "uniform" else self.distribution(policy)

    def distribution(self, answer: Any) -> np.ndarray:
        chances = np.zeros(len(self._arms))
        for arm, chance in answer.items() if isinstance(answer, Mapping) else [(answer, 1.0)]:
            if check_number(f"The policy's probability of {arm!r}", chance, 0, 1):
                chances[self._position(arm)] += chance
        if abs(chances.sum() - 1) > 1e-4:
            raise InputError(f"The policy's probabilities sum to {chances.sum():g}, not to 1.")
        return chances

    def _position(self, arm: Any) -> int:
        if isinstance(arm, Hashable):
            for spelling in (arm, _as_text(arm), _as_number(arm)):
                if spelling in self._positions:
                    return self._positions[spelling]
        raise InputError(
            f"The log never takes the action {arm!r}, so it says nothing about that policy. "
            f"Give uniform, learn or one of: {some_names(self._arms)}."
        )


def _as_text(arm: Any) -> str:
    return unicodedata.normalize("NFC", str(arm).strip())


def _as_number(arm: Any) -> Any:
    with suppress(ValueError, TypeError):
        return float(arm)
    return arm
