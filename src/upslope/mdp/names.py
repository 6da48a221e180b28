"""The names of a model's states or actions."""

import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from upslope.core.errors import InputError

SHOWN = 8


class Names(Sequence[Any]):
    """A sequence whose `index` is quick, and also finds a name from the way it is typed."""

    def __init__(self, kind: str, names: Sequence[Hashable]) -> None:
        self.kind, self._names = kind, names

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, position: Any) -> Any:
        return self._names[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"[{self.some(np.arange(len(self)))}]"

    @cached_property
    def texts(self) -> list[str]:
        """The names as JSON and tables show them; no two are the same."""
        texts = [str(name) for name in self._names]
        distinct = isinstance(self._names, range) or len(set(texts)) == len(texts)
        return texts if distinct else [repr(name) for name in self._names]

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        numbers = range(len(self))
        return dict(zip(self.texts, numbers, strict=True)) | dict(zip(self, numbers, strict=True))

    def find(self, name: Any) -> int | None:
        if isinstance(self._names, range) and isinstance(name, Integral):
            return self._names.index(int(name)) if int(name) in self._names else None
        if isinstance(name, Hashable) and name in self._positions:
            return self._positions[name]
        text = unicodedata.normalize("NFC", str(name).strip())
        parts = [part.strip() for part in text.strip("()").split(",")]
        # Spreadsheet-safe tables put an apostrophe first; a cell is typed as 2,3 or as (2, 3).
        spellings = text, text.removeprefix("'"), ",".join(parts), f"({', '.join(parts)})"
        return next((self._positions[text] for text in spellings if text in self._positions), None)

    def index(self, name: Any, *_: Any) -> int:
        if (position := self.find(name)) is None:
            raise InputError(f"The model has no {self.kind} {name!r}; it has {self!r}.")
        return position

    def some(self, positions: np.ndarray) -> str:
        """The first few of these names, for a message."""
        shown = ", ".join(repr(self[int(position)]) for position in positions[:SHOWN])
        return shown + (f" and {len(positions) - SHOWN:,} more" if len(positions) > SHOWN else "")

    def distribution(self, start: Any) -> np.ndarray:
        """Probabilities from one name, a mapping of names to probabilities, or a full list."""
        weights = np.zeros(len(self))
        if isinstance(start, Mapping):
            for name, weight in start.items():
                weights[self.index(name)] += numbers("start", weight)
        elif isinstance(start, list) or np.ndim(start if hasattr(start, "shape") else 0):
            weights = numbers("start", start)
        else:
            weights[self.index(start.item() if isinstance(start, np.ndarray) else start)] = 1
        if weights.shape != (len(self),) or weights.min() < 0 or not abs(weights.sum() - 1) < 1e-4:
            raise InputError(
                f"start must be a state, or probabilities for the {len(self):,} states that sum "
                f"to 1; these have shape {weights.shape} and sum to {weights.sum():g}."
            )
        return weights / weights.sum()


def numbers(name: str, values: Any) -> np.ndarray:
    """`values` as an array of doubles, without a copy if it is one."""
    try:
        if not np.iscomplexobj(values):
            return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be an array of real numbers, with rows of equal length.")
