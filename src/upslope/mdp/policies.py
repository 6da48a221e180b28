"""Users' policies, in their many forms, as a probability for each of a model's pairs."""

import json
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.compiling import kernel, span
from upslope.core.errors import InputError, check_number
from upslope.core.files import read_text
from upslope.core.memory import check_memory
from upslope.mdp.model import MDP
from upslope.mdp.names import Names, by_label, numbers
from upslope.mdp.rows import Rows
from upslope.mdp.saved_arrays import read_array, read_arrays
from upslope.mdp.solution import Solution

if TYPE_CHECKING:
    from upslope.core.tables import Table

SUM_TOLERANCE = 1.5e-3  # passes 0.333 three times
MOST_JSON_BYTES = 2_000_000_000


def pair_weights(mdp: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    """The probability of taking each pair: `[pair]`, or `[step, pair]` if the step matters."""
    if callable(policy):
        raise InputError("A callable policy has no exact value; upslope.mdp.simulate estimates it.")
    policy = (
        _of_solution(mdp, policy, horizon) if isinstance(policy, Solution) else by_label(policy)
    )
    if isinstance(policy, str) and policy == "uniform":
        return _normalised(mdp, 1 / np.diff(mdp.rows.first_pair)[mdp.rows.owners()])
    if isinstance(policy, str | os.PathLike):
        weights = _from_file(mdp, Path(policy), horizon)
    elif isinstance(policy, Mapping):
        weights = _from_mapping(mdp, policy)
    elif hasattr(policy, "columns"):
        weights = _from_table(mdp, policy, horizon)
    else:
        weights = _from_array(mdp, policy, horizon)
    return _normalised(mdp, weights)


def likeliest(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """The first pair of each state that has its largest weight."""
    pairs = np.empty((*weights.shape[:-1], rows.n_states), np.int64)
    for step, chosen in zip(np.atleast_2d(weights), np.atleast_2d(pairs), strict=True):
        _find_likeliest(rows.first_pair, step, chosen)
    return pairs


def _of_solution(mdp: MDP, solution: Solution, horizon: int | None) -> Any:
    # A table carries a policy over to another model or horizon, by names and steps.
    if solution.mdp.rows is not mdp.rows or solution.criterion.horizon not in (None, horizon):
        return solution.to_frame()
    if solution.weights is None:
        return solution.policy
    return mdp.by_action(solution.weights, 0.0)


def _from_array(mdp: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    n_states, table = mdp.n_states, (mdp.n_states, mdp.n_actions)
    if isinstance(policy, np.ndarray) and policy.dtype.kind in "UO":
        policy = policy.tolist()
    if isinstance(policy, list | tuple) and any(isinstance(item, str) for item in policy):
        policy = [-1 if name is None else mdp.actions.index(name) for name in policy]
    array = numbers("A policy", policy)
    by_step = array.shape == (horizon, n_states)
    if by_step and array.shape == table:  # only the type tells the two forms apart
        by_step = np.asarray(policy).dtype.kind in "iu"
    if by_step or array.shape == (n_states,):
        if ((array % 1 != 0) | (array < -1) | (array >= mdp.n_actions)).any():
            raise InputError(f"A policy's actions are numbered from 0 to {mdp.n_actions - 1}.")
        *step, state = np.nonzero(array >= 0)
        action, weight = array[*step, state].astype(np.int64), np.ones(len(state))
    elif array.shape in (table, (horizon, *table)):
        *step, state, action = np.nonzero(array)
        weight = array[*step, state, action]
    else:
        steps = f", or either with a leading axis of {horizon} steps" if horizon else ""
        raise InputError(
            f"The policy has shape {array.shape}; it must be {table[:1]} for actions, or {table} "
            f"for their probabilities{steps}."
        )
    return _scatter(mdp, state, action, weight, step[0] if step else None, horizon)


def _from_mapping(mdp: MDP, policy: Mapping[Any, Any]) -> np.ndarray:
    def chances(taken: Any) -> Mapping[Any, Any]:
        if isinstance(taken, Hashable):
            return {taken: 1}
        if not isinstance(taken, Mapping):
            raise InputError(f"A state maps to an action, or to a mapping of them, not {taken!r}.")
        return {name: check_number(f"The chance of {name!r}", taken[name]) for name in taken}

    entries = [
        (mdp.states.index(state), mdp.actions.index(action), weight)
        for state, taken in policy.items()
        for action, weight in chances(taken).items()
        if action is not None
    ]
    state, action, weight = numbers("A policy", entries).reshape(-1, 3).T
    return _scatter(mdp, state.astype(np.int64), action.astype(np.int64), weight)


def _from_file(mdp: MDP, path: Path, horizon: int | None) -> np.ndarray:
    if not path.is_file():
        raise InputError(f'There is no policy file {path}; give a file, or "uniform".')
    suffix = path.suffix.lower()
    if suffix == ".npz":
        if len(found := read_arrays(path, {"policy", "expert_policy"})) != 1:
            raise InputError(f"{path} needs one array named policy (or expert_policy).")
        return _from_array(mdp, found.popitem()[1], horizon)
    if suffix == ".npy":
        return _from_array(mdp, read_array(path), horizon)
    if suffix != ".json":
        return _from_table(mdp, path, horizon)
    text = read_text(path, MOST_JSON_BYTES)
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}.") from error
    if not isinstance(saved, Mapping):
        return _from_array(mdp, saved, horizon)
    if "error_bound" in saved and "policy" in saved:  # what `solve --json` printed
        if saved.get("horizon"):
            raise InputError(f"{path} holds step 0 only; save a policy for every step with --out.")
        saved = saved["policy"]
    return _from_mapping(mdp, saved)


def _from_table(mdp: MDP, source: Any, horizon: int | None) -> np.ndarray:
    from upslope.core.tables import read_table
    from upslope.mdp.table import ACTION, PROBABILITY, STATE

    table = read_table(source, expect=["state", "action"], numeric=PROBABILITY)
    state = _positions(mdp.states, table, table.column(*STATE), allow_empty=False)
    action = _positions(mdp.actions, table, table.column(*ACTION, "policy"), allow_empty=True)
    acts, chances = action >= 0, table.find(*PROBABILITY)
    weight = table.numbers(chances, allow_empty=True) if chances else np.ones(len(table))
    for row in np.flatnonzero(acts & np.isnan(weight)).tolist():
        raise InputError(f"{table.where(row, str(chances))} is empty; it needs a probability.")
    step = None
    if table.find("step"):
        step = table.numbers("step")[acts]
        if horizon is None or ((step % 1 != 0) | (step < 0) | (step >= horizon)).any():
            raise InputError(
                f"{table.name} has steps {step.min():g} to {step.max():g}; they must count from 0 "
                "to one less than the horizon."
            )
        step = step.astype(np.int64)
    return _scatter(mdp, state[acts], action[acts], weight[acts], step, horizon)


def _positions(names: Names, table: "Table", column: str, allow_empty: bool) -> np.ndarray:
    """The position of each cell's name, or -1 for an empty one."""
    labels = table.labels(column, allow_empty)
    places = np.arange(min(len(names), len(labels)))
    found = labels.replace_strict(names.column(places), places, default=None)
    # What is not spelled as we write it is looked up a name at a time.
    others = {
        label: names.find(label) if label else -1
        for label in labels.filter(found.is_null()).unique()
    }
    if others:
        found = found.fill_null(
            labels.replace_strict(others, default=None, return_dtype=found.dtype)
        )
    for row in found.is_null().arg_true():
        raise InputError(
            f"{table.where(row, column)}: the model has no {names.kind} {labels[row]!r}."
        )
    return found.to_numpy()


def _scatter(
    mdp: MDP,
    state: np.ndarray,
    action: np.ndarray,
    weight: np.ndarray,
    step: np.ndarray | None = None,
    horizon: int | None = None,
) -> np.ndarray:
    rows = mdp.rows
    pair = np.empty(len(state), np.int64)
    state, action = np.array(state, np.int64), np.array(action, np.int64)
    _find_pairs(rows.first_pair, mdp.pair_action, state, action, pair)
    known = mdp.pair_action[pair] == action
    bad = ~(weight >= 0)
    if not known.all():  # what a policy says about a terminal state does not matter
        bad |= ~known & (weight > 0) & ~mdp.terminal[state]
    for entry in np.flatnonzero(bad):
        taken = f"action {mdp.actions[action[entry]]!r} in state {mdp.states[state[entry]]!r}"
        problem = "where it is not allowed" if weight[entry] > 0 else f"with chance {weight[entry]}"
        raise InputError(f"The policy takes {taken}, {problem}.")
    if step is None or horizon is None:
        return np.bincount(pair, weight * known, rows.n_pairs).astype(float, copy=False)
    check_memory(
        24 * horizon * rows.n_pairs, f"A policy for {horizon:,} steps", "shorten the horizon"
    )
    weights = np.bincount(step * rows.n_pairs + pair, weight * known, horizon * rows.n_pairs)
    return weights.astype(float, copy=False).reshape(horizon, -1)


def _normalised(mdp: MDP, weights: np.ndarray) -> np.ndarray:
    totals = mdp.rows.over_pairs(np.add, weights)
    wrong = ~(np.abs(totals - 1) <= SUM_TOLERANCE)
    if wrong.any():
        wrong &= ~mdp.terminal & (np.diff(mdp.rows.first_pair) > 1) | (totals != 0)
    for *step, state in np.argwhere(wrong):
        total = totals[*step, state]
        if total != 0 or _choice_matters(mdp, state):
            place = f"state {mdp.states[state]!r}" + (f" at step {step[0]}" if step else "")
            if total == 0:
                raise InputError(f"The policy has no action for {place}.")
            raise InputError(f"The policy's probabilities for {place} sum to {total:.10g}, not 1.")
    if (totals == 1).all():
        return weights
    weights[..., mdp.rows.first_pair[:-1]] += totals == 0
    return weights / np.repeat(totals + (totals == 0), np.diff(mdp.rows.first_pair), axis=-1)


def _choice_matters(mdp: MDP, state: int) -> bool:
    rows, effects = mdp.rows, set()
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        row = slice(rows.first_outcome[pair], rows.first_outcome[pair + 1])
        effects.add((rows.reward[pair], *rows.next_state[row], *rows.probability[row]))
    return len(effects) > 1


@kernel
def _find_pairs(
    first_pair: np.ndarray,
    pair_action: np.ndarray,
    state: np.ndarray,
    action: np.ndarray,
    pair: np.ndarray,
) -> None:
    """The pair of each state and action, by bisection; a neighbour where there is none."""
    for entry in range(len(pair)):
        low, high = np.int64(first_pair[state[entry]]), first_pair[state[entry] + 1] - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if pair_action[middle] < action[entry] else (low, middle)
        pair[entry] = low


@kernel
def _find_likeliest(first_pair: np.ndarray, weights: np.ndarray, chosen: np.ndarray) -> None:
    for state in range(len(chosen)):
        chosen[state] = first_pair[state]
        for pair in span(first_pair, state):
            if weights[pair] > weights[chosen[state]]:
                chosen[state] = pair
