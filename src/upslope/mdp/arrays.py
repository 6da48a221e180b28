"""Models from arrays: dense, sparse, or one row per pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from upslope.core.compiling import kernel
from upslope.core.errors import InputError, check_choice
from upslope.core.memory import check_memory
from upslope.mdp.building import Pairs, assemble, check_size, stable_order
from upslope.mdp.model import MDP
from upslope.mdp.names import numbers
from upslope.mdp.rows import INDEX, offsets
from upslope.mdp.threads import in_threads

COPIED_OUTCOMES = 1 << 16  # a matrix with more is shared with the caller, to spare the memory
BYTES_PER_PAIR = 40  # allowed or not


def from_arrays(P: Any, R: Any, layout: str | None, details: Mapping[str, Any]) -> MDP:
    """See `MDP.from_arrays`."""
    matrix, shape, layout = _transitions(P, layout)
    n_states, n_actions = shape[2], shape[layout == "sas"]
    state, action = np.divmod(np.arange(n_states * n_actions), n_actions)
    row = np.arange(len(state)) if layout == "sas" else action * n_states + state
    if layout == "ass":
        matrix = matrix[row]
    reward, per_outcome = _rewards(R, shape, matrix, row, (n_states, n_actions))
    allowed = np.diff(matrix.indptr) > 0
    if not per_outcome:
        # An empty row that pays is more likely a slip than a mark, and is refused for its sum.
        allowed = (allowed | (np.isfinite(reward) & (reward != 0))) & (reward != -np.inf)
    if not allowed.all():
        state, action, matrix = state[allowed], action[allowed], matrix[allowed]
        reward = reward if per_outcome else reward[allowed]
    pairs = Pairs(state, action, matrix.indptr, matrix.indices, matrix.data)
    return _named(n_states, n_actions, pairs, reward, per_outcome, details)


def from_pairs(
    states: ArrayLike, actions: ArrayLike, rewards: ArrayLike, P: Any, details: Mapping[str, Any]
) -> MDP:
    """See `MDP.from_pairs`."""
    state, action = _whole_numbers("states", states), _whole_numbers("actions", actions)
    reward = numbers("rewards", rewards).copy()
    matrix: Any = P if sparse.issparse(P) else numbers("P", P)
    if matrix.ndim != 2 or not state.shape == action.shape == reward.shape == matrix.shape[:1]:
        raise InputError(
            "states, actions and rewards need one entry for each row of P, but their shapes are "
            f"{state.shape}, {action.shape}, {reward.shape} and {matrix.shape}."
        )
    n_states = matrix.shape[1]
    in_order, lowest, last_state, last_action = _survey(state, action)
    check_size(n_states, last_action + 1, matrix.nnz if sparse.issparse(P) else 0)
    if lowest < 0 or last_state >= n_states:
        raise InputError(
            f"States are numbered from 0 to {n_states - 1}, like the columns of P, and actions "
            f"from 0; found {lowest if lowest < 0 else last_state}."
        )
    matrix = P.tocsr(copy=P.nnz <= COPIED_OUTCOMES) if sparse.issparse(P) else _compress(matrix)
    if not in_order:
        order = stable_order(state * (last_action + 1) + action)
        state, action, reward, matrix = state[order], action[order], reward[order], matrix[order]
        for twice in np.flatnonzero((np.diff(state) == 0) & (np.diff(action) == 0)):
            raise InputError(f"State {state[twice]}, action {action[twice]} is given twice.")
    if reward.min() == -np.inf:
        keep = reward != -np.inf
        state, action, reward, matrix = state[keep], action[keep], reward[keep], matrix[keep]
    pairs = Pairs(state, action, matrix.indptr, matrix.indices, numbers("P", matrix.data))
    return _named(n_states, last_action + 1, pairs, reward, False, details)


def _named(
    n_states: int,
    n_actions: int,
    pairs: Pairs,
    reward: np.ndarray,
    per_outcome: bool,
    details: Mapping[str, Any],
) -> MDP:
    details, names = dict(details), []
    for keyword, size in (("state_names", n_states), ("action_names", n_actions)):
        given = details.pop(keyword, None)
        if given is not None and not len(given) == len(set(given)) == size:
            raise InputError(f"{keyword} must hold {size:,} different names.")
        names.append(range(size) if given is None else list(given))
    return assemble(names[0], names[1], pairs, reward, per_outcome).with_details(**details)


def _transitions(P: Any, layout: str | None) -> tuple[sparse.csr_array, tuple[int, ...], str]:
    """P with its first two axes as one, its shape, and its layout."""
    if layout is not None:
        check_choice("layout", layout, ("sas", "ass"))
    if _is_sparse_list(P):
        if layout == "sas":
            raise InputError('A list of sparse matrices has one for each action: layout is "ass".')
        shape = (len(P), *P[0].shape)
        return _stack("P", P), shape, _layout(shape, "ass")
    P = P if sparse.issparse(P) else numbers("P", P)
    shape, layout = P.shape, _layout(P.shape, layout)
    entries = max(P.nnz, shape[0] * shape[1]) if sparse.issparse(P) else P.size
    check_size(shape[2], shape[layout == "sas"], entries)
    check_memory(BYTES_PER_PAIR * shape[0] * shape[1], f"P of shape {shape}", "use from_pairs")
    flat = P.reshape((-1, shape[2]))
    return sparse.csr_array(flat) if sparse.issparse(P) else _compress(flat), shape, layout


def _layout(shape: tuple[int, ...], layout: str | None) -> str:
    if len(shape) != 3:
        raise InputError(f"P must have three axes, not shape {shape}; for two, use from_pairs.")
    fits = [name for name, axis in (("sas", 0), ("ass", 1)) if shape[axis] == shape[2]]
    if not fits or (layout is not None and layout not in fits):
        wanted = {None: "P[s,a,s'] or P[a,s,s']", "sas": "P[s,a,s']", "ass": "P[a,s,s']"}[layout]
        raise InputError(f"P has shape {shape}, which cannot be {wanted}.")
    if layout is None and len(fits) == 2 and shape[2] > 1:
        raise InputError(
            f"P has as many states as actions, {shape[2]}, so its layout must be given: "
            """layout="sas" for P[s,a,s'], or "ass" for P[a,s,s']."""
        )
    return layout or fits[0]


def _rewards(
    R: Any, shape: tuple[int, ...], matrix: Any, row: np.ndarray, table: tuple[int, int]
) -> tuple[np.ndarray, bool]:
    """The reward of each row of `matrix`, or of each of its entries, and which of the two."""
    if _is_sparse_list(R):
        given, given_shape = _stack("R", R), (len(R), *R[0].shape)
    else:
        given = R if sparse.issparse(R) else numbers("R", R)
        given_shape = given.shape
    if given_shape == shape:
        flat = given.reshape((-1, shape[2]))
        flat = sparse.csr_array(flat) if sparse.issparse(flat) else flat
        return flat[np.repeat(row, np.diff(matrix.indptr)), matrix.indices], True
    if given_shape not in (table, table[:1]):
        raise InputError(
            f"R has shape {given_shape}; it must be {table} for R[s,a], or {shape} like P."
        )
    given = given.toarray() if sparse.issparse(given) else given
    return np.broadcast_to(given.reshape(table[0], -1), table).flatten(), False


def _is_sparse_list(matrices: Any) -> bool:
    is_list = isinstance(matrices, list | tuple) or getattr(matrices, "dtype", None) == np.object_
    return is_list and len(matrices) > 0 and all(map(sparse.issparse, matrices))


def _stack(name: str, matrices: Any) -> sparse.csr_array:
    if len({matrix.shape for matrix in matrices}) > 1:
        raise InputError(f"The matrices in {name} must all have the same shape.")
    check_size(max(matrices[0].shape), len(matrices), sum(matrix.nnz for matrix in matrices))
    return sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")


def _compress(dense: np.ndarray) -> sparse.csr_array:
    """Like `csr_array(dense)`, which takes ten times as long."""
    check_size(1, 1, dense.size)
    dense, counts = np.ascontiguousarray(dense), np.empty(len(dense), INDEX)
    in_threads(_count_entries, len(dense), dense.size // 4, dense, counts)
    first = offsets(counts).view(np.int32)
    column, entry = np.empty(first[-1], np.int32), np.empty(first[-1])
    in_threads(_copy_entries, len(dense), dense.size // 4, dense, first, column, entry)
    return sparse.csr_array((entry, column, first), shape=dense.shape)


def _whole_numbers(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    kind = array.dtype.kind
    if kind not in "iu" and (kind != "f" or (array != np.floor(array)).any()):
        raise InputError(f"{name} must be whole numbers; for named ones, use from_frame.")
    if kind != "i" and (largest := np.abs(array).max(initial=0)) >= 2.0**63:
        raise InputError(f"{name} must be numbered from 0, without gaps; found {largest}.")
    return np.require(array, np.int64, ["C", "W"])


@kernel
def _survey(state: np.ndarray, action: np.ndarray) -> tuple[bool, int, int, int]:
    """Whether the pairs strictly increase; the lowest number; the highest state and action."""
    in_order, lowest, last_state, last_action = True, 0, -1, -1
    for pair in range(len(state)):
        lowest = min(lowest, state[pair], action[pair])
        last_state, last_action = max(last_state, state[pair]), max(last_action, action[pair])
    for pair in range(len(state) - 1):
        same_state = state[pair + 1] == state[pair]
        in_order &= (state[pair + 1] > state[pair]) | same_state & (action[pair + 1] > action[pair])
    return in_order, lowest, last_state, last_action


@kernel
def _count_entries(dense: np.ndarray, counts: np.ndarray, begin: int, end: int) -> None:
    for row in range(begin, end):
        count = 0
        for column in range(dense.shape[1]):
            count += dense[row, column] != 0
        counts[row] = count


@kernel
def _copy_entries(
    dense: np.ndarray,
    first: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for row in range(begin, end):
        place, column = first[row], 0
        while place < first[row + 1]:  # no branch on the entry, which could not be predicted
            columns[place], entries[place] = column, dense[row, column]
            place += dense[row, column] != 0
            column += 1
