"""What each update reports, and the running account of episodes that is kept from it."""

import math
from typing import Any, NamedTuple

import numpy as np

from upslope.deep.networks import Array
from upslope.deep.rollout import Rollout
from upslope.envs.spaces import Spaces

RECENT_EPISODES = 50
LIVE, ENDED, BAD_OBSERVATION, NO_ACTION, MASKED = 1, 2, 4, 8, 16


class Metrics(NamedTuple):
    """One update: a row of metrics.csv, and what a callback is given."""

    update: int
    """Its number, from 1."""
    steps: int
    """Environment steps so far."""
    seconds: float
    """Spent on training so far."""
    episodes: int
    """Episodes finished so far."""
    mean_return: float
    """Over the latest 50 training episodes, whose actions are sampled. NaN until one ends."""
    return_error: float
    """The standard error of `mean_return`."""
    mean_length: float
    """The steps in one of those episodes."""
    entropy: float
    """Of the policy. This and `kl` are measured on the last minibatch, before its step."""
    kl: float
    """How far the policy moved on this batch. 0 if there was only one gradient step."""
    explained_variance: float
    """The share of its targets' variance that the critic foresaw."""


class Report(NamedTuple):
    """The part of a rollout and its update that the host needs, for one update or a stack."""

    rewards: Array
    flags: Array
    """[T, E] bytes of the bits above; all 0 where a step is not live."""
    diagnostics: Array
    """Entropy, KL, explained variance, and a number that is finite if all weights are."""

    @staticmethod
    def of(spaces: Spaces, rollout: Rollout, diagnostics: Array) -> "Report":
        xp, masks = rollout.live.__array_namespace__(), rollout.masks
        before, after = (
            spaces.observations.holds(xp.moveaxis(raw, 0, -1))
            for raw in (rollout.observations, rollout.next_observations)
        )
        # What follows termination is never read, so an environment may show anything there.
        flags = (
            LIVE
            + ENDED * rollout.ended
            + BAD_OBSERVATION * ~(before & (after | rollout.terminated))
        )
        if masks is not None:
            flags += NO_ACTION * ~spaces.actions.mask_by_choice(masks).any(1).all(
                0
            ) + MASKED * ~masks.all(0)
        rewards = xp.where(rollout.live, rollout.rewards, 0)
        return Report(rewards, (flags * rollout.live).astype(np.uint8), diagnostics)

    @staticmethod
    def blank(updates: int, length: int, envs: int) -> "Report":
        rewards = np.zeros((updates, length, envs), np.float32)
        return Report(rewards, rewards.astype(np.uint8), np.zeros((updates, 4), np.float32))

    def has(self, flag: int) -> np.ndarray:
        return self.flags & flag > 0

    def first_fault(self, spaces: Spaces, steps_before: int) -> tuple[int, str] | None:
        """The first update of the stack that went wrong, and at which step and why."""
        diverged = np.zeros(self.flags.shape, bool)
        diverged[:, -1, -1] = ~np.isfinite(self.diagnostics[:, 3])
        causes = {
            gave(spaces.observations.fault): self.has(BAD_OBSERVATION),
            gave("a NaN or infinite reward"): ~np.isfinite(self.rewards),
            gave("an action mask that allows no action"): self.has(NO_ACTION),
            "The loss diverged (try a lower lr)": diverged,
        }
        found = {cause: int(where.argmax()) for cause, where in causes.items() if where.any()}
        if not found:
            return None
        cause = min(found, key=found.__getitem__)
        step = steps_before + np.count_nonzero(self.flags.ravel()[: found[cause] + 1])
        return found[cause] // self.flags[0].size, f"{cause} at step {step:,}."


def gave(fault: str) -> str:
    return f"The environment gave {fault}"


class Tally(NamedTuple):
    """The account of a run so far. It is saved with the run, so every part is an array."""

    updates: Any
    steps: Any
    seconds: Any
    episodes: Any
    under_way: np.ndarray
    """[2, E]: the return and length of each copy's unfinished episode."""
    recent: np.ndarray
    """[2, at most RECENT_EPISODES]: those of the latest finished ones."""
    extremes: np.ndarray
    """The lowest and highest return."""
    masked: Any

    @staticmethod
    def initial(envs: int) -> "Tally":
        extremes = np.array([math.inf, -math.inf])
        return Tally(0, 0, 0.0, 0, np.zeros((2, envs)), np.zeros((2, 0)), extremes, False)

    @property
    def no_signal(self) -> bool:
        """Whether every episode had one and the same return."""
        return bool(self.episodes >= 2 and self.extremes[0] == self.extremes[1])

    def add(self, report: Report, seconds: float) -> tuple["Tally", list[Metrics]]:
        """Take in a stack of updates that ended `seconds` into the run."""
        finished, under_way = _finished_episodes(report, self.under_way)
        known = np.concatenate([self.recent, finished], axis=1)
        new_episodes = report.has(ENDED).sum((1, 2)).cumsum()
        steps = self.steps + report.has(LIVE).sum((1, 2)).cumsum()
        columns = (
            self.updates + 1 + np.arange(len(steps)),
            steps,
            np.linspace(self.seconds, seconds, len(steps) + 1)[1:],
            self.episodes + new_episodes,
            *_recent_means(known, self.recent.shape[1] + new_episodes),
            *report.diagnostics.T[:3],
        )
        rows = list(map(Metrics, *(column.tolist() for column in columns)))
        low, high = self.extremes
        extremes = np.array([finished[0].min(initial=low), finished[0].max(initial=high)])
        masked = bool(self.masked or report.has(MASKED).any())
        return Tally(*rows[-1][:4], under_way, known[:, -RECENT_EPISODES:], extremes, masked), rows


def _finished_episodes(report: Report, under_way: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The [return, length] of episodes that ended, in order of ending, and of those left."""
    envs = report.flags.shape[-1]
    # A row per copy: what it carried in, then its steps. Episodes are runs of the flat array.
    gains = np.stack([report.rewards, report.has(LIVE)]).reshape(2, -1, envs).transpose(0, 2, 1)
    gains = np.concatenate([under_way[..., None], gains, np.zeros((2, envs, 1))], axis=2)
    width = gains.shape[2]
    last = np.pad(report.has(ENDED).reshape(-1, envs).T, ((0, 0), (1, 1)))
    last[:, -1] = True
    ends = np.flatnonzero(last)
    sums = np.add.reduceat(gains.reshape(2, -1), np.r_[0, ends[:-1] + 1], axis=1)
    by_time = np.argsort(ends % width, kind="stable")
    return sums[:, by_time[:-envs]], sums[:, by_time[-envs:]]


def _recent_means(episodes: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """Mean return, its standard error and mean length, over the episodes before each end."""
    indices = ends[:, None] - RECENT_EPISODES + np.arange(RECENT_EPISODES)
    present = indices >= 0
    count = present.sum(1)
    returns, lengths = np.pad(episodes, ((0, 0), (0, 1)))[:, np.maximum(indices, -1)]
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = returns.sum(1) / count
        squares = (present * (returns - mean[:, None]) ** 2).sum(1)
        return mean, np.sqrt(squares / (count - 1) / count), lengths.sum(1) / count


class History:
    """The metrics of evenly spaced updates, thinned so that memory does not grow with a run."""

    MOST_ROWS = 4096

    def __init__(self) -> None:
        self.rows: list[Metrics] = []
        self._stride = 1

    def append(self, row: Metrics) -> None:
        if self.rows and self.rows[-1].update % self._stride:
            self.rows.pop()  # it was kept only while it was the newest
        if len(self.rows) >= self.MOST_ROWS:
            self._stride *= 2
            self.rows = [old for old in self.rows if old.update % self._stride == 0]
        self.rows.append(row)
