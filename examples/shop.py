"""A shop that must decide each day how much to order, as a plain Gymnasium environment.

    upslope train examples/shop.py:Shop --steps 51200

`python examples/shop.py` trains it and compares the policy with the exact optimum.
"""

import gymnasium
import numpy as np

import upslope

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


def model():
    """The same shop as a known MDP, on which a policy's 50-day profit can be computed exactly."""

    from scipy.stats import poisson

    def outcomes(stock, order):
        on_hand = stock + order
        for sold in range(on_hand + 1):
            chance = demand.pmf(sold) if sold < on_hand else demand.sf(sold - 1)
            yield chance, on_hand - sold, profit(stock, order, sold)

    demand = poisson(MEAN_DEMAND)
    return upslope.MDP.from_function(
        outcomes, lambda stock: np.flatnonzero(allowed_orders(stock)).tolist(), start=0
    )


def share_of_best(mdp, order_at):
    """The exact profit of the rule `order_at(stock)`, over that of the best possible policy.

    That policy also reads the calendar and runs the shelf down, so no stationary rule reaches 1.
    """
    rule = {stock: order_at(stock) for stock in mdp.states}
    earned = upslope.evaluate_policy(mdp, rule, horizon=DAYS).start_value
    return earned / upslope.solve(mdp, horizon=DAYS).start_value


if __name__ == "__main__":
    run = upslope.train(Shop, steps=51_200)
    print(run)
    share = share_of_best(
        model(), lambda stock: run.policy.act([stock], action_mask=allowed_orders(stock))
    )
    print(f"The policy earns {share:.1%} of the most that any policy can.")
