"""What both collectors hand to the update."""

from typing import NamedTuple

from upslope.deep.networks import Array


class Rollout(NamedTuple):
    """T steps of E copies. A copy restarts as soon as its episode ends."""

    observations: Array
    """[size, T, E], raw."""
    masks: Array | None
    """[actions, T, E]."""
    actions: Array
    outputs: Array
    """[..., T, E], as in `Decision`."""
    rewards: Array
    """[T, E]."""
    next_observations: Array
    """[size, T, E]: what the step led to, not what a restart then showed."""
    terminated: Array
    """[T, E]: the future counts for nothing. Only in Atari can the episode still go on."""
    ended: Array
    """[T, E]: the episode is over, by itself or by a time limit."""
    live: Array
    """[T, E]: a real step. The others only pad a column, and count nowhere."""
    memories: Array | None = None
    """[size, T, E]: what the network remembered before each step."""
    frames: Array | None = None
    next_frames: Array | None = None
    """[T, E, *shape] bytes."""
