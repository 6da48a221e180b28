"""How the arrays of an observation or an action are nested."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal


@dataclass(frozen=True)
class Layout:
    """One array, of real numbers, categories or pixels, or a dict or tuple of layouts."""

    kind: Literal["real", "discrete", "image", "dict", "tuple"]
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    keys: tuple[Any, ...] = ()
    parts: tuple["Layout", ...] = ()

    @cached_property
    def nested(self) -> bool:
        return self.kind in ("dict", "tuple")

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts) if self.nested else math.prod(self.shape)

    @cached_property
    def leaves(self) -> tuple["Layout", ...]:
        return sum((part.leaves for part in self.parts), ()) if self.nested else (self,)

    def names(self, root: str) -> list[str]:
        """A dotted name for each leaf."""
        if not self.nested:
            return [root]
        return [name for key, part in self._items for name in part.names(f"{root}.{key}")]

    def take(self, value: Any) -> list[Any]:
        """The arrays in `value`, one per leaf. A dict is matched by key, whatever its order."""
        if not self.nested:
            return [value]
        if len(value) != len(self.keys):
            raise ValueError(f"it has {len(value)} parts and not {len(self.keys)}")
        return [leaf for key, part in self._items for leaf in part.take(value[key])]

    def build(self, leaves: Iterator[Any]) -> Any:
        """The reverse of `take`."""
        if not self.nested:
            return next(leaves)
        built = {key: part.build(leaves) for key, part in self._items}
        return built if self.kind == "dict" else tuple(built.values())

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Layout":
        parts = tuple(map(Layout.from_dict, saved["parts"]))
        return Layout(
            saved["kind"], tuple(saved["shape"]), saved["dtype"], tuple(saved["keys"]), parts
        )

    def __str__(self) -> str:
        if not self.nested:
            return f"shape {self.shape}"
        return "{" + ", ".join(f"{key!r}: {part}" for key, part in self._items) + "}"

    @property
    def _items(self) -> Iterator[tuple[Any, "Layout"]]:
        return zip(self.keys, self.parts, strict=True)
