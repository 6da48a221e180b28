"""The best fixed linear model for a whole stream, which online loss is measured against."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special

from upslope.core.errors import InputError
from upslope.core.result import Progress
from upslope.online.blas import one_blas_thread
from upslope.online.hashing import SLOT_BITS, Sparse

BATCH_ROWS = 10_000
MOST_WEIGHTS = 2**23


class Hindsight(NamedTuple):
    """The best fixed linear model for a whole stream.

    Attributes:
        loss: The total log loss of the weights W that minimise it plus `penalty`.
        penalty: l2 / 2 × |W|².
        error_bound: How far `loss` + `penalty` can be above the true minimum.
    """

    loss: float
    penalty: float
    error_bound: float


def best_in_hindsight(
    examples: Iterable[tuple[Sparse, int]], classes: int, l2: float, progress: Progress
) -> Hindsight:
    """Softmax regression by L-BFGS. The features wait on disk, so memory stays bounded."""
    with tempfile.TemporaryDirectory() as folder, one_blas_thread():
        batches, used = _spool(iter(examples), Path(folder))
        # Slots that never occur get no weight.
        columns, width = (np.cumsum(used) - 1).astype(np.int32), int(used.sum())
        if width * classes > MOST_WEIGHTS:
            raise InputError(
                f"Regret needs a weight for each of {width:,} features and {classes:,} classes, "
                f"and the limit is {MOST_WEIGHTS:,}; leave out columns, or do without regret."
            )

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(width, classes)
            total, gradient = l2 / 2 * flat @ flat, l2 * weights
            for batch in batches:
                values, slots, starts, labels = (np.load(path, mmap_mode="r") for path in batch)
                x = scipy.sparse.csr_array((values, columns[slots], starts), (len(labels), width))
                logs = scipy.special.log_softmax(x @ weights, axis=1)
                right = np.arange(len(labels)), labels
                errors = np.exp(logs)
                errors[right] -= 1
                total -= logs[right].sum()
                gradient += x.T @ errors
            progress(0, None, f"best in hindsight: {total:,.1f}")
            return total, gradient.ravel()

        found = scipy.optimize.minimize(
            objective,
            np.zeros(width * classes),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": 1e-11},
        )
    penalty = float(l2 / 2 * found.x @ found.x)
    # The objective is strongly convex, so its gradient bounds the distance to the minimum.
    return Hindsight(float(found.fun) - penalty, penalty, float(found.jac @ found.jac) / (2 * l2))


def _spool(
    examples: Iterator[tuple[Sparse, int]], folder: Path
) -> tuple[list[list[Path]], np.ndarray]:
    batches: list[list[Path]] = []
    used = np.zeros(2**SLOT_BITS, dtype=bool)
    while batch := list(islice(examples, BATCH_ROWS)):
        features, labels = zip(*batch, strict=True)
        slots, values = zip(*features, strict=True)
        starts = np.cumsum([0, *map(len, slots)], dtype=np.int32)
        arrays = (
            np.concatenate(values, dtype=float),
            np.concatenate(slots),
            starts,
            np.array(labels),
        )
        used[arrays[1]] = True
        batches.append([folder / f"{len(batches)}-{part}.npy" for part in range(len(arrays))])
        for path, array in zip(batches[-1], arrays, strict=True):
            np.save(path, array)
    return batches, used
