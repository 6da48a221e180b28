"""From what a user names (an id, `file.py:callable`, a callable) to fresh environments."""

import copy
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium

from upslope.core.errors import InputError, install_hint

EXTRAS = ("box2d", "mujoco")


def load_callable(reference: str) -> Callable[..., Any]:
    """Run `file.py` and return the callable that `file.py:name` names."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name:
        raise InputError(f"Name a file and a callable in it, as file.py:name, not {reference!r}.")
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    spec = importlib.util.spec_from_file_location(f"upslope_user_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    _make_importable(path.parent)
    spec.loader.exec_module(module)
    found = getattr(module, name, None)
    if not callable(found):
        offered = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == spec.name
        ]
        raise InputError(
            f"{file} has no callable {name!r}; it defines {', '.join(offered) or 'none'}."
        )
    return found


def find_maker(source: Any, env_args: dict[str, Any], horizon: int | None) -> Callable[..., Any]:
    """A function that makes one more environment on each call, and takes `render_mode=`."""
    if isinstance(source, str) and not (".py:" in source or source.endswith(".py")):
        arguments = ({"max_episode_steps": horizon} if horizon else {}) | env_args
        return lambda **extra: _make_registered(source, arguments | extra)
    build = load_callable(source) if isinstance(source, str) else source

    def make(**extra: Any) -> Any:
        env = _call(build, env_args, extra) if callable(build) else _copy(build, env_args)
        if isinstance(env, gymnasium.Env):
            if "render_mode" in extra and env.render_mode != extra["render_mode"]:
                env.unwrapped.render_mode = extra["render_mode"]
            if horizon:
                env = gymnasium.wrappers.TimeLimit(env, horizon)
        elif horizon and isinstance(env, gymnasium.vector.VectorEnv):
            raise InputError("A vector environment takes no horizon; give its copies a TimeLimit.")
        return env

    return make


def _make_registered(name: str, arguments: dict[str, Any]) -> gymnasium.Env:
    if ":" in name:
        _make_importable(Path.cwd())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Gymnasium would repeat its advice for every copy
            return gymnasium.make(name, **{"disable_env_checker": True} | arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        reason = str(error).split(" was raised from the environment creator")[0]
        if isinstance(error, gymnasium.error.DependencyNotInstalled | ImportError):
            for extra in EXTRAS:
                if extra in reason.lower():
                    reason = install_hint(extra)
        raise InputError(f"Cannot make the environment {name!r}: {reason}") from error


def _call(build: Callable[..., Any], env_args: dict[str, Any], extra: dict[str, Any]) -> Any:
    signature = inspect.signature(build)
    arguments = env_args | {key: extra[key] for key in extra if key in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"env_args do not fit the environment's callable: {error}.") from error
    return build(**arguments)


def _copy(env: Any, env_args: dict[str, Any]) -> Any:
    if env_args:
        raise InputError("env_args need an id or a callable, not an environment already made.")
    if isinstance(getattr(env, "unwrapped", None), gymnasium.utils.EzPickle):
        raise InputError(
            "A copy of this environment would lose changes made to it; pass its id, or a "
            "callable that makes it."
        )
    try:
        return copy.deepcopy(env)
    except TypeError as error:
        raise InputError(
            f"The environment cannot be copied ({error}); pass a callable that makes it."
        ) from error


def _make_importable(folder: Path) -> None:
    """Let a user's file import its neighbours, as it does when Python runs it."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
