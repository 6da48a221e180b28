"""An action of any space as discrete choices followed by real-valued controls.

Arrays here have a column per sample, and may be NumPy's or JAX's.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from upslope.core.errors import InputError
from upslope.envs.layout import Layout


@dataclass(frozen=True)
class Actions:
    layout: Layout
    counts: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    """How many options each choice has, and the environment's number for the first."""
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    """The bounds of each control. A policy works in -1..1, which is stretched over them."""

    @staticmethod
    def one_of(count: int) -> "Actions":
        return Actions(Layout("discrete"), (count,), (0,))

    @cached_property
    def is_one_choice(self) -> bool:
        return (self.layout.kind, self.layout.shape) == ("discrete", ())

    @cached_property
    def logits(self) -> int:
        """Every choice gets as many as the widest, so that all are handled as one array."""
        return len(self.counts) * max(self.counts, default=0)

    @cached_property
    def size(self) -> int:
        """A policy's outputs: the logits, then each control's mean."""
        return self.logits + len(self.low)

    def by_choice(self, outputs: Any, masks: Any | None, forbidden: float) -> Any:
        """The logits as [choices, options, samples], with `forbidden` where not allowed."""
        logits = outputs[: self.logits].reshape(len(self.counts), max(self.counts), -1)
        allowed = self._padding if masks is None else self.mask_by_choice(masks)
        return (
            logits
            if allowed is None
            else outputs.__array_namespace__().where(allowed, logits, forbidden)
        )

    def mask_by_choice(self, masks: Any) -> Any:
        """[all choices' options, ...] -> [choices, the most options, ...]."""
        xp, widest = masks.__array_namespace__(), max(self.counts)
        if self._padding is not None:
            parts = xp.split(masks, list(accumulate(self.counts[:-1])))
            gaps = (xp.zeros((widest - len(part), *masks.shape[1:]), bool) for part in parts)
            masks = xp.concatenate(
                [piece for pair in zip(parts, gaps, strict=True) for piece in pair]
            )
        return masks.reshape(len(self.counts), widest, *masks.shape[1:])

    def checked_mask(self, mask: Any) -> np.ndarray:
        """A user's mask: each choice's options end to end, or a tuple with an array for each."""
        if not self.counts:
            raise InputError("An action mask needs discrete actions.")
        mask = np.asarray(np.hstack(mask) if isinstance(mask, tuple) else mask, bool)
        if mask.shape != (sum(self.counts),):
            raise InputError(
                f"An action mask must have shape ({sum(self.counts)},), not {mask.shape}."
            )
        if not (
            np.count_nonzero(mask) if self.is_one_choice else self.mask_by_choice(mask).any(1).all()
        ):
            raise InputError("An action mask allows no action, though the episode has not ended.")
        return mask

    def to_env(self, actions: Any) -> Any:
        """[choices + controls, copies] -> legal actions, each array with a leading copies axis."""
        if self.is_one_choice:
            return actions[0] + self.starts[0]
        xp, choices = actions.__array_namespace__(), len(self.counts)
        if self.layout.kind == "real":
            return self._stretched(actions.T, self.layout, 0)
        leaves, chosen, controlled = [], 0, 0
        for leaf in self.layout.leaves:
            if leaf.kind == "real":
                part = actions[choices + controlled :][: leaf.size].T
                leaves.append(self._stretched(part, leaf, controlled))
                controlled += leaf.size
            else:
                part = actions[chosen : chosen + leaf.size].T.astype(np.int32)
                part = part + np.array(self.starts[chosen : chosen + leaf.size], np.int32)
                leaves.append(
                    (part.astype(leaf.dtype) if xp is np else part).reshape(-1, *leaf.shape)
                )
                chosen += leaf.size
        return self.layout.build(iter(leaves))

    def to_each_env(self, actions: np.ndarray) -> Any:
        """As `to_env`, but as a sequence with each copy's action."""
        batch = self.to_env(actions)
        if self.layout.nested:
            return [
                self.layout.build(iter(one)) for one in zip(*self.layout.take(batch), strict=True)
            ]
        return batch.tolist() if self.is_one_choice else batch

    def _stretched(self, controls: Any, leaf: Layout, first: int) -> Any:
        xp = controls.__array_namespace__()
        centre, radius, low, high = self._bounds[:, first : first + leaf.size].astype(leaf.dtype)
        legal = xp.minimum(xp.maximum(centre + radius * controls, low), high)
        return (legal.astype(leaf.dtype) if xp is np else legal).reshape(-1, *leaf.shape)

    @cached_property
    def _bounds(self) -> np.ndarray:
        low, high = np.array(self.low), np.array(self.high)
        # Bounds such as float32's largest number are people's way of writing "none".
        has_low, has_high = low > -1e18, high < 1e18
        start = np.where(has_low, low, np.where(has_high, high - 2, -1))
        stop = np.where(has_high, high, start + 2)
        return np.array([(start + stop) / 2, (stop - start) / 2, low, high])

    @cached_property
    def _padding(self) -> np.ndarray | None:
        """[choices, options, 1]: which logits are real, if any are not."""
        real = np.arange(max(self.counts)) < np.array(self.counts)[:, None]
        return None if real.all() else real[..., None]
