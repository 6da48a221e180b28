"""What a user names as ENV, in the forms that training and scoring need."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from upslope.core.errors import InputError
from upslope.deep.policy import Origin
from upslope.envs.find import find_maker, time_limit
from upslope.envs.spaces import Spaces

if TYPE_CHECKING:
    from upslope.deep.compiled.protocol import CompiledEnv


@dataclass(frozen=True)
class Task:
    origin: Origin
    spaces: Spaces
    make: Callable[..., gymnasium.Env]
    """Makes the real environment, from which every reported return comes."""
    limit: int | None
    compiled: "CompiledEnv | None" = None


def find_task(
    source: Any, env_args: dict[str, Any], horizon: int | None, twin: bool = False
) -> Task:
    """With `twin`, an unmodified registered task also gets its compiled twin."""
    if isinstance(source, Path):
        source = str(source)
    origin = Origin(_name(source), not isinstance(source, str) or ":" in source, env_args, horizon)
    make = find_maker(source, env_args, horizon)
    env = make()
    if _is_compiled(env):
        return _compiled_task(origin, env)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise InputError("Give one environment, not a vector of them; envs sets the copies.")
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            "ENV must be a Gymnasium id, file.py:callable, a model, or a callable that returns a "
            f"gymnasium.Env or an upslope.CompiledEnv; this gave {type(env).__name__}."
        )
    with env:
        spaces, limit = Spaces.of(env), time_limit(env)
    compiled = None
    if twin and not origin.own_code and not env_args:
        from upslope.deep.compiled.twins import find_twin

        compiled = find_twin(source)
    return Task(origin, spaces, make, limit, compiled)


def _compiled_task(origin: Origin, env: "CompiledEnv") -> Task:
    from upslope.deep.compiled.protocol import PlayedEnv, check_shapes

    spaces, limit = Spaces.of(env), origin.horizon or getattr(env, "horizon", None)
    check_shapes(env, spaces)

    def make(**_: Any) -> gymnasium.Env:
        played = PlayedEnv(env)
        return gymnasium.wrappers.TimeLimit(played, limit) if limit else played

    return Task(origin, spaces, make, limit, env)


def _is_compiled(env: Any) -> bool:
    # Whoever made one has imported its module, and nobody else should pay for importing JAX.
    protocol = sys.modules.get("upslope.deep.compiled.protocol")
    return protocol is not None and isinstance(env, protocol.CompiledEnv)


def _name(source: Any) -> str:
    return source if isinstance(source, str) else getattr(source, "__name__", type(source).__name__)
