"""Episodes of a fixed policy, and what the trainer makes of them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from upslope.core.result import Progress
from upslope.deep.settings import Settings
from upslope.tabular.world import World

LOGITS_PER_CALL = 2**16


def draw_estimates(
    world: World,
    target: np.ndarray,
    drawing: np.ndarray,
    correction: str,
    critic: np.ndarray,
    settings: Settings,
    random: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For ever more episodes: the gradient of each step, the states, and the episodes' lengths.

    Gradients are in `world.reward_unit`, since single precision has less range than a model.
    """
    from upslope.deep.measure_gradients import Steps, logits_of, step_gradients

    reference = target if correction == "none" else drawing
    logits, old_logits = (logits_of(_by_rank(world, table)) for table in (target, reference))
    clip = settings.clip if correction == "clip" else math.inf
    values = (critic / world.reward_unit).astype(np.float32)
    batches = max(1, LOGITS_PER_CALL // (settings.envs * world.horizon * len(logits)))

    def launch() -> tuple[Any, np.ndarray, np.ndarray]:
        trails, lengths = world.sample(drawing, batches * settings.envs, random)
        states = np.ascontiguousarray(trails.states[:, :-1].T)
        cells = states + world.mdp.n_states * np.arange(world.horizon)[:, None]
        steps = Steps(
            logits.take(cells, axis=1),
            old_logits.take(cells, axis=1),
            trails.pairs.T - world.mdp.rows.first_pair[states],
            (trails.rewards.T / world.reward_unit).astype(np.float32),
            values.take(cells),
            lengths,
        )
        return step_gradients(steps, settings, clip), states, lengths

    following = launch()
    while True:  # JAX works on the following episodes while the caller reads these
        (by_step, states, lengths), following = following, launch()
        yield np.asarray(by_step), states, lengths


def _by_rank(world: World, policy: np.ndarray) -> np.ndarray:
    """[step, pair] -> [the pair's rank in its state, step and state], with 0 in the gaps."""
    rows, owners = world.mdp.rows, world.mdp.rows.owners()
    ranks = np.arange(rows.n_pairs) - rows.first_pair[owners]
    table = np.zeros((ranks.max() + 1, world.horizon, rows.n_states))
    table[ranks, :, owners] = policy.T
    return table.reshape(len(table), -1)


def fit_critic(
    world: World, policy: np.ndarray, episodes: int, random: np.random.Generator, progress: Progress
) -> np.ndarray:
    """The mean return to go of each [step, state]; for one never met, that of its step."""
    sums, visits = np.zeros((2, world.horizon, world.mdp.n_states))
    per_call = max(1, 2**20 // world.horizon)
    for done in range(0, episodes, per_call):
        progress(done, episodes, "episodes for the critic")
        trails, lengths = world.sample(policy, min(per_call, episodes - done), random)
        to_go = np.zeros(len(lengths))
        for step in reversed(range(world.horizon)):
            to_go = trails.rewards[:, step] + world.gamma * to_go
            np.add.at(sums[step], trails.states[:, step], to_go)
            np.add.at(visits[step], trails.states[:, step], 1.0 * (step < lengths))
    usual = sums.sum(1, keepdims=True) / np.maximum(visits.sum(1, keepdims=True), 1)
    return np.where(visits > 0, sums / np.maximum(visits, 1), usual)
