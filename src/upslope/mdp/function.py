"""Models from a function, explored from the start."""

import reprlib
import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from upslope.core.errors import InputError, check_count
from upslope.core.memory import memory_limit
from upslope.mdp.building import MOST_OUTCOMES, MOST_STATES, from_outcomes
from upslope.mdp.model import MDP

MOST_LISTED = 1_000_000  # actions of one state, or outcomes of one action
# For each of `max_states`, over all the states together:
OUTCOMES_PER_STATE = 50
BYTES_PER_STATE = 500  # states that hold their own history grow without end
BYTES_PER_OUTCOME = 100  # at the peak of building


def from_function(
    outcomes: Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]],
    actions: Callable[[Any], Iterable[Hashable]] | Iterable[Hashable],
    start: Hashable | Mapping[Any, float],
    max_states: int,
) -> MDP:
    """See `MDP.from_function`."""
    if not isinstance(start, Mapping | Hashable):
        raise InputError(f"States must be hashable, such as tuples, and start is {start!r}.")
    start = start if isinstance(start, Mapping) else {start: 1.0}
    if not start:
        raise InputError("start must hold at least one state.")
    found = _Found(list(start), check_count("max_states", max_states, most=MOST_STATES))
    # An iterator would be spent on the first state, and leave all the others terminal.
    everywhere = [] if callable(actions) else _listed(actions, "actions", found.states[0])
    for number, state in enumerate(found.states):  # the list grows as states are found
        offered = _listed(actions(state), "actions", state) if callable(actions) else everywhere
        for action, action_number in zip(offered, found.number(offered, state), strict=True):
            listed = _listed(outcomes(state, action), "outcomes", state)
            found.add(number, action, action_number, listed)
    chances = [*start.values()] + [0.0] * (len(found.states) - len(start))
    return found.model().with_details(start=chances)


class _Found:
    """The states, actions and outcomes so far."""

    def __init__(self, starts: list[Hashable], max_states: int) -> None:
        self.states, self._max_states = starts, max_states
        self._state_numbers = {state: number for number, state in enumerate(starts)}
        self._action_numbers: dict[Hashable, int] = {}
        self._pairs, self._successors = array("I"), array("I")
        self._chances, self._rewards = array("d"), array("d")
        self._state_bytes = 0
        self._most_bytes = min(BYTES_PER_STATE * max(max_states, MOST_LISTED), memory_limit() / 4)
        most = OUTCOMES_PER_STATE * max_states + MOST_LISTED
        self._most_outcomes = min(most, MOST_OUTCOMES, memory_limit() / BYTES_PER_OUTCOME)

    def number(self, actions: list[Hashable], state: Hashable) -> list[int]:
        known = self._action_numbers
        try:
            numbers = [known.setdefault(action, len(known)) for action in actions]
        except TypeError as error:
            raise InputError(f"actions({state!r}) must be hashable: {error}.") from error
        if len(set(numbers)) < len(numbers):
            raise InputError(f"actions({state!r}) lists an action twice.")
        return numbers

    def add(self, owner: int, action: Hashable, action_number: int, outcomes: list[Any]) -> None:
        states, chances, before = self.states, self._chances, len(self._chances)
        try:
            for chance, successor, reward in outcomes:
                if chance == 0:
                    continue
                number = self._state_numbers.setdefault(successor, len(states))
                if number == len(states):
                    states.append(successor)
                    self._state_bytes += sys.getsizeof(successor)
                self._successors.append(number)
                chances.append(chance)
                self._rewards.append(reward)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"outcomes({states[owner]!r}, {action!r}) must yield (probability, next_state, "
                f"reward) with a hashable next state: {error}."
            ) from error
        if len(chances) == before:
            raise InputError(
                f"outcomes({states[owner]!r}, {action!r}) yields nothing possible; "
                "a terminal state is one for which actions() lists none."
            )
        self._pairs.extend((owner, action_number, len(chances) - before))
        is_large = len(states) > self._max_states or len(chances) > self._most_outcomes
        if is_large or self._state_bytes > self._most_bytes:
            raise InputError(
                f"The function has reached {len(states):,} states, such as "
                f"{reprlib.repr(states[min(len(states) - 1, 1000)])}, and {len(chances):,} "
                "outcomes, and goes on; bound the states, or raise max_states if memory allows."
            )

    def model(self) -> MDP:
        owner, action, count = np.asarray(self._pairs).reshape(-1, 3).T
        columns = map(np.asarray, (self._successors, self._chances, self._rewards))
        pair = np.repeat(owner, count), np.repeat(action, count)
        return from_outcomes(self.states, list(self._action_numbers), *pair, *columns)


def _listed(items: Iterable[Any] | None, kind: str, state: Hashable) -> list[Any]:
    listed = [] if items is None else list(islice(items, MOST_LISTED + 1))
    if len(listed) > MOST_LISTED:
        raise InputError(f"State {state!r} has more than {MOST_LISTED:,} {kind}.")
    return listed
