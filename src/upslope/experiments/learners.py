"""From what a user lists as learners to functions that run them."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from upslope.core.errors import InputError
from upslope.tabular.running import BUILT_IN, run_built_in, run_own
from upslope.tabular.world import World

TRAINER = ("ppo", "a2c")


class Runner(NamedTuple):
    """How to run one learner on one seed."""

    run: Callable[[World, int, np.random.Generator], Iterator[np.ndarray]]
    """Yields the regret of some episodes at a time."""
    compiled: bool = False
    """Its first call may compile."""
    threaded: bool = False
    """Its seeds can run side by side."""


def find_learners(listed: Any) -> dict[str, Runner]:
    """`listed` is "a,b", one learner, several, or a mapping from labels to learners."""
    if isinstance(listed, str):
        listed = [part.strip() for part in listed.split(",") if part.strip()]
    if isinstance(listed, Mapping):
        labelled = [(str(label), learner) for label, learner in listed.items()]
    else:
        several = listed if isinstance(listed, Iterable) else [listed]
        labelled = [(_label(learner), learner) for learner in several]
    if not labelled:
        raise InputError(f"List at least one learner, such as {', '.join(BUILT_IN)}.")
    runners: dict[str, Runner] = {}
    for label, learner in labelled:
        if label in runners:
            raise InputError(f"The learner {label} is listed twice; a dict can label each.")
        runners[label] = _runner(learner)
    return runners


def _label(learner: Any) -> str:
    if isinstance(learner, str):
        return learner
    return getattr(getattr(learner, "func", learner), "__name__", type(learner).__name__)


def _runner(learner: Any) -> Runner:
    if not isinstance(learner, str):
        return Runner(partial(run_own, _checked_maker(learner, {})))
    if ".py:" in learner:
        from upslope.envs.find import load_callable

        file, rest = learner.rsplit(".py:", 1)
        name, settings = _parse(rest)
        maker = load_callable(f"{file}.py:{name}")
        return Runner(partial(run_own, _checked_maker(maker, settings)))
    name, settings = _parse(learner)
    if name in TRAINER:
        from upslope.deep.measure_regret import check_settings, run_trainer

        check_settings(settings := {"algo": name} | settings)
        return Runner(partial(run_trainer, settings), compiled=True)
    if name not in BUILT_IN:
        known = ", ".join([*BUILT_IN, *TRAINER])
        raise InputError(f"There is no learner {name!r}; choose from {known}, or file.py:Class.")
    offered = inspect.getfullargspec(BUILT_IN[name]).kwonlyargs
    for unknown in settings.keys() - offered:
        raise InputError(
            f"{name} has no setting {unknown!r}; it has {', '.join(offered) or 'none'}."
        )
    return Runner(
        partial(run_built_in, partial(BUILT_IN[name], **settings)), compiled=True, threaded=True
    )


def _checked_maker(maker: Any, settings: dict[str, Any]) -> Callable[..., Any]:
    try:
        inspect.signature(maker).bind("problem", "random", **settings)
    except TypeError as error:
        raise InputError(
            "Each seed needs a fresh learner, so give a class or a function that takes "
            f"(problem, random): {error}."
        ) from None
    return partial(maker, **settings)


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split a text such as ppo:lr=0.001:envs=8 into a name and its settings."""
    name, *parts = (part.strip() for part in text.split(":"))
    settings = {}
    for part in parts:
        setting, equals, value = part.partition("=")
        if not equals:
            raise InputError(f"Write a learner's settings as {name}:setting=value, not {text!r}.")
        settings[setting.strip().replace("-", "_")] = _value(value.strip())
    return name, settings


def _value(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)
