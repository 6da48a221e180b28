"""A shop that must decide each day how much to order, as a plain Gymnasium environment.

    upslope train examples/shop.py:Shop --steps 51200

`python examples/shop.py` trains it and compares the policy with the best stationary one.
"""

import gymnasium
import numpy as np

SHELF, LARGEST_ORDER, DAYS = 30, 10, 50
MEAN_DEMAND = 5.0
PRICE, UNIT_COST, DELIVERY_FEE, STORAGE_COST = 5.0, 2.0, 6.0, 0.2


def profit(stock, order, sold):
    """The day's profit: the order arrives in the morning, and what is unsold must be stored."""
    costs = UNIT_COST * order + DELIVERY_FEE * (order > 0) + STORAGE_COST * (stock + order - sold)
    return PRICE * sold - costs


def allowed_orders(stock):
    return stock + np.arange(LARGEST_ORDER + 1) <= SHELF


class Shop(gymnasium.Env):
    """The observation is the stock, and the action is the order. The shelf starts empty."""

    observation_space = gymnasium.spaces.Box(0, SHELF, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(LARGEST_ORDER + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.day = 0
        return self._observation(), {}

    def step(self, action):
        if not self.action_masks()[action]:
            raise ValueError(f"An order of {action} overflows a shelf that holds {self.stock}.")
        sold = min(self.stock + action, self.np_random.poisson(MEAN_DEMAND))
        reward = profit(self.stock, action, sold)
        self.stock += action - sold
        self.day += 1
        # Day 50 truncates and does not terminate: the shop goes on, though we stop watching.
        return self._observation(), reward, False, self.day >= DAYS, {}

    def action_masks(self):
        return allowed_orders(self.stock)

    def _observation(self):
        return np.array([self.stock], np.float32)
