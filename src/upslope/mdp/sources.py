"""What a MODEL argument can name: a built-in model, a file, or a Gymnasium id."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.core.table_layout import TABLE_SUFFIXES

if TYPE_CHECKING:
    from upslope.mdp.model import MDP

BUILT_IN = {
    "star-grid": "examples",
    "river-swim": "examples",
    "inventory": "examples",
    "deep-sea": "hard_examples",
    "shooter": "hard_examples",
}
"""Each is the function of that name in that module."""
_SIZED = re.compile(r"(river-swim|inventory|deep-sea|shooter)-([0-9]{1,20})")

MAP_SUFFIXES = (".txt", ".map", ".grid")


def is_model(name: object) -> bool:
    """Whether `name` is a built-in model or the path of a model file. Nothing is loaded."""
    if not isinstance(name, str | os.PathLike):
        return False
    suffixes = (".npz", *MAP_SUFFIXES, *TABLE_SUFFIXES)
    built_in = name in BUILT_IN or bool(_SIZED.fullmatch(str(name)))
    return built_in or Path(name).suffix.lower() in suffixes


def open_model(model: "MDP | PathLike") -> "MDP":
    """Open whatever can stand for a model.

    Args:
        model: A built-in name such as "river-swim" or "deep-sea-20", a model file, the id of a
            Gymnasium environment with a transition table, or an `MDP`, which is returned as it is.

    Raises:
        InputError: It is none of these, or does not hold a valid model.
    """
    from upslope.mdp.model import MDP

    if isinstance(model, MDP):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            f"A model is an MDP, a name or a path, not a {type(model).__name__}; "
            "build one with MDP.from_arrays, from_frame or from_env."
        )
    sized = _SIZED.fullmatch(str(model))
    name, size = (sized[1], [int(sized[2])]) if sized else (model, [])
    if isinstance(name, str) and name in BUILT_IN:
        module = import_module(f"upslope.mdp.{BUILT_IN[name]}")
        built: MDP = getattr(module, name.replace("-", "_"))(*size)
        return built
    if is_model(model) or Path(model).is_file():
        return MDP.read(model)
    return MDP.from_env(str(model))
