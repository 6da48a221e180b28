"""What a MODEL argument can name: a built-in model, a file, or a Gymnasium id."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from upslope.core.errors import InputError
from upslope.core.files import PathLike

if TYPE_CHECKING:
    from upslope.mdp.model import MDP

BUILT_IN = ("star-grid", "river-swim", "inventory")
"""Each is the function of that name in `examples`."""

MAP_SUFFIXES = (".txt", ".map", ".grid")
_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".arrow", ".arr", ".feather", ".ipc")


def is_model(name: object) -> bool:
    """Whether `name` is a built-in model or the path of a model file. Nothing is loaded."""
    if not isinstance(name, str | os.PathLike):
        return False
    suffixes = (".npz", *MAP_SUFFIXES, *_TABLE_SUFFIXES)
    return name in BUILT_IN or Path(name).suffix.lower() in suffixes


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
    if model in BUILT_IN:
        from upslope.mdp import examples

        built: MDP = getattr(examples, str(model).replace("-", "_"))()
        return built
    if is_model(model) or Path(model).is_file():
        return MDP.read(model)
    return MDP.from_env(str(model))
