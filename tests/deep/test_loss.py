import jax
import numpy as np
import pytest
from scipy import special, stats

from upslope.deep.agent import Agent
from upslope.deep.descent import Adam, Learner
from upslope.deep.loss import log_probability, surrogate
from upslope.deep.networks import Mlp
from upslope.deep.product import product
from upslope.deep.settings import Settings
from upslope.envs.actions import Actions
from upslope.envs.layout import Layout
from upslope.envs.observations import Observations
from upslope.envs.spaces import Spaces

RANDOM = np.random.default_rng(0)


def agent_for(actions):
    return Agent.build(Spaces(Observations(Layout("real", (3,))), actions), Settings(hidden=(8,)))


def test_masked_log_probabilities_and_entropy_match_scipy():
    logits, masks = RANDOM.normal(size=(1400, 1)), np.isin(np.arange(1400), [3, 700, 1399])[:, None]
    found = log_probability(agent_for(Actions.one_of(1400)), logits, None, masks, np.array([[700]]))
    expected = special.softmax(logits[masks])
    np.testing.assert_allclose(
        np.ravel(found), [np.log(expected[1]), stats.entropy(expected)], 1e-5
    )


def test_gaussian_log_densities_match_scipy():
    agent = agent_for(Actions(Layout("real", (2,), "float32"), low=(-1, -1), high=(1, 1)))
    means, actions, log_std = RANDOM.normal(size=(3, 2, 1))
    normal = stats.norm(means, np.exp(log_std))
    found = log_probability(agent, means, log_std, None, actions)
    np.testing.assert_allclose(np.ravel(found), [normal.logpdf(actions).sum(), 0], 1e-5)


def test_sampled_actions_follow_the_softmax():
    agent = agent_for(Actions.one_of(3))
    weights = agent.initial(RANDOM)
    weights.actor[-3:] = np.log([0.1, 0.3, 0.6])
    actions, _ = agent.decider(weights)(
        np.zeros((3, 20_000)), None, agent.draw_noise(RANDOM, 20_000)
    )
    assert stats.chisquare(np.bincount(actions[0]), [2000, 6000, 12000]).pvalue > 0.001


def test_the_surrogate_is_the_clipped_objective():
    log_ratio, credit = RANDOM.normal(0, 0.4, (2, 200))
    ratio = np.exp(log_ratio)
    expected = np.minimum(ratio * credit, ratio.clip(0.8, 1.2) * credit)
    np.testing.assert_allclose(surrogate(log_ratio, credit, 0.2), expected, atol=1e-6)


def test_the_fast_product_has_the_ordinary_gradient():
    network = Mlp((3, 5, 2), 3)
    parameters, x = RANDOM.normal(size=network.size), RANDOM.normal(size=(3, 4))
    fast = jax.jit(jax.grad(lambda p: (network.bind(p, product)(x) ** 2).sum()))(parameters)
    plain = jax.jit(jax.grad(lambda p: (network.bind(p)(x) ** 2).sum()))(parameters)
    np.testing.assert_allclose(fast, plain, rtol=1e-5)


def test_adam_moves_by_the_learning_rate_under_a_steady_gradient():
    learner = Learner(np.zeros(2, "f"), Adam.initial(np.zeros(2, "f")))
    for _ in range(3):
        learner = learner.step(np.array([100.0, -0.1]), 0.01)
    assert np.asarray(learner.parameters) == pytest.approx([-0.03, 0.03], rel=1e-3)
