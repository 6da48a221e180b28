"""Cases for `explore`, `gradients` and the exact gradient; run.py describes the protocol."""

from cases_solving import field, ring_pairs

import upslope


def explore_states(states, folder):
    mdp = upslope.MDP.from_pairs(*ring_pairs(states))
    return lambda: upslope.explore(mdp, "psrl,q-ucb", horizon=10, episodes=100, seeds=2)


def exact_gradient(cells, folder):
    mdp = upslope.MDP.from_map(field(cells))
    return lambda: upslope.tabular.exact_gradient(mdp, gamma=0.99)


def gradients_states(states, folder):
    mdp = upslope.MDP.from_pairs(*ring_pairs(states))
    return lambda: upslope.gradients(mdp, horizon=10, episodes=2_000)


def explore_command(episodes, folder):
    return ["explore", "inventory-8", "--horizon", 10, "--episodes", episodes, "--json"]


def gradients_command(episodes, folder):
    return ["gradients", "shooter-4", "--episodes", episodes, "--json"]


CASES = {
    "explore": (explore_states, "states", 10, 500),
    "tabular.exact_gradient": (exact_gradient, "cells", 100, 10_000),
    "gradients": (gradients_states, "states", 10, 2_000),
    "upslope explore": (explore_command, "episodes", 100, 1_000),
    "upslope gradients": (gradients_command, "episodes", 100, 20_000),
}
