"""Models from a function, explored from the start."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from upslope.core.errors import InputError, check_count
from upslope.mdp.building import MOST_STATES, from_outcomes
from upslope.mdp.model import MDP

MOST_LISTED = 1_000_000  # actions of one state, or outcomes of one action
OUTCOMES_PER_STATE = 50  # times `max_states`, in all


def from_function(
    outcomes: Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]],
    actions: Callable[[Any], Iterable[Hashable]] | Sequence[Hashable],
    start: Hashable | Mapping[Any, float],
    max_states: int,
) -> MDP:
    max_states = check_count("max_states", max_states, most=MOST_STATES)
    if not isinstance(start, Mapping | Hashable):
        raise InputError(f"States must be hashable, such as tuples, and start is {start!r}.")
    start = start if isinstance(start, Mapping) else {start: 1.0}
    states = list(start)
    state_numbers = {state: number for number, state in enumerate(states)}
    action_numbers: dict[Hashable, int] = {}
    pairs, successors, chances, rewards = array("q"), array("q"), array("d"), array("d")
    for number, state in enumerate(states):  # the list grows as states are found
        offered = _listed(actions(state) if callable(actions) else actions, "actions", state)
        try:
            taken = [action_numbers.setdefault(action, len(action_numbers)) for action in offered]
        except TypeError as error:
            raise InputError(f"actions({state!r}) must be hashable: {error}.") from error
        if len(set(taken)) < len(taken):
            raise InputError(f"actions({state!r}) lists an action twice.")
        for action, action_number in zip(offered, taken, strict=True):
            listed, before = _listed(outcomes(state, action), "outcomes", state), len(chances)
            try:
                for chance, successor, reward in listed:
                    if chance == 0:
                        continue
                    found = state_numbers.setdefault(successor, len(states))
                    if found == len(states):
                        states.append(successor)
                    successors.append(found)
                    chances.append(chance)
                    rewards.append(reward)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"outcomes({state!r}, {action!r}) must yield (probability, next_state, reward) "
                    f"with a hashable next state: {error}."
                ) from error
            if len(chances) == before:
                raise InputError(
                    f"outcomes({state!r}, {action!r}) yields nothing possible; "
                    "a terminal state is one for which actions() lists none."
                )
            pairs.extend((number, action_number, len(chances) - before))
        if len(states) > max_states or len(chances) > OUTCOMES_PER_STATE * max_states + MOST_LISTED:
            raise InputError(
                f"The function has reached {len(states):,} states, such as {states[-1]!r}, and "
                f"{len(chances):,} outcomes, and goes on; bound the states, or raise max_states."
            )
    owner, act, count = np.asarray(pairs).reshape(-1, 3).T
    columns = map(np.asarray, (successors, chances, rewards))
    mdp = from_outcomes(
        states, list(action_numbers), np.repeat(owner, count), np.repeat(act, count), *columns
    )
    return mdp.with_details(start=[*start.values()] + [0.0] * (len(states) - len(start)))


def _listed(items: Iterable[Any] | None, kind: str, state: Hashable) -> list[Any]:
    listed = [] if items is None else list(islice(items, MOST_LISTED + 1))
    if len(listed) > MOST_LISTED:
        raise InputError(f"State {state!r} has more than {MOST_LISTED:,} {kind}.")
    return listed
