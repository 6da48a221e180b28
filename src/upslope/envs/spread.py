"""Copies of a slow environment, spread over this process and some workers."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from upslope.envs.copies import Copies, Step
from upslope.envs.worker import Worker

Call = tuple[str, tuple[Any, ...]]
"""The name of a method of `Copies`, and its arguments."""


class SpreadCopies(Copies):
    """Takes over from `local`. Workers repeat its `history` to reach the same states, so a run
    gives the same result whether or not it is spread."""

    def __init__(
        self, local: Copies, maker_arguments: tuple[Any, ...], processes: int, history: list[Call]
    ) -> None:
        super().__init__(local.count, local.spaces, local.limit)
        cuts = np.linspace(0, self.count, processes + 1).astype(int).tolist()
        self._local, (self._own, *self._theirs) = local, [range(*pair) for pair in pairwise(cuts)]
        self._workers: list[Worker] = []
        try:
            for group in self._theirs:
                self._workers.append(Worker(maker_arguments, self.spaces, len(group)))
                self._workers[-1].send([call for whole in history if (call := _part(whole, group))])
            self._gather(range(len(self._workers)))
        except BaseException:
            self._dismiss()
            raise

    def start(self, seeds: Sequence[int | None]) -> None:
        self._everywhere(("start", (seeds,)), lambda: self._local.start(seeds[: len(self._own)]))

    def step(self, indices: Sequence[int], actions: np.ndarray) -> Step:
        own = [index for index in indices if index in self._own]
        steps = self._everywhere(
            ("step", (indices, actions)), lambda: own and self._local.step(own, actions)
        )
        firsts = [group.start for group in (self._own, *self._theirs)]
        taken = [(first, step) for first, step in zip(firsts, steps, strict=True) if step]
        return Step(
            list(chain.from_iterable(step.rewards for _, step in taken)),
            list(chain.from_iterable(step.terminated for _, step in taken)),
            [first + index for first, step in taken for index in step.ended],
        )

    def arrivals(self) -> np.ndarray:
        return self.observations.copy()

    def restart(self, ended: list[int]) -> None:
        if ended:
            own = [index for index in ended if index in self._own]
            self._everywhere(("restart", (ended,)), lambda: self._local.restart(own))

    def close(self) -> None:
        self._dismiss()
        self._local.close()

    def _everywhere(self, call: Call, locally: Callable[[], Any]) -> list[Any]:
        """Each group's result; None from one that the call does not concern."""
        asked = []
        for number, group in enumerate(self._theirs):
            if part := _part(call, group):
                self._workers[number].send([part])
                asked.append(number)
        return [locally(), *self._gather(asked)]

    def _gather(self, asked: Sequence[int]) -> list[Any]:
        results: list[Any] = [None] * len(self._workers)
        self._show(self._own, self._local.observations, self._local.masks)
        for number in asked:
            results[number], observations, masks = self._workers[number].receive()
            self._show(self._theirs[number], observations, masks)
        return results

    def _show(self, group: range, observations: np.ndarray, masks: np.ndarray | None) -> None:
        self.observations[group.start : group.stop] = observations[: len(group)]
        for index, mask in zip(group, () if masks is None else masks, strict=False):
            self._set_mask(index, mask)

    def _dismiss(self) -> None:
        for worker in self._workers:
            worker.close()


def _part(call: Call, group: range) -> Call | None:
    """The call as it falls to `group`, in that group's own numbering."""
    (name, (listed, *actions)), mine = call, slice(group.start, group.stop)
    own = (
        listed[mine]
        if name == "start"
        else [index - group.start for index in listed if index in group]
    )
    return (name, (own, *(part[:, mine] for part in actions))) if own else None
