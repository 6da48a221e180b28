"""Upslope alone: peak memory, a large table from file to answer, and the command's start-up.

python benchmarks/mdp/scale.py [memory] [table] [start-up]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import families
import numpy as np
import polars as pl
from scipy import sparse

import upslope


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def command(*arguments: object, environment: dict[str, str] | None = None) -> float:
    start, words = time.perf_counter(), [sys.executable, "-m", "upslope", "solve", *arguments]
    subprocess.run([*map(str, words)], check=True, stdout=subprocess.DEVNULL, env=environment)
    return time.perf_counter() - start


def memory(n_states: int = 1_000_000, n_actions: int = 5, width: int = 20) -> None:
    """The peak of the whole process, which holds the caller's arrays too."""
    generator, n_pairs = np.random.default_rng(0), n_states * n_actions
    chances = generator.random((n_pairs, width))
    chances /= chances.sum(axis=1, keepdims=True)
    successors = generator.integers(n_states, size=chances.size, dtype=np.int32)
    first = np.arange(0, chances.size + 1, width, dtype=np.int32)
    P = sparse.csr_array((chances.ravel(), successors, first), shape=(n_pairs, n_states))
    states, actions = np.divmod(np.arange(n_pairs), n_actions)
    start = time.perf_counter()
    mdp = upslope.MDP.from_pairs(states, actions, generator.random(n_pairs), P)
    upslope.solve(mdp, gamma=0.99, tol=1e-6)
    seconds, peak = (
        time.perf_counter() - start,
        peak_bytes(resource.getrusage(resource.RUSAGE_SELF)),
    )
    size = P.data.nbytes + P.indices.nbytes + P.indptr.nbytes
    print(
        f"{P.nnz:,} non-zeros: {seconds:.1f} s, peak {peak / 1e9:.2f} GB, "
        f"{peak / size:.2f} times the {size / 1e9:.2f} GB of the CSR arrays"
    )


def table() -> None:
    frame = upslope.MDP.from_pairs(*families.random(100_000)).to_frame()
    named = frame.with_columns(
        ("state " + pl.col(name)).alias(name) for name in ("state", "next_state")
    ).sample(fraction=1, shuffle=True, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("numbered.csv", frame), ("named, shuffled.csv", named)):
            rows.write_csv(path := Path(folder, name))
            seconds = [command(path, "--gamma", 0.99, "--json") for _ in range(2)]
            print(f"{len(rows):,} rows, {name}: {seconds[0]:.1f} s, then {seconds[1]:.1f} s")


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        first, *later = (command("star-grid", environment=environment) for _ in range(6))
    print(f"upslope solve star-grid: {first:.1f} s to compile, then {np.median(later):.2f} s")


if __name__ == "__main__":
    for name, measurement in {"memory": memory, "table": table, "start-up": start_up}.items():
        if name in sys.argv[1:] or len(sys.argv) == 1:
            measurement()
