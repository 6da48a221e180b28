"""Copies that are a user's own vector environment, in any autoreset mode."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from upslope.envs.copies import Copies, Step
from upslope.envs.spaces import Spaces


class VectorCopies(Copies):
    """Every call steps all copies; what the unlisted ones did is dropped."""

    def __init__(self, env: VectorEnv, spaces: Spaces, limit: int | None) -> None:
        super().__init__(env.num_envs, spaces, limit)
        self.env = env
        # Instances may share one metadata dict and overwrite each other's mode in it.
        declared = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get(
            "autoreset_mode"
        )
        self._mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        self._call = getattr(env.unwrapped, "call", None)
        if self._call and not all(self._call("has_wrapper_attr", "action_masks")):
            self._call = None
        self._over = np.zeros(self.count, bool)
        """The copies whose next step is a filler that only resets them."""
        self._last = self.observations

    def start(self, seeds: Sequence[int | None]) -> None:
        # Halved, so that it still fits 32 bits when each copy's number is added.
        observations, info = self.env.reset(seed=seeds[0] and seeds[0] // 2)
        self._over[:], self.info = False, info
        self._show(self._flat_batch(observations), self._masks_in(info))

    def step(self, indices: Sequence[int], actions: np.ndarray) -> Step:
        observations, rewards, terminated, truncated, info = self.env.step(
            self.spaces.actions.to_env(actions)
        )
        done, self.info = np.logical_or(terminated, truncated), info
        last, masks = self._flat_batch(observations), self._masks_in(info)
        shown = last.copy()
        self._over[:] = False
        if "final_obs" in info:
            last[done] = self._flat([info["final_obs"][index] for index in np.flatnonzero(done)])
        elif self._mode is not AutoresetMode.DISABLED:
            self._over[:] = done
        elif done.any():
            observations, info = self.env.reset(options={"reset_mask": done.copy()})
            shown, fresh = self._flat_batch(observations), self._masks_in(info)
            # A partial reset's info covers only the copies that it reset.
            masks = [(fresh if over else masks)[index] for index, over in enumerate(done)]
        self._show(shown, masks)
        self._last, stepped = last, list(indices)
        ended = [index for index in stepped if done[index]]
        return Step(
            np.asarray(rewards, float)[stepped].tolist(),
            np.asarray(terminated)[stepped].tolist(),
            ended,
        )

    def arrivals(self) -> np.ndarray:
        return self._last

    def restart(self, ended: list[int]) -> None:
        if self._over.all():
            self.start([None])

    def close(self) -> None:
        self.env.close()

    def _flat_batch(self, batch: Any) -> np.ndarray:
        nested = self.spaces.observations.layout.nested
        return self._flat(list(iterate(self.env.observation_space, batch)) if nested else batch)

    def _masks_in(self, info: dict[str, Any]) -> list[Any]:
        """Each copy's mask, or None."""
        if "action_mask" in info:
            given = info.get("_action_mask", [True] * self.count)
            return [
                mask if has else None for mask, has in zip(info["action_mask"], given, strict=True)
            ]
        if hasattr(self.env.unwrapped, "action_masks"):
            return list(self.env.unwrapped.action_masks())
        return list(self._call("action_masks")) if self._call else [None] * self.count

    def _show(self, rows: np.ndarray, masks: list[Any]) -> None:
        # What a copy shows before a filler step is never learned from, and may be anything.
        self.observations = rows
        self.observations[self._over] = 0
        self.ready = np.flatnonzero(~self._over).tolist()
        for index, mask in enumerate(masks):
            self._set_mask(index, None if self._over[index] else mask)
