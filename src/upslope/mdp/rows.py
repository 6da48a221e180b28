"""The form in which solvers see every model: one sparse row for each allowed (state, action)."""

from typing import NamedTuple

import numpy as np

from upslope.core.compiling import kernel, span

INDEX = np.uint32  # unsigned, so that compiled loops skip the test for negative indices
UNIT = 2.0**-53  # the largest relative error of one rounding
EXACT = np.empty(0)


class Rows(NamedTuple):
    """State `s` owns pairs `first_pair[s]:first_pair[s+1]`, and a pair its outcomes likewise.

    Every state owns a pair. One with no action has an *ending*: a pair with no outcome and no
    reward. Probabilities are positive, and a successor may appear twice in a row. A *choice* is a
    deterministic policy, as the pair that each state takes.
    """

    first_pair: np.ndarray
    first_outcome: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    """The mean for each pair."""
    reward_error: np.ndarray
    """How far rounding may have moved each mean; `EXACT` where none was computed."""
    probability_error: float = 0.0
    """The relative error of each probability, beyond a factor that its whole row shares."""

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.first_pair) - 1

    @property
    def n_pairs(self) -> int:
        """The number of pairs, endings included."""
        return len(self.reward)

    @property
    def n_outcomes(self) -> int:
        """The number of outcomes, over all pairs."""
        return len(self.next_state)

    def owners(self) -> np.ndarray:
        """The state of each pair."""
        return np.repeat(np.arange(self.n_states), np.diff(self.first_pair))

    def lengths(self) -> np.ndarray:
        """The number of outcomes of each pair."""
        return np.diff(self.first_outcome).astype(np.int64)

    def ended(self) -> np.ndarray:
        """Marks the states that have an ending."""
        first = self.first_outcome[self.first_pair]
        return first[1:] == first[:-1]

    def over_pairs(self, combine: np.ufunc, per_pair: np.ndarray) -> np.ndarray:
        """Combine each state's pairs along the last axis, as with `np.add` or `np.maximum`."""
        return combine.reduceat(per_pair, self.first_pair[:-1].astype(np.intp), axis=-1)

    def errors(self) -> np.ndarray:
        """`reward_error`, with an entry for each pair."""
        return self.reward_error if len(self.reward_error) else np.zeros(self.n_pairs)

    def paying(self, reward: np.ndarray) -> "Rows":
        """The same transitions with other rewards, which are taken as exact."""
        return self._replace(reward=reward, reward_error=EXACT)


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of these counts begins, and then their total."""
    first = np.zeros(len(counts) + 1, INDEX)
    np.cumsum(counts, out=first[1:], dtype=INDEX)
    return first


def with_endings(
    rows: Rows, pair_counts: np.ndarray, labels: np.ndarray
) -> tuple[Rows, np.ndarray]:
    """Deal the pairs out to states in order, and give an ending to each state that gets none.

    `labels` has an entry for each pair, and comes back with -1 for each ending.
    """
    first_pair = offsets(pair_counts)
    if pair_counts.all():
        return rows._replace(first_pair=first_pair), labels
    gaps = first_pair[:-1][pair_counts == 0].astype(np.int64)
    filled = rows._replace(
        first_pair=offsets(np.maximum(pair_counts, 1)),
        first_outcome=np.insert(rows.first_outcome, gaps, rows.first_outcome[gaps]),
        reward=np.insert(rows.reward, gaps, 0),
        reward_error=np.insert(rows.reward_error, gaps, 0) if len(rows.reward_error) else EXACT,
    )
    return filled, np.insert(labels, gaps, -1)


def restrict(
    rows: Rows, keep: np.ndarray, group: np.ndarray | None = None
) -> tuple[Rows, np.ndarray]:
    """Keep the marked pairs, and merge states that share a `group` number into one state.

    Also returns the old number of each new pair, with -1 for a new ending.
    """
    pairs = np.flatnonzero(keep)
    owners, n_states = rows.owners()[pairs], rows.n_states
    if group is not None:
        owners, n_states = group[owners], int(group.max()) + 1
        pairs = pairs[np.argsort(owners, kind="stable")]
    kept = _take(rows, pairs, np.ones(len(pairs)))
    if group is not None:
        kept = kept._replace(next_state=group.astype(INDEX)[kept.next_state])
    return with_endings(kept, np.bincount(owners, minlength=n_states), pairs)


def under_policy(rows: Rows, weights: np.ndarray) -> Rows:
    """The model with one pair per state that results from taking pairs with these probabilities."""
    pairs = np.flatnonzero(weights > 0)
    weights = weights[pairs]
    taken = _take(rows, pairs, weights)
    one_each = np.arange(rows.n_states + 1, dtype=INDEX)
    if len(pairs) == rows.n_states:
        return taken._replace(first_pair=one_each)
    first = np.searchsorted(pairs, rows.first_pair)
    terms = weights * taken.reward
    error = np.add.reduceat(weights * taken.errors(), first[:-1])
    error += rounding(np.diff(first)) * np.add.reduceat(np.abs(terms), first[:-1])
    return taken._replace(
        first_pair=one_each,
        first_outcome=taken.first_outcome[first],
        reward=np.add.reduceat(terms, first[:-1]),
        reward_error=error,
        # Two roundings, and the mixed rows may each have summed to 1 only roughly.
        probability_error=rows.probability_error + (3 * int(taken.lengths().max()) + 3) * UNIT,
    )


def leaves(rows: Rows, group: np.ndarray) -> np.ndarray:
    """Marks the pairs that can lead out of their state's group."""
    marks = np.zeros(rows.n_pairs, np.bool_)
    _mark_leaving(rows, group, marks)
    return marks


@kernel
def _mark_leaving(rows: Rows, group: np.ndarray, marks: np.ndarray) -> None:
    for state in range(len(group)):
        for pair in span(rows.first_pair, state):
            for outcome in span(rows.first_outcome, pair):
                if group[rows.next_state[outcome]] != group[state]:
                    marks[pair] = True
                    break


@kernel
def _gather(rows: Rows, pairs: np.ndarray, weights: np.ndarray, into: Rows) -> None:
    for new, pair in enumerate(pairs):
        place = np.int64(into.first_outcome[new])
        for outcome in span(rows.first_outcome, pair):
            into.next_state[place] = rows.next_state[outcome]
            into.probability[place] = rows.probability[outcome] * weights[new]
            place += 1


def _take(rows: Rows, pairs: np.ndarray, weights: np.ndarray) -> Rows:
    """Copies of these pairs with weighted probabilities; the caller sets `first_pair`."""
    first_outcome = offsets(rows.first_outcome[pairs + 1] - rows.first_outcome[pairs])
    taken = rows._replace(
        first_outcome=first_outcome,
        next_state=np.empty(first_outcome[-1], INDEX),
        probability=np.empty(first_outcome[-1]),
        reward=rows.reward[pairs],
        reward_error=rows.reward_error[pairs] if len(rows.reward_error) else EXACT,
    )
    _gather(rows, pairs, weights, taken)
    return taken


def rounding(terms: np.ndarray | int) -> np.ndarray:
    """The relative error of an expectation over this many terms, against exact arithmetic.

    Per term: one rounding to add it up, three for how far a stored row's sum may be from 1, and
    two where it mixes a policy's actions. The rest covers the operations around the sum.
    """
    return (6 * np.asarray(terms, float) + 10) * UNIT
