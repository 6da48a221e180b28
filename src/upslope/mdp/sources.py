"""What a MODEL argument can name: a built-in model, a file, or a Gymnasium id."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from upslope.core.errors import InputError
from upslope.core.files import PathLike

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
_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".arrow", ".arr", ".feather", ".ipc")


def is_model(name: object) -> bool:
    """Whether `name` is a built-in model or the path of a model file. Nothing is loaded."""
    if not isinstance(name, str | os.PathLike):
        return False
    suffixes = (".npz", *MAP_SUFFIXES, *_TABLE_SUFFIXES)
    built_in = name in BUILT_IN or bool(_SIZED.fullmatch(str(name)))
    return built_in or Path(name).suffix.lower() in suffixes


def open_model(model: "MDP | PathLike") -> "MDP":
    """Open a built-in name, a model file, or the id of a Gymnasium environment with a table."""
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
