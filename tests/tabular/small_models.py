"""Models for the tests of learners and gradients."""

import numpy as np

from upslope import MDP


def random_model(seed, states=5, actions=3, scale=1.0, shift=0.0, **details):
    """Some actions are missing, rewards depend on the outcome, and the last state is terminal."""
    random = np.random.default_rng(seed)
    P = random.dirichlet(np.full(states, 0.5), (states, actions))
    P[:, 1:] *= random.random((states, actions - 1, 1)) < 0.8
    P[-1] = 0
    R = scale * (shift + random.normal(size=P.shape))
    return MDP.from_arrays(P, R, layout="sas", **details)


def one_choice(means):
    """One step, which pays 1 with the chosen chance."""
    return MDP.from_function(
        lambda _, mean: [(mean, "done", 1.0), (1 - mean, "done", 0.0)],
        lambda state: means if state == "choosing" else [],
        "choosing",
        horizon=1,
    )
