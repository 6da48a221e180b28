"""Checking a raw example: a dict or an array of numbers, strings and missing values."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from upslope.core.errors import InputError

Fields = dict[str, float | str]
Example = Fields | np.ndarray

LARGEST = 1e100  # sums of squares stay finite
MOST_COLUMNS = 4096
MOST_CLASSES = 1000
DEEPEST = 32
_PLAIN_NUMBERS, _STRINGS = frozenset({float, int}), frozenset({str})


def clean(raw: Any) -> Example:
    """Check an example, and return it as flat fields without the missing ones, or as a vector."""
    if type(raw) is dict and _is_flat_and_numeric(raw):
        return raw.copy()
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "fiub":
        _check_length(raw.size)
        vector = raw.astype(np.float64)
        if type(vector) is not np.ndarray:  # a masked array, or a matrix
            vector = np.asarray(np.ma.filled(vector, math.nan))
        vector = vector.ravel()
        _check_numbers(vector.tolist())
        return vector
    if isinstance(raw, list | tuple) and _PLAIN_NUMBERS.issuperset(map(type, raw)):
        _check_length(len(raw))
        _check_numbers(raw)
        return np.array(raw, np.float64)
    fields: Fields = {}
    _flatten(raw, "", fields, DEEPEST)
    return fields


def _is_flat_and_numeric(raw: dict[Any, Any]) -> bool:
    """The usual dict, told without a loop in Python."""
    return (
        _PLAIN_NUMBERS.issuperset(map(type, raw.values()))
        and _STRINGS.issuperset(map(type, raw))
        and _are_small(raw.values())
    )


def _are_small(numbers: Iterable[float]) -> bool:
    try:
        return math.hypot(*numbers) <= LARGEST
    except OverflowError:
        return False


def _check_length(length: int) -> None:
    if length > MOST_COLUMNS:
        raise InputError(f"An array has at most {MOST_COLUMNS:,} numbers, not {length:,}.")


def _check_numbers(numbers: Sequence[float]) -> None:
    if not _are_small(numbers):
        for position, number in enumerate(numbers):
            _number(str(position), number)


def _flatten(value: Any, name: str, fields: Fields, depth: int) -> None:
    if hasattr(value, "items"):
        if not depth:
            raise InputError(f"The example is nested more than {DEEPEST} deep; flatten it.")
        prefix = f"{name}." if name else ""
        for key, item in value.items():
            kind = type(item)  # the usual kinds are taken here, without a call
            if ((kind is float or kind is int) and abs(item) <= LARGEST) or kind is str:
                fields[prefix + key if type(key) is str else f"{prefix}{key}"] = item
            else:
                _flatten(item, f"{prefix}{key}", fields, depth - 1)
    elif isinstance(value, str):
        fields[name] = str(value)
    elif isinstance(value, Real | Decimal | np.bool_):
        if not math.isnan(number := _number(name, value)):
            fields[name] = number
    elif isinstance(value, list | tuple):
        _flatten(dict(enumerate(value)), name, fields, depth)
    elif hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind not in "mMSVc":
        _flatten(array.ravel().tolist(), name, fields, depth)
    elif value is not None and type(value).__name__ != "NAType":  # pandas' missing value
        raise InputError(
            f"{f'Feature {name!r}' if name else 'The example'} is a {type(value).__name__}; "
            "give numbers, strings or None, in a dict or an array."
        )


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if abs(number) > LARGEST:
        raise InputError(
            f"Feature {name!r} is {number}; give a number within ±{LARGEST:g}, or None if missing."
        )
    return number
