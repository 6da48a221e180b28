"""What a user names as ENV, in the forms that training and scoring need."""

import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from upslope.core.errors import InputError
from upslope.deep.policy import Origin, Policy
from upslope.envs import atari
from upslope.envs.copies import Copies
from upslope.envs.find import find_maker
from upslope.envs.separate import SeparateCopies, time_limit
from upslope.envs.spaces import Spaces
from upslope.envs.vector import VectorCopies
from upslope.mdp import is_model

if TYPE_CHECKING:
    from upslope.deep.compiled.protocol import CompiledEnv
    from upslope.deep.scoring import Evaluation


@dataclass(frozen=True)
class Task:
    origin: Origin
    spaces: Spaces
    make: Callable[..., Any]
    """Makes the real environment, from which every reported return comes."""
    limit: int | None
    compiled: "CompiledEnv | None" = None
    judge: "Callable[[Policy], Evaluation] | None" = None
    """A known model scores a policy exactly, without playing."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those that the task itself decides."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Those that it suggests."""
    make_copies: Callable[[int], Copies] | None = None
    """For a vector environment, which may have its own number of copies."""
    maker_arguments: tuple[Any, ...] | None = None
    """What a worker process needs for `find_maker`, if copies can live in one."""

    def copies(self, count: int) -> Copies:
        if self.make_copies:
            return self.make_copies(count)
        return SeparateCopies(self.make, self.spaces, count)


def find_task(source: Any, given: dict[str, Any], for_training: bool = False) -> Task:
    """`given` holds checked settings. Only a task for training needs JAX."""
    if isinstance(source, Path):
        source = str(source)
    if is_model(source) or _is_instance(source, "upslope.mdp.model", "MDP"):
        from upslope.deep.model_runs import model_task

        return model_task(source, given, for_training)
    env_args, horizon = given.get("env_args", {}), given.get("horizon")
    origin = Origin(_name(source), own_code=not isinstance(source, str) or ":" in source)
    if isinstance(source, str) and source.startswith(atari.PREFIX):
        return _atari_task(origin, env_args, horizon)
    if isinstance(source, str) and (source.startswith("gymnax/") or source.endswith("-MinAtar")):
        from upslope.deep.compiled.gymnax_env import GymnaxEnv

        return _compiled_task(origin, GymnaxEnv(source.removeprefix("gymnax/"), env_args), horizon)
    make = find_maker(source, env_args, horizon)
    env = make()
    if _is_instance(env, "upslope.deep.compiled.protocol", "CompiledEnv"):
        return _compiled_task(origin, env, horizon)
    if isinstance(env, gymnasium.vector.VectorEnv):
        with closing(env):
            spaces, envs = Spaces.of(env, "single_"), env.num_envs
        if for_training and given.get("envs", envs) != envs:
            raise InputError(f"This vector environment has {envs} copies; leave envs out.")
        return Task(
            origin,
            spaces,
            make,
            None,
            settings={"envs": envs},
            make_copies=lambda _: VectorCopies(make(), spaces, None),
        )
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            "ENV must be a Gymnasium id, file.py:callable, a model, or a callable that returns a "
            f"gymnasium.Env or an upslope.CompiledEnv; this gave {type(env).__name__}."
        )
    with env:
        spaces, limit = Spaces.of(env), time_limit(env)
    compiled = None
    if for_training and given.get("compiled", True) and not origin.own_code and not env_args:
        from upslope.deep.compiled.twins import find_twin

        compiled = find_twin(source)
    return Task(origin, spaces, make, limit, compiled, maker_arguments=(source, env_args, horizon))


def _atari_task(origin: Origin, env_args: dict[str, Any], horizon: int | None) -> Task:
    spaces = Spaces.of(atari.make_games(origin.name, 1, env_args, horizon), "single_")
    limit = horizon or atari.LONGEST_GAME

    def make_copies(count: int) -> Copies:
        return atari.Games(atari.make_games(origin.name, count, env_args, horizon), spaces, limit)

    def make(**_: Any) -> gymnasium.Env:
        return atari.WatchedGame(origin.name, env_args, horizon)

    # A rare prize worth dozens of ordinary ones would otherwise drown all that can be learned.
    return Task(
        origin, spaces, make, limit, defaults={"clip_rewards": True}, make_copies=make_copies
    )


def _compiled_task(origin: Origin, env: "CompiledEnv", horizon: int | None) -> Task:
    from upslope.deep.compiled.protocol import PlayedEnv, check_shapes

    spaces, limit = Spaces.of(env), horizon or getattr(env, "horizon", None)
    check_shapes(env, spaces)

    def make(**_: Any) -> gymnasium.Env:
        played = PlayedEnv(env)
        return gymnasium.wrappers.TimeLimit(played, limit) if limit else played

    return Task(origin, spaces, make, limit, env)


def _is_instance(thing: Any, module: str, name: str) -> bool:
    """Whoever made one has imported its module; nobody else should pay for JAX or Numba."""
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def _name(source: Any) -> str:
    return source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)
