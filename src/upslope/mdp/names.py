"""The names of a model's states or actions."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

SHOWN = 8
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")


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
        return f"[{self.some(range(len(self)))}]"

    @cached_property
    def texts(self) -> list[str]:
        """The names as JSON and tables show them; no two are the same."""
        texts = list(map(str, self._names))
        distinct = isinstance(self._names, range) or len(set(texts)) == len(texts)
        return texts if distinct else [repr(name) for name in self._names]

    def texts_at(self, positions: np.ndarray) -> list[str | None]:
        """The `texts` at these positions, with None for -1."""
        names = self._names if isinstance(self._names, range) else self.texts  # a range may be vast
        places = positions.tolist()
        found = {place: None if place < 0 else str(names[place]) for place in set(places)}
        return list(map(found.get, places))

    def column(self, positions: np.ndarray) -> "pl.Series":
        """Like `texts_at`, for a table."""
        import polars as pl

        if isinstance(names := self._names, range):
            places = pl.Series(positions).cast(pl.UInt32, strict=False).cast(pl.Int64)
            return (names.start + names.step * places).cast(pl.String)
        return pl.Series([*self.texts, None], dtype=pl.String).gather(positions)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        numbers = range(len(self))
        return dict(zip(self.texts, numbers, strict=True)) | dict(zip(self, numbers, strict=True))

    def find(self, name: Any) -> int | None:
        """The position of a name, or of the one that is typed this way; None if there is none."""
        if isinstance(self._names, range):
            if not isinstance(name, Integral | np.bool_):
                if not (typed := _WHOLE.fullmatch(str(name).strip())):
                    return None
                name = typed[1]
            return self._names.index(int(name)) if int(name) in self._names else None
        if isinstance(name, Hashable) and name in self._positions:
            return self._positions[name]
        text = unicodedata.normalize("NFC", str(name).strip())
        parts = [part.strip() for part in text.strip("()").split(",")]
        spellings = (
            text,
            text.removeprefix("'"),  # as a table guards it from a spreadsheet
            text.removesuffix(".0"),  # as pandas writes whole numbers beside an empty cell
            ",".join(parts),  # a cell is 2,3 or (2, 3)
            f"({', '.join(parts)})",
        )
        return next((self._positions[text] for text in spellings if text in self._positions), None)

    def index(self, name: Any, *_: Any) -> int:
        """Like `find`, but a name that the model lacks is bad input."""
        if (position := self.find(name)) is None:
            raise InputError(f"The model has no {self.kind} {name!r}; it has {self!r}.")
        return position

    def some(self, positions: np.ndarray | range) -> str:
        """The first few of these names, for a message."""
        shown = ", ".join(repr(self[int(position)]) for position in positions[:SHOWN])
        return shown + (f" and {len(positions) - SHOWN:,} more" if len(positions) > SHOWN else "")

    def distribution(self, start: Any) -> np.ndarray:
        """Probabilities from one name, a mapping of names to probabilities, or a full list."""
        weights, start = np.zeros(len(self)), by_label(start)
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


def by_label(values: Any) -> Any:
    """A pandas Series that is indexed by state is a mapping, since its order means nothing."""
    is_series = getattr(values, "ndim", None) == 1 and hasattr(values, "items")
    if is_series and list(values.index) != list(range(len(values))):
        return dict(values.items())
    return values


def numbers(name: str, values: Any) -> np.ndarray:
    """`values` as an array of doubles, without a copy if it is one."""
    if isinstance(values, np.ndarray) and values.dtype == object:  # pymdptoolbox's arrays of arrays
        values = values.tolist()
    try:
        if not np.iscomplexobj(values):
            return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be an array of real numbers, with rows of equal length.")
