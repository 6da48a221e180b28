"""The trainer as a learner for `explore`, and its policies as tables."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import jax
import numpy as np

from upslope.core.errors import InputError, UpslopeError
from upslope.core.files import PathLike
from upslope.deep.agent import Agent
from upslope.deep.collect_compiled import CompiledCollector
from upslope.deep.collector import Turn
from upslope.deep.folder import load
from upslope.deep.metrics import ENDED
from upslope.deep.model_runs import action_table, model_task, policy_table
from upslope.deep.policy import Policy
from upslope.deep.recipe import Recipe
from upslope.deep.runtime import choose_compile_cache
from upslope.deep.settings import checked, choose_settings
from upslope.deep.streams import Stream, generator
from upslope.deep.update import State
from upslope.tabular.world import World

NOT_SETTABLE = (
    *("steps", "seed", "horizon", "minimize"),  # `explore` decides these
    *("stop_at", "episodes", "env_args", "compiled", "workers"),
)


def check_settings(given: dict[str, Any]) -> None:
    """Refuse settings that the trainer lacks, or that `explore` decides."""
    for name in given.keys() & NOT_SETTABLE:
        raise InputError(f"{name} cannot be set for a learner.")
    choose_settings(given)


def run_trainer(
    given: dict[str, Any], world: World, episodes: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Train as `train` does for `episodes` full episodes, and yield their regrets by update.

    An update may fall inside an episode, which is scored by the policy with which it began.
    """
    choose_compile_cache()
    fixed = {"horizon": world.horizon, "minimize": world.minimize, "seed": random.integers(2**62)}
    given = checked({"gamma": world.gamma, "steps": episodes * world.horizon} | given | fixed)
    task, settings = model_task(world.mdp, given, for_training=True), choose_settings(given)
    assert task.compiled is not None
    agent = Agent.build(task.spaces, settings)
    state, judge = State.initial(agent, generator(settings.seed, Stream.WEIGHTS)), world.judge()
    collector = CompiledCollector(task.compiled, task.limit, Recipe.of(agent, settings), settings)
    with closing(collector):
        under_way, starting, updates = collector.initial, settings.envs, 0
        while episodes:
            weights = jax.tree.map(np.asarray, state.weights)
            if not np.isfinite(weights.actor).all():
                raise UpslopeError(f"{settings.algo} diverged in update {updates:,}; lower its lr.")
            policy = Policy(agent, weights, task.origin, settings, needs_mask=False)
            regret = world.regret(
                action_table(policy, world.mdp, world.horizon, sample=True), judge
            )
            turn = Turn(settings.seed, state, under_way, updates, 1)
            ((state, under_way, report),) = collector.advance([turn])
            begun = settings.envs
            if not settings.whole_episodes:
                ended = report.has(ENDED)[0]
                begun, starting = starting + int(ended[:-1].sum()), int(ended[-1].sum())
            yield np.full(min(begun, episodes), regret)
            episodes, updates = max(episodes - begun, 0), updates + 1


def sampled_table(run: PathLike | Policy, world: World) -> np.ndarray:
    """The probabilities with which a trained policy draws its actions."""
    policy = run if isinstance(run, Policy) else load(run)
    if policy.origin.model is None:
        raise InputError(f"This run was trained on {policy.origin.name}, which is not a model.")
    policy_table(policy, world.mdp, world.horizon)  # refuses another model's or horizon's run
    return action_table(policy, world.mdp, world.horizon, sample=True)
