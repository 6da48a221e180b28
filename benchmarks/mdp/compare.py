"""Upslope against QuantEcon and MDPSolver, each with its best method for each model.

    python benchmarks/mdp/compare.py [FAMILY ... | evaluation] [--most-states N] [--least-states N]

Every time includes building the solver's model, and only counts if the values are within 1e-6.
"""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import families
import mdpsolver
import numpy as np
from families import Arrays
from quantecon.markov import DiscreteDP
from timing import Contender, Timing, measure

import upslope

TOL = 1e-6
LONGEST_RUN = 100  # seconds
MOST_LISTED = 20_000_000  # MDPSolver takes Python lists, and more entries do not fit in memory
EVALUATIONS = [  # family, states, gamma, and whether the policy is the optimal or a random one
    ("random", 5_000, 0.99, False),
    ("grid", 90_000, 0.999, True),
    ("grid", 2_500, 0.9, False),
    ("grid", 10_000, 0.999, False),
    ("grid", 90_000, 0.999, False),
    ("grid", 40_000, 0.99999, False),
    ("tandem", 40_000, 0.999, False),
    ("maze", 100_000, 0.999, False),
    ("queue", 100_000, 0.999, False),
]


def ours(arrays: Arrays, gamma: float, policy=None) -> Contender:
    def solve(mdp):
        return upslope.solve(mdp, gamma, tol=TOL, policy=policy).values

    return partial(upslope.MDP.from_pairs, *arrays), solve


def quantecon(arrays: Arrays, gamma: float):
    return partial(DiscreteDP, arrays.rewards, arrays.P, gamma, arrays.states, arrays.actions)


def quantecon_methods(arrays: Arrays, gamma: float) -> Iterator[tuple[str, Contender]]:
    def solve(model, **method):  # its values are within epsilon / 2
        return model.solve(epsilon=2 * TOL, max_iter=10**6, **method).v

    build = quantecon(arrays, gamma)
    for k in (20, 5, 80):
        yield f"mpi k={k}", (build, partial(solve, method="mpi", k=k))
    yield "pi", (build, partial(solve, method="pi"))


def mdpsolver_methods(arrays: Arrays, gamma: float) -> Iterator[tuple[str, Contender]]:
    if arrays.P.nnz > MOST_LISTED:
        return
    n_actions = arrays.actions.max() + 1

    def nested(entries):  # making its lists is not timed
        rows = [entries[begin:end] for begin, end in pairwise(arrays.P.indptr.tolist())]
        return [rows[pair : pair + n_actions] for pair in range(0, len(rows), n_actions)]

    lists = {
        "rewards": arrays.rewards.reshape(-1, n_actions).tolist(),
        "tranMatProbs": nested(arrays.P.data.tolist()),
        "tranMatColumns": nested(arrays.P.indices.tolist()),
    }

    def build():
        model = mdpsolver.model()
        model.mdp(discount=gamma, **lists)
        return model

    def solve(model, **method):
        model.solve(tolerance=TOL, makeFinalCheck=False, **method)
        return model.getValueVector()

    yield "mpi", (build, solve)
    yield "mpi, 20 sweeps", (build, partial(solve, parIterLim=20))
    yield "mpi gs", (build, partial(solve, update="gs"))
    yield "vi gs", (build, partial(solve, algorithm="vi", update="gs"))


def reference(arrays: Arrays, gamma: float) -> tuple[np.ndarray, float]:
    """Tight values, and their error as NumPy alone finds it, in extended precision."""
    values = upslope.solve(upslope.MDP.from_pairs(*arrays), gamma, tol=TOL / 100).values
    P, long_values = arrays.P.astype(np.longdouble), values.astype(np.longdouble)
    q = arrays.rewards + gamma * (P @ long_values) / P.sum(axis=1)
    residual = q.reshape(len(values), -1).max(axis=1) - long_values
    return values, float(np.abs(residual).max() / (1 - gamma))


def race(methods: dict[str, Contender], is_right, limit: float) -> dict[str, Timing]:
    """Time each method that is not clearly slower than the best so far."""
    finished: dict[str, Timing] = {}
    while not finished and limit < 5 * LONGEST_RUN:
        for name, contender in methods.items():
            timing = measure(contender, min(limit, LONGEST_RUN))
            if timing is not None and is_right(timing.values):
                finished[name] = timing
                limit = min(limit, 0.2 + 1.3 * timing.seconds)
            elif timing is not None:
                print(f"    ({name} missed the tolerance)")
        limit *= 5
    return finished


def compare_solving(label: str, arrays: Arrays, gamma: float) -> float:
    truth, slack = reference(arrays, gamma)
    assert slack < TOL / 4, f"the reference is only good to {slack:.0e}"

    def is_right(values):
        return np.abs(values - truth).max() <= TOL + slack

    mine = measure(ours(arrays, gamma), LONGEST_RUN)
    assert is_right(mine.values)
    methods = {f"QuantEcon {name}": method for name, method in quantecon_methods(arrays, gamma)}
    methods |= {f"MDPSolver {name}": method for name, method in mdpsolver_methods(arrays, gamma)}
    finished = race(methods, is_right, 0.2 + 8 * mine.seconds)
    name = min(finished, key=lambda name: finished[name].seconds)
    return report(label, arrays, gamma, mine, finished[name], name)


def compare_evaluation(label: str, arrays: Arrays, gamma: float, optimal: bool) -> float:
    mdp = upslope.MDP.from_pairs(*arrays)
    policy = np.random.default_rng(0).integers(mdp.n_actions, size=mdp.n_states)
    policy = upslope.solve(mdp, gamma).policy.astype(int) if optimal else policy
    mine = measure(ours(arrays, gamma, policy), LONGEST_RUN)
    theirs = measure((quantecon(arrays, gamma), lambda m: m.evaluate_policy(policy)), LONGEST_RUN)
    assert np.abs(mine.values - theirs.values).max() <= TOL
    label += ", optimal policy" if optimal else ", random policy"
    return report(label, arrays, gamma, mine, theirs, "QuantEcon")


def report(
    label: str, arrays: Arrays, gamma: float, mine: Timing, peer: Timing, name: str
) -> float:
    times = (f"{1e3 * run.seconds:,.1f} ({1e3 * run.building:,.1f})" for run in (mine, peer))
    ratio = peer.seconds / mine.seconds
    cells = label, f"{arrays.P.shape[1]:,}", str(gamma), *times, name, f"{ratio:.1f}"
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratio


def warm_up() -> None:
    """Compile both sides before any child is forked."""
    for arrays in (families.grid(900), families.random(100)):
        _, theirs = next(quantecon_methods(arrays, 0.9))
        policy = np.random.default_rng(0).integers(4, size=arrays.P.shape[1])
        for build, solve in [theirs, ours(arrays, 0.999), ours(arrays, 0.99999, policy)]:
            solve(build())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*families.FAMILIES, "evaluation"])
    parser.add_argument("--least-states", type=int, default=0)
    parser.add_argument("--most-states", type=int, default=10**9)
    options = parser.parse_args()
    warm_up()
    print("| Model | States | γ | Upslope, ms (building) | Peer, ms (building) | Peer | Ratio |")
    ratios = []
    for name, (build, cases) in families.FAMILIES.items():
        if name == "icu-sepsis" and not families.ICU_SEPSIS.exists():
            print("icu-sepsis is skipped: ../shared/data/mdp/icu_sepsis.npz is not present")
        elif name in options.names:
            ratios += [
                compare_solving(name, build(n_states), gamma)
                for n_states, gamma in cases
                if options.least_states <= n_states <= options.most_states
            ]
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    if "evaluation" in options.names:
        for name, n_states, gamma, optimal in EVALUATIONS:
            compare_evaluation(name, families.FAMILIES[name][0](n_states), gamma, optimal)


if __name__ == "__main__":
    main()
