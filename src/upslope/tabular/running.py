"""One learner's run on one seed: the exact regret of each episode's policy."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numba.extending import overload

from upslope.core.compiling import OPTIONS, exact_kernel
from upslope.core.errors import InputError
from upslope.tabular.protocol import Episode, LearnerMaker
from upslope.tabular.psrl import Psrl
from upslope.tabular.q_learning import QLearning
from upslope.tabular.reinforce import Reinforce
from upslope.tabular.ucbvi import Ucbvi
from upslope.tabular.world import Dynamics, Judge, Trail, World, play, regret_of

WORK_PER_CALL = 5_000_000
"""In steps times outcomes. Between calls, Ctrl-C and the progress bar get their turn."""


def _uniform(world: World, random: np.random.Generator) -> QLearning:
    return QLearning.dithering(world, random, dither=1.0)


BUILT_IN: dict[str, Callable[..., Any]] = {
    "psrl": Psrl.start,
    "ucbvi": Ucbvi.start,
    "q-learning": QLearning.dithering,
    "q-ucb": QLearning.optimistic,
    "reinforce": Reinforce.start,
    "random": _uniform,
}
"""Each takes a world and a generator; its other keywords are the learner's settings."""


def run_built_in(
    start: Callable[..., Any], world: World, episodes: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the regret of some episodes at a time."""
    learner = start(world, *random.spawn(1))
    judge, trail = world.judge(), Trail.empty(world.horizon)
    per_call = max(1, WORK_PER_CALL // (world.horizon * (world.mdp.rows.n_outcomes + 8)))
    for done in range(0, episodes, per_call):
        states, luck = world.draw(random, min(per_call, episodes - done))
        regret = np.empty(len(states))
        _run(learner, world.dynamics, judge, trail, done == 0, states, luck, regret)
        yield regret


def run_own(
    make: LearnerMaker, world: World, episodes: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """The same loop in Python, for a user's `Learner`."""
    learner, judge = make(world.problem(), *random.spawn(1)), world.judge()
    if not all(callable(getattr(learner, method, None)) for method in ("policy", "learn")):
        raise InputError(
            "A learner needs the methods policy() and learn(episode), and "
            f"{type(learner).__name__} lacks one."
        )
    for number in range(episodes):
        given, trail = learner.policy(), Trail.empty(world.horizon)
        try:
            policy = world.policy(given)
        except InputError as error:
            raise InputError(f"{type(learner).__name__}, episode {number + 1:,}: {error}") from None
        (state,), (luck,) = world.draw(random, 1)
        length = play(world.dynamics, policy, state, luck, trail)
        states = trail.states[: length + 1].astype(np.int64)
        actions = world.mdp.pair_action[trail.pairs[:length]].astype(np.int64)
        learner.learn(Episode(states, actions, trail.rewards[:length]))
        yield np.array([regret_of(world.dynamics, judge, policy)])


def _learn(self: Any, trail: Trail, length: int) -> None:
    self.learn(trail, length)


@overload(_learn, strict=False, jit_options=cast(Any, OPTIONS))
def _compile_learn(self: Any, trail: Trail, length: int) -> Any:
    # Choosing the method by type lets Numba cache `_run` on disk; passing a function would not.
    return self.instance_class.learn


@exact_kernel
def _run(
    learner: Any,
    dynamics: Dynamics,
    judge: Judge,
    trail: Trail,
    fresh: bool,
    states: np.ndarray,
    luck: np.ndarray,
    regret: np.ndarray,
) -> None:
    table = learner.table
    for episode in range(-1 if fresh else 0, len(regret)):
        length = 0
        if episode >= 0:
            if table.changed[0]:
                judge.latest[0], table.changed[0] = regret_of(dynamics, judge, table.policy), False
            regret[episode] = judge.latest[0]
            length = play(dynamics, table.policy, states[episode], luck[episode], trail)
        _learn(learner, trail, length)
