"""Models on which a solver is tempted to stop early, hang, or claim too much."""

import multiprocessing
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from upslope import MDP, InputError, UpslopeError, evaluate_policy, solve
from upslope.mdp.elimination import Elimination
from upslope.mdp.examples import river_swim


def table(*rows):
    names = "state", "action", "next_state", "probability", "reward"
    return MDP.from_frame(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))


def open_grid(side, slip=0.2):
    return MDP.from_map("\n".join(["." * side] * side)[:-1] + "G", slip=slip, step=-1, goal=0)


def random_pairs(n_states, n_actions, width):
    generator, n_pairs = np.random.default_rng(0), n_states * n_actions
    chances = generator.dirichlet(np.ones(width), n_pairs).ravel()
    successors = generator.integers(n_states, size=len(chances), dtype=np.int32)
    first = np.arange(0, len(chances) + 1, width, dtype=np.int32)
    P = sparse.csr_array((chances, successors, first), (n_pairs, n_states))
    return *np.divmod(np.arange(n_pairs), n_actions), generator.random(n_pairs), P


def assert_optimal(solution, gamma):
    """By SciPy alone: the policy has these values, and no action improves on it."""
    rows, mdp = solution.mdp.rows, solution.mdp
    P = sparse.csr_array(
        (rows.probability, rows.next_state, rows.first_outcome), (rows.n_pairs, rows.n_states)
    )
    taken = mdp.pair_action == solution.policy[rows.owners()]
    values = spsolve(sparse.eye_array(rows.n_states) - gamma * P[taken], rows.reward[taken])
    assert np.abs(values - solution.values).max() <= solution.error_bound + 1e-9
    if solution.optimal:
        assert (rows.reward + gamma * (P @ values) - values[rows.owners()]).max() < 2e-6


@pytest.mark.parametrize(("slip", "gamma"), [(0.2, 0.999), (2 / 3, 0.999), (0, 0.9), (0.2, 1)])
def test_large_grids(slip, gamma):
    best = solve(open_grid(120, slip), gamma, tol=1e-6)
    assert_optimal(best, gamma)


@pytest.mark.parametrize("width", [1, 2, 20])
def test_large_random_models(width):
    mdp = MDP.from_pairs(*random_pairs(700, 30, width))
    assert_optimal(solve(mdp, 0.999, tol=1e-6), 0.999)


def test_a_long_chain_takes_few_rounds():
    best = solve(river_swim(3000), 0.999, tol=1e-6)
    assert_optimal(best, 0.999)
    assert best.iterations < 100


@pytest.mark.parametrize(
    "limit",
    [
        ("linear.FAINT", ()),  # only the cheap factors
        ("linear.FAINT", (1e-2,)),
        ("krylov.MOST_STEPS", 2),  # all the way to exact ones
        ("elimination.WORK_PER_CALL", 100),
        ("elimination.BYTES_PER_ENTRY", 1e30),  # none fit
    ],
)
def test_an_erratic_policy_with_each_strength_of_factors(monkeypatch, limit):
    monkeypatch.setattr(f"upslope.mdp.{limit[0]}", limit[1])
    policy = np.random.default_rng(0).integers(4, size=60 * 60)
    assert_optimal(evaluate_policy(open_grid(60), policy, 0.999, tol=1e-6), 0.999)


def long_walk(n_states, reset):
    """A fair walk that may be sent back to its middle, which ties every state to that one."""
    here = np.arange(n_states)
    there = np.stack([here - 1, here + 1, np.full(n_states, n_states // 2)], 1).clip(0, here[-1])
    chances = np.tile([(1 - reset) / 2, (1 - reset) / 2, reset], n_states)
    P = sparse.csr_array((chances, there.ravel(), 3 * np.arange(n_states + 1)))
    return MDP.from_pairs(here, 0 * here, np.sin(here), P)


@pytest.mark.parametrize("reset", [0, 1e-4])
def test_a_thin_model_gets_exact_factors_without_fill(reset):
    rows = long_walk(2000, reset).rows
    elimination = Elimination(rows, 0.99999, rows.first_pair[:-1], np.empty(0, int))
    system, is_exact = elimination.factor(0.0, most_work=100 * rows.n_states)
    assert is_exact
    assert system.lower.first[-1] + system.upper.first[-1] <= 4 * rows.n_states
    P = sparse.csr_array((rows.probability, rows.next_state, rows.first_outcome))
    values = spsolve(sparse.eye_array(rows.n_states) - 0.99999 * P, rows.reward)
    found = system.solve_factors(rows.reward[system.order] / system.pivot)
    assert found == pytest.approx(values[system.order], rel=1e-7, abs=1e-7)


def test_equal_rewards_and_tied_actions():
    states, actions, rewards, P = random_pairs(50, 40, 3)
    mdp = MDP.from_pairs(states, actions, np.ones_like(rewards), P)
    for method in ("auto", "value-iteration", "policy-iteration"):
        best = solve(mdp, 0.9, method=method)
        assert best.values == pytest.approx(10, abs=1e-9)
        assert best.iterations < 5


def test_tiny_rewards_still_get_the_right_policy():
    states, actions, rewards, P = random_pairs(50, 4, 3)
    plain, tiny = (MDP.from_pairs(states, actions, rewards * size, P) for size in (1, 1e-12))
    assert solve(tiny, 0.99).policy.tolist() == solve(plain, 0.99).policy.tolist()


@pytest.mark.parametrize("options", [{"gamma": 0.99}, {"horizon": 50}, {"average": True}])
def test_a_huge_penalty_does_not_spoil_the_bound(options):
    rows = [("a", "fine", "a", 1, 1), ("a", "bad", "a", 0.5, -1e15), ("a", "bad", "a", 0.5, -2e15)]
    assert solve(table(*rows), **options).error_bound < 1e-9


def test_a_tolerance_beyond_doubles_raises_and_says_what_was_reached():
    mdp = table(("a", "go", "a", 1, 1e12 / 3))
    with pytest.raises(UpslopeError, match=r"tol=1e-06 could not be proven.*at most \d"):
        solve(mdp, 0.999, tol=1e-6)
    best = solve(mdp, 0.999)
    truth = Fraction(1e12 / 3) / (1 - Fraction(0.999))
    assert abs(Fraction(best.values[0]) - truth) <= best.error_bound < 1e-14 * truth


def test_two_states_that_swap_or_exit():
    rows = [(s, "go", t, p, -10) for s, o in ("ab", "ba") for t, p in ((o, 0.9), ("out", 0.1))]
    assert solve(table(*rows), 1).values == pytest.approx([-100, -100, 0], abs=1e-9)


@pytest.mark.parametrize("method", ["auto", "policy-iteration"])
@pytest.mark.parametrize("power", [20, 30, 40])
def test_a_slow_leak(power, method):
    leak = 2.0**-power
    rows = [("a", "go", "b", 1 - leak, -1), ("a", "go", "out", leak, -1), ("b", "go", "a", 1, -1)]
    best = solve(table(*rows, ("b", "dawdle", "a", 1, -1.001)), 1, method=method)
    assert abs(best.value("a") - (1 - 2 / leak)) <= best.error_bound <= max(1e-6, 1e-9 / leak)


@pytest.mark.parametrize(("side", "seed"), [(8, 1), (12, 1), (20, 3), (32, 1)])
def test_lakes_on_which_a_policy_can_roam_almost_forever(side, seed):
    cells = np.where(np.random.default_rng(seed).random((side, side)) < 0.85, "F", "H")
    lake = MDP.from_map("\n".join(map("".join, cells))[:-1] + "G", slip=0.2)
    best = solve(lake, 1, tol=1e-9)
    assert evaluate_policy(lake, best, 1, tol=1e-9).values == pytest.approx(best.values, abs=2e-9)
    assert (solve(lake, horizon=2000).values[0] <= best.values + 1e-9).all()


def test_a_long_random_walk():
    def outcomes(state, _):
        return [(0.5, state - 1, -1), (0.5, min(state + 1, 3000), -1)]

    best = solve(MDP.from_function(outcomes, lambda state: ["step"] * (state > 0), 3000), 1)
    assert abs(best.start_value + 3000 * 3001) <= best.error_bound <= 1e-6


@pytest.mark.parametrize("method", ["auto", "value-iteration", "policy-iteration"])
@pytest.mark.parametrize(
    ("there", "back", "message"),
    [
        (2, -1, "a loop pays forever through states 'a', 'b'"),
        (1e-12, 0, "a loop pays forever through states 'a', 'b'"),
        (1, -1, "rewards cancel never ends in states 'a', 'b'"),
        (0, 0, "better to loop forever at no cost than to end from states 'a', 'b'"),
    ],
)
def test_loops_that_beat_ending_are_named(there, back, message, method):
    rows = [("a", "on", "b", 1, there), ("b", "on", "a", 1, back), ("b", "quit", "out", 1, -5)]
    with pytest.raises(InputError, match=message):
        solve(table(*rows, ("c", "on", "a", 1, 0)), 1, method=method)


def test_a_policy_that_never_ends_is_named():
    with pytest.raises(InputError, match="ever reached from states '0,0', '0,1'"):
        evaluate_policy(MDP.from_map("..G", step=-1), ["left", "left", None], gamma=1)


def test_free_loops_are_left_by_their_best_exit():
    ring = [(s, "on", t, 1, 0) for s, t in ("ab", "bc", "ca")]
    best = solve(table(("a", "quit", "out", 1, 1), *ring, ("c", "quit", "out", 1, 2)), 1)
    assert best.to_dict()["policy"] == {"a": "on", "b": "on", "c": "quit", "out": None}
    assert best.values == pytest.approx([2, 2, 2, 0])


def test_average_reward_of_periodic_and_separate_classes():
    cycle = [("a", "on", "b", 1, 4), ("b", "on", "a", 1, 0), ("poor", "stay", "poor", 1, 1)]
    gamble = [("s", "risk", "a", 0.5, 0), ("s", "risk", "poor", 0.5, 0), ("s", "stay", "s", 1, 1.2)]
    best = solve(table(*cycle, *gamble), average=True)
    assert best.to_dict()["values"] == pytest.approx({"a": 2, "b": 2, "poor": 1, "s": 1.5})
    assert best.action("s") == "risk"
    assert best.bias[0] - best.bias[1] == pytest.approx(2)


def test_average_reward_after_a_very_long_wait():
    rows = [("a", "go", "a", 1, 10), ("a", "go", "b", 1e-14, 10), ("b", "go", "b", 1, 2)]
    assert solve(table(*rows), average=True, tol=1e-6).values == pytest.approx(2)


def test_a_bound_that_says_nothing_is_an_error_even_with_no_tolerance():
    rows = [(s, "go", t, p, r) for s, o, r in ("ab0", "ba1") for t, p in ((s, 1), (o, 1e-30))]
    with pytest.raises(UpslopeError, match="No useful bound"):
        solve(table(*rows), average=True)


def test_average_reward_of_a_slowly_mixing_queue():
    def outcomes(length, _):
        return [(0.5, max(length - 1, 0), length), (0.5, min(length + 1, 4000), length)]

    best = solve(MDP.from_function(outcomes, ["wait"], 0), average=True, tol=1e-6)
    assert abs(best.start_value - 2000) <= best.error_bound


def test_memory_follows_the_non_zeros():
    *pairs, P = random_pairs(20_000, 5, 20)
    solve(MDP.from_pairs(*pairs, P), 0.9)
    tracemalloc.start()
    solve(MDP.from_pairs(*pairs, P), 0.9)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.6 * (P.data.nbytes + P.indices.nbytes)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_threads_survive_a_fork():
    mdp = MDP.from_pairs(*random_pairs(5_000, 5, 20))
    solve(mdp, 0.9)
    child = multiprocessing.get_context("fork").Process(target=solve, args=(mdp, 0.9), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


@pytest.mark.parametrize("options", [{"gamma": 0.999}, {"gamma": 1}, {"horizon": 9}])
def test_progress_is_reported_and_can_interrupt(options):
    def interrupt(done, total, note):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solve(open_grid(30), progress=interrupt, **options)


def test_a_tiny_cost_beside_a_huge_prize_is_not_taken_for_a_free_loop():
    prize = [("a", "try", "out", 0.87, 1.6e10), ("a", "try", "b", 0.13, 1.6e10)]
    best = solve(table(*prize, ("b", "back", "a", 1, -0.003), ("b", "wait", "b", 1, -7e-6)), 1)
    assert best.action("b") == "back"
    assert best.value("a") == pytest.approx((1.6e10 - 0.13 * 0.003) / 0.87, rel=1e-14)
