"""A search space: for each setting a list of choices, a range, or one fixed value."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from itertools import pairwise
from typing import Any, NamedTuple

from upslope.core.documents import plain
from upslope.core.errors import InputError
from upslope.core.files import PathLike, read_text
from upslope.core.table_layout import column_key
from upslope.deep.settings import Settings, checked

_NAMES = {column_key(setting.name): setting.name for setting in fields(Settings)}
_ENDS = {"low": "low", "min": "low", "high": "high", "max": "high", "log": "log"}
_NOT_SEARCHED = {
    "seed": "the luckiest seed is no better on the next run; give --seeds N",
    "episodes": "it changes the scoring and not the training",
    "workers": "it changes the speed and not the result",
    **dict.fromkeys(
        ("minimize", "horizon", "env_args"),
        "it changes the task, and returns on different tasks cannot be ranked",
    ),
}


class Space(NamedTuple):
    searched: dict[str, Any]
    """For each setting, a list or a dict of `low`, `high` and `log`."""
    fixed: dict[str, Any]


def read_space(source: PathLike | Mapping[str, Any]) -> Space:
    """From a TOML file, or from the dict that one stands for."""
    text, where = "", "the space"
    if isinstance(source, Mapping):
        entries = dict(source)
    else:
        text, where = read_text(source), str(source)
        try:
            entries = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{where} is not TOML: {error}. Lines look like epochs = [4, 8] or lr = "
                '{ low = 0.0001, high = 0.01 }, with decimal points, "quoted" words and # before '
                "a remark."
            ) from error
    space = Space({}, {})
    for key, entry in entries.items():
        name = _NAMES.get(column_key(str(key)), str(key))
        try:
            if name in space.searched | space.fixed:
                raise InputError("It is given twice.")
            _add(space, name, entry, text)
        except InputError as error:
            raise InputError(f"In {where}, {key}: {error}") from None
    if not space.searched:
        raise InputError(f"There is nothing to search in {where}; give some setting two values.")
    return space


def _add(space: Space, name: str, entry: Any, text: str) -> None:
    if isinstance(entry, Mapping) and name != "env_args":
        values: Any = _range(name, entry)
    else:
        values = _choices(name, entry if isinstance(entry, list | tuple) else [entry], text)
    if len(values) == 1:
        space.fixed[name] = values[0]
    elif name in _NOT_SEARCHED:
        raise InputError(f"It cannot be searched: {_NOT_SEARCHED[name]}.")
    else:
        space.searched[name] = values


def _choices(name: str, listed: Any, text: str) -> list[Any]:
    whole = [type(value) is int for value in listed]
    if name == "hidden" and len(listed) > 1 and all(whole):
        raise InputError(
            f"Write [{list(listed)}] for one network, or {[[width] for width in listed]} to choose."
        )
    if "float" in str(Settings.__annotations__.get(name)):
        for units, decimals in pairwise(listed):
            if type(units) is int and re.search(rf"(?<![\d.]){units},{decimals}(?![\d.])", text):
                raise InputError(
                    f"{units},{decimals} may be one number or two; write {units}.{decimals}, or "
                    "put a space after the comma."
                )
    values = [_value(name, value) for value in listed]
    if not values:
        raise InputError("The list is empty.")
    if twice := [value for value in values if values.count(value) > 1]:
        raise InputError(f"{twice[0]} is listed twice.")
    return values


def _range(name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    ends = {_ENDS.get(column_key(key), key): value for key, value in entry.items()}
    if ends.keys() - {"log"} != {"low", "high"} or len(ends) < len(entry):
        checked({name: None})  # a misspelt name, or a title in brackets, is the likelier cause
        raise InputError(f"A range has low, high and perhaps log, not {', '.join(entry)}.")
    low, high = _value(name, ends["low"]), _value(name, ends["high"])
    if type(low) not in (int, float):
        raise InputError("Only a number has a range; list the choices.")
    if low >= high:
        raise InputError(f"low must be below high, not {low} and {high}.")
    log = ends.get("log", 0 < 10 * low <= high * (1 + 1e-9))
    if not isinstance(log, bool) or (log and low <= 0):
        raise InputError("log is true or false, and true needs a low above 0.")
    return {"low": low, "high": high, "log": log}


def _value(name: str, value: Any) -> Any:
    if value is None:
        raise InputError("None is not a value; leave the setting out.")
    value = checked({name: value.strip().lower() if isinstance(value, str) else value})[name]
    return value if name == "env_args" else plain(value)
