"""The two ways in which a call fails, and the argument checks that all parts share."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the mend; the command exits with 2."""


class UpslopeError(RuntimeError):
    """A failure while working on good input; the command exits with 1."""


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int if it is a whole number in the range (`1e5` counts as one)."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool) and least <= (count := int(value)) <= most:  # type: ignore[call-overload]
        return int(count)
    limits = f"of at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
    raise InputError(f"{name} must be a whole number {limits}, not {value!r}.")


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float if it is finite and from `low` to `high`, both included."""
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    limits = "".join(
        f", at {word} {limit:g}"
        for word, limit in (("least", low), ("most", high))
        if math.isfinite(limit)
    )
    raise InputError(f"{name} must be a finite number{limits}, not {value!r}.")


def check_positive(name: str, value: object) -> float:
    """Return `value` as a float if it is finite and above 0."""
    if (number := check_number(name, value, 0)) == 0:
        raise InputError(f"{name} must be above 0.")
    return number


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the choices, and list them."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def install_hint(extra: str) -> str:
    """Say how to get an extra, as the end of a sentence."""
    return f'it needs the {extra} extra; in a clone of Upslope, run pip install ".[{extra}]".'


def import_extra(module: str, extra: str) -> Any:
    """Import a module that an extra provides, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"Cannot import {module} ({error}): {install_hint(extra)}") from error
