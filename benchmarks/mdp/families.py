"""The benchmark's models, as the arrays that a user of any of the solvers would start from."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

ICU_SEPSIS = Path(__file__).parents[3] / "shared" / "data" / "mdp" / "icu_sepsis.npz"


class Arrays(NamedTuple):
    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    P: sparse.csr_array


def _arrays(successors, chances, rewards) -> Arrays:
    """From `[state, action, outcome]` successors and chances, and `[state, action]` rewards."""
    n_states, n_actions, width = successors.shape
    first = np.arange(0, successors.size + 1, width, dtype=np.int32)
    entries = np.broadcast_to(chances, successors.shape).flatten()
    columns = successors.astype(np.int32).ravel()
    P = sparse.csr_array((entries, columns, first), shape=(n_states * n_actions, n_states))
    P.sum_duplicates()
    P.eliminate_zeros()
    states, actions = np.divmod(np.arange(n_states * n_actions), n_actions)
    return Arrays(states, actions, np.array(rewards, float).ravel(), P)


def random(n_states: int, n_actions: int = 5, width: int = 20, seed: int = 0) -> Arrays:
    generator, shape = np.random.default_rng(seed), (n_states, n_actions, width)
    chances = generator.random(shape)
    chances /= chances.sum(axis=2, keepdims=True)
    successors = generator.integers(n_states, size=shape, dtype=np.int32)
    return _arrays(successors, chances, generator.random(shape[:2]))


def walk(is_open: np.ndarray, goal: int, slip: float) -> Arrays:
    """Each step costs 1 until the goal, and slips to either side with chance `slip` in all."""
    row, column = np.nonzero(is_open)
    here, cells = np.arange(len(row)), np.full(np.add(is_open.shape, 2), -1)
    cells[row + 1, column + 1] = here
    moves = (-1, 0), (1, 0), (0, -1), (0, 1)
    reached = np.stack([cells[row + 1 + down, column + 1 + right] for down, right in moves])
    reached = np.where(reached < 0, here, reached).T
    reached[goal] = here[goal]
    rewards = np.full(reached.shape, -1.0)
    rewards[goal] = 0
    sideways = [[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]]
    return _arrays(reached[:, sideways], [1 - slip, slip / 2, slip / 2], rewards)


def grid(n_states: int, slip: float = 0.2) -> Arrays:
    side = round(n_states**0.5)
    return walk(np.ones((side, side), bool), -1, slip)


def maze(n_states: int, slip: float = 0.2, seed: int = 0) -> Arrays:
    """Corridors that form a random spanning tree, with a few more walls knocked through."""
    generator, rooms = np.random.default_rng(seed), round((n_states / 2) ** 0.5)
    number = np.arange(rooms**2).reshape(rooms, rooms)
    near = np.concatenate([number[:, :-1].ravel(), number[:-1].ravel()])
    far = np.concatenate([number[:, 1:].ravel(), number[1:].ravel()])
    walls = sparse.coo_array((1 + generator.random(len(near)), (near, far)), (rooms**2,) * 2)
    extra = generator.random(len(near)) < 0.01
    tree = sparse.csgraph.minimum_spanning_tree(walls).nonzero()
    near, far = np.append(tree[0], near[extra]), np.append(tree[1], far[extra])
    is_open = np.zeros((2 * rooms - 1,) * 2, bool)
    is_open[::2, ::2] = True
    is_open[near // rooms + far // rooms, near % rooms + far % rooms] = True
    return walk(is_open, -1, slip)


def queue(n_states: int) -> Arrays:
    """Choose a service rate; faster service and a longer queue both cost more."""
    length, rate = np.arange(n_states)[:, None], np.linspace(0.2, 0.6, 5)
    successors = np.clip(length[..., None] + [-1, 0, 1], 0, n_states - 1).repeat(len(rate), axis=1)
    chances = np.stack([rate, 0.65 - rate, np.full_like(rate, 0.35)], axis=1)
    return _arrays(successors, chances, -(np.sqrt(length) / 10 + 60 * rate**3))


def tandem(n_states: int) -> Arrays:
    """Two queues in a row share a server, which works at one of them or rests."""
    side = round(n_states**0.5)
    first, second = np.divmod(np.arange(side**2), side)
    here = first * side + second
    arrive = np.where(first < side - 1, here + side, here)
    pass_on = np.where((first > 0) & (second < side - 1), here - side + 1, here)
    leave = np.where(second > 0, here - 1, here)
    successors = np.stack([arrive, pass_on, leave], axis=1)[:, None].repeat(3, axis=1)
    chances = np.array([[0.25, 0.5, 0.25], [0.25, 0.2, 0.55], [0.4, 0.3, 0.3]])
    return _arrays(successors, chances, -((first + 2 * second)[:, None] / side + [0.5, 0.5, 0]))


def inventory(n_states: int, n_orders: int = 30, most_demand: int = 25) -> Arrays:
    """Order at a fixed cost plus a cost per unit; Poisson demand that is not met is lost."""
    stock, order = np.arange(n_states)[:, None], np.arange(n_orders)
    demand, shelf = np.arange(most_demand + 1), np.minimum(stock + order, n_states - 1)[..., None]
    chances = stats.poisson.pmf(demand, 0.4 * most_demand)
    chances /= chances.sum()
    left = np.maximum(shelf - demand, 0)
    income = (5 * (shelf - left) - 0.05 * left) @ chances
    return _arrays(left, chances, income - 2 * order - 10 * (order > 0))


def icu_sepsis(n_states: int = 716) -> Arrays:
    saved = np.load(ICU_SEPSIS)
    P = saved["tx_mat"]
    return _arrays(np.broadcast_to(np.arange(n_states), P.shape), P, (P * saved["r_mat"]).sum(2))


FAMILIES: dict[str, tuple[Callable[[int], Arrays], list[tuple[int, float]]]] = {
    "random": (random, [(1_000, 0.9), (10_000, 0.999), (100_000, 0.99), (1_000_000, 0.95)]),
    "grid": (grid, [(1_000, 0.99), (10_000, 0.9), (90_000, 0.999), (1_000_000, 0.95)]),
    "maze": (maze, [(1_000, 0.95), (10_000, 0.99), (100_000, 0.999)]),
    "queue": (queue, [(1_000, 0.999), (10_000, 0.99), (100_000, 0.999), (1_000_000, 0.9)]),
    "tandem": (tandem, [(2_500, 0.999), (40_000, 0.99)]),
    "inventory": (inventory, [(1_000, 0.9), (2_000, 0.999), (10_000, 0.99)]),
    "icu-sepsis": (icu_sepsis, [(716, 0.9), (716, 0.99), (716, 0.999)]),
}
"""Each family's builder, and its (states, gamma) cases."""
