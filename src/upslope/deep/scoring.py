"""Playing a policy on the real environment, for a return with an interval."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from upslope.core.errors import UpslopeError
from upslope.core.intervals import Interval, mean_interval
from upslope.core.result import Progress, Result, no_progress, text_table
from upslope.deep.metrics import gave
from upslope.deep.policy import Policy
from upslope.deep.streams import Stream, environment_seeds, generator
from upslope.deep.task import Task
from upslope.envs.copies import LONGEST_EPISODE, Copies, EndlessEpisodeError

_MOST_COPIES = 20
_STEPS_TO_SCORE = 12_000


@dataclass(frozen=True)
class Score:
    """Undiscounted returns of whole episodes, with a 95% interval for their mean."""

    mean_return: float
    """NaN if no episode was played."""
    interval: Interval
    """Student's t."""
    returns: tuple[float, ...] = ()
    """Each episode's."""

    @staticmethod
    def of(returns: list[float]) -> "Score":
        if not returns:
            return Score(np.nan, Interval(-np.inf, np.inf))
        return Score(float(np.mean(returns)), mean_interval(returns), tuple(returns))

    def to_dict(self) -> dict[str, Any]:
        return {"mean_return": self.mean_return, "interval": self.interval}


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """A policy's score when it takes its most likely action, and when it samples."""

    greedy: Score
    """With the most likely action at each step."""
    sampled: Score
    """With actions drawn as in training."""

    @property
    def mean_return(self) -> float:
        """The greedy policy's mean return."""
        return self.greedy.mean_return

    @property
    def interval(self) -> Interval:
        """The 95% interval of `mean_return`."""
        return self.greedy.interval

    def summary(self) -> str:
        scores = {"greedy": self.greedy, "sampled": self.sampled}
        return text_table(
            ["policy", "return", "95% interval", "episodes"],
            [
                (name, f"{s.mean_return:.5g}", s.interval, len(s.returns))
                for name, s in scores.items()
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        episodes = len(self.greedy.returns)
        return self.greedy.to_dict() | {"sampled": self.sampled.to_dict(), "episodes": episodes}


def score(
    policy: Policy, task: Task, episodes: int | None, seed: int, progress: Progress = no_progress
) -> Evaluation:
    """Greedy and sampled play meet the same start states, none of them seeded as in training."""
    if episodes == 0:
        return Evaluation(Score.of([]), Score.of([]))
    if task.judge:
        return task.judge(policy)
    with closing(task.copies(min(episodes or _MOST_COPIES, _MOST_COPIES))) as copies:
        if episodes is None:
            # A trial that is not counted sets the number, so that the results cannot sway it.
            _, length = _play_round(policy, copies, [seed % 2**31], None)
            episodes = int(np.clip(_STEPS_TO_SCORE // length, _MOST_COPIES, 10 * _MOST_COPIES))
        scores = []
        for sample in (False, True):
            returns: list[float] = []
            for found in _play(policy, copies, episodes, generator(seed, Stream.SCORING), sample):
                returns += found
                progress(sample * episodes + len(returns), 2 * episodes, "scoring")
            scores.append(Score.of(returns))
    return Evaluation(*scores)


def reaches(policy: Policy, task: Task, goal: float, random: np.random.Generator) -> bool:
    """Whether the greedy policy's whole interval is as good as `goal`."""
    sign = -1 if policy.settings.minimize else 1

    def reached(*returns: float) -> bool:
        return all(sign * value >= sign * goal for value in returns)

    if task.judge:
        with warnings.catch_warnings(action="ignore"):
            return reached(task.judge(policy).mean_return)
    returns: list[float] = []
    # Two episodes first, since most checks fail.
    for count in (2, _MOST_COPIES - 2):
        with closing(task.copies(count)) as copies:
            try:
                returns += chain.from_iterable(_play(policy, copies, count, random, sample=False))
            except EndlessEpisodeError:
                return False  # an early greedy policy may walk in circles
        if not reached(float(np.mean(returns))):
            return False
    return reached(*mean_interval(returns))


def _play(
    policy: Policy, copies: Copies, episodes: int, random: np.random.Generator, sample: bool
) -> Iterator[list[float]]:
    """Returns, a round at a time. Every episode that starts counts, so short ones gain nothing."""
    seeds = environment_seeds(random, episodes)
    # Where nothing limits an episode, one copy finds an endless one soonest.
    cuts = [
        0,
        *range(copies.count if copies.limit else 1, episodes, copies.count),
        episodes,
    ]
    for first, stop in pairwise(cuts):
        yield _play_round(policy, copies, seeds[first:stop], random if sample else None)[0]


def _play_round(
    policy: Policy, copies: Copies, seeds: list[int], random: np.random.Generator | None
) -> tuple[list[float], int]:
    """An episode for each seed, sampled if there is a `random`: the returns, and the most steps."""
    active, returns = list(range(len(seeds))), [0.0] * len(seeds)
    copies.start(seeds)
    player = policy.player(copies.count)
    for length in range(1, 1 + (copies.limit or LONGEST_EPISODE)):
        noise = None if random is None else policy.agent.draw_noise(random, copies.count)
        if copies.broken(active) is not None:
            raise UpslopeError(f"{gave(copies.spaces.observations.fault)} while being scored.")
        step = copies.step(active, player.act(*copies.columns(), noise).actions)
        for index, reward in zip(active, step.rewards, strict=True):
            returns[index] += reward
        if step.ended:
            active = [index for index in active if index not in step.ended]
        if not active:
            if not np.isfinite(returns).all():
                raise UpslopeError(f"{gave('a NaN or infinite reward')} while being scored.")
            return returns, length
    raise EndlessEpisodeError
