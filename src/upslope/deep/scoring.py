"""Playing a policy on the real environment, for a return with an interval."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Score:
    """Undiscounted returns of whole episodes, with a 95% interval for their mean."""

    mean_return: float
    interval: Interval
    returns: tuple[float, ...] = ()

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
    sampled: Score

    @property
    def mean_return(self) -> float:
        return self.greedy.mean_return

    @property
    def interval(self) -> Interval:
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
    policy: Policy, task: Task, episodes: int, seed: int, progress: Progress = no_progress
) -> Evaluation:
    """Greedy and sampled play meet the same start states, none of them seeded as in training."""

    def scored(sample: bool) -> Score:
        def played(done: int) -> None:
            progress(sample * episodes + done, 2 * episodes, "scoring")

        return Score.of(
            play(policy, task, episodes, generator(seed, Stream.SCORING), sample, played)
        )

    return Evaluation(scored(sample=False), scored(sample=True))


def play(
    policy: Policy,
    task: Task,
    episodes: int,
    random: np.random.Generator,
    sample: bool = False,
    played: Callable[[int], None] = lambda done: None,
) -> list[float]:
    """Returns of whole episodes. Every one that starts is counted, so short ones are not favoured."""
    seeds = environment_seeds(random, episodes)
    returns: list[float] = []
    if not episodes:
        return returns
    with closing(Copies(task.make, min(episodes, _MOST_COPIES), task.spaces)) as copies:
        while len(returns) < episodes:
            played(len(returns))
            # Where nothing limits an episode, one copy finds an endless one soonest.
            count = _MOST_COPIES if returns or task.limit else 1
            returns += _play_round(
                policy, copies, seeds[len(returns) :][:count], random if sample else None
            )
    return returns


def _play_round(
    policy: Policy, copies: Copies, seeds: list[int], random: np.random.Generator | None
) -> list[float]:
    active, returns = list(range(len(seeds))), [0.0] * len(seeds)
    for index, seed in enumerate(seeds):
        copies.reset(index, seed)
    for _ in range(copies.limit or LONGEST_EPISODE):
        noise = None if random is None else policy.agent.draw_noise(random, len(copies.envs))
        if copies.broken(active) is not None:
            raise UpslopeError(f"{gave(copies.spaces.observations.fault)} while being scored.")
        step = copies.step(active, policy.decide(*copies.columns(), noise))
        for index, reward in zip(active, step.rewards, strict=True):
            returns[index] += reward
        if step.ended:
            active = [index for index in active if index not in step.ended]
        if not active:
            if not np.isfinite(returns).all():
                raise UpslopeError(f"{gave('a NaN or infinite reward')} while being scored.")
            return returns
    raise EndlessEpisodeError


def reaches(policy: Policy, task: Task, goal: float, random: np.random.Generator) -> bool:
    """Whether the greedy policy's whole interval is at or above `goal`. Two episodes screen it."""
    try:
        return (
            np.mean(play(policy, task, 2, random)) >= goal
            and Score.of(play(policy, task, _MOST_COPIES, random)).interval.low >= goal
        )
    except EndlessEpisodeError:
        return False  # an early greedy policy may walk in circles
