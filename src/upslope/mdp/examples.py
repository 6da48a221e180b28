"""The built-in models."""

import math
from dataclasses import replace

import numpy as np

from upslope.core.errors import check_count, check_number
from upslope.mdp.building import from_outcomes
from upslope.mdp.grid import MOVES
from upslope.mdp.model import MDP, Grid


def star_grid() -> MDP:
    """Walk a 6 x 5 grid from (2,2); each step taken from the star at (5,4) pays 1.

    States are named "x,y", with y counted upwards. V*(start) = γ^5 / (1 - γ).
    """
    width, height, moves = 6, 5, MOVES | {"stay": (0, 0)}
    cells = np.arange(width * height).reshape(width, height).T[::-1]
    names = [f"{x},{y}" for x in range(1, width + 1) for y in range(1, height + 1)]
    outcomes = [
        (
            state,
            action,
            cells[np.clip(row + down, 0, height - 1), np.clip(column + right, 0, width - 1)],
            1.0,
            float(names[state] == "5,4"),
        )
        for (row, column), state in np.ndenumerate(cells)
        for action, (down, right) in enumerate(moves.values())
    ]
    mdp = from_outcomes(names, list(moves), *map(np.array, zip(*outcomes, strict=True)))
    return replace(mdp, grid=Grid(cells, list(moves.values()))).with_details(start="2,2", gamma=0.9)


def river_swim(length: int = 6) -> MDP:
    """Drift left for a crumb, or swim right against the current for a real reward.

    Args:
        length: The number of states. The horizon is 20 whatever it is.
    """
    last = check_count("length", length, least=2, most=1_000_000) - 1

    def outcomes(state: int, action: str) -> list[tuple[float, int, float]]:
        if action == "left":
            return [(1.0, max(state - 1, 0), 0.005 if state == 0 else 0.0)]
        if state == 0:
            return [(0.4, 0, 0.0), (0.6, 1, 0.0)]
        if state == last:
            return [(0.4, last - 1, 1.0), (0.6, last, 1.0)]
        return [(0.05, state - 1, 0.0), (0.6, state, 0.0), (0.35, state + 1, 0.0)]

    return MDP.from_function(outcomes, ["left", "right"], start=0, horizon=20)


def inventory(
    capacity: int = 20,
    mean_demand: float = 4.0,
    price: float = 5.0,
    unit_cost: float = 2.0,
    order_cost: float = 4.0,
    holding_cost: float = 0.25,
) -> MDP:
    """Order stock each morning, then sell to Poisson demand; what cannot be met is lost.

    The state is the stock, and the action the number ordered, which must fit the shelf.

    Args:
        capacity: The size of the shelf.
        mean_demand: For one day.
        price: Earned for each item sold.
        unit_cost: Paid for each item ordered.
        order_cost: Paid for each order.
        holding_cost: Paid for each item left at night.
    """
    capacity = check_count("capacity", capacity, most=500)
    mean_demand = check_number("mean_demand", mean_demand, 1e-6)
    exactly = [
        math.exp(demand * math.log(mean_demand) - mean_demand - math.lgamma(demand + 1))
        for demand in range(capacity + 1)
    ]
    columns = []
    for stock in range(capacity + 1):
        for order in range(capacity - stock + 1):
            sold = np.arange(stock + order + 1)
            left, chances = sold[::-1], exactly[: stock + order]
            cost = unit_cost * order + order_cost * (order > 0) + holding_cost * left
            sold_out = max(1 - math.fsum(chances), 0.0)
            columns.append(
                np.broadcast_arrays(stock, order, left, [*chances, sold_out], price * sold - cost)
            )
    levels = range(capacity + 1)
    mdp = from_outcomes(levels, levels, *map(np.concatenate, zip(*columns, strict=True)))
    return mdp.with_details(start=0, gamma=0.95)
