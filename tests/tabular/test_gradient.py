import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from scipy.sparse.linalg import spsolve
from tabular.small_models import random_model

from upslope import MDP, InputError, evaluate_policy
from upslope.tabular import exact_gradient


def corridor():
    def outcomes(state, action):
        step = 1 if (action == "right") != (state == 1) else -1
        return [(1.0, max(state + step, 0), -1.0)]

    return MDP.from_function(outcomes, lambda state: ["left", "right"] * (state < 3), 0)


@pytest.mark.parametrize("p", [0.05, 0.5, 2 - 2**0.5, 0.95])
def test_short_corridor_has_its_closed_form(p):
    found = exact_gradient(corridor(), np.log([1 - p, p]), gamma=1)
    by_p = 2 * (p * p - 4 * p + 2) / (p * (1 - p)) ** 2
    by_logit = by_p * p * (1 - p)
    assert found.error_bound < 1e-3
    assert abs(found.value - (2 * p - 4) / (p * (1 - p))) <= found.error_bound
    assert np.abs(found.gradient - [-by_logit, by_logit]).max() <= found.error_bound
    assert found.gradient[1] == pytest.approx(by_logit, abs=1e-6)
    assert found.occupancy.sum() == pytest.approx(-found.value)


def test_short_corridor_has_slope_eight_at_even_odds():
    assert exact_gradient(corridor(), [0, 0], gamma=1).gradient[1] / 0.25 == pytest.approx(8)


@settings(max_examples=6)
@given(seed=st.integers(0, 10_000))
@pytest.mark.parametrize(
    ("gamma", "horizon", "shape"),
    [(1, 4, (4, 5, 3)), (0.7, 4, (5, 3)), (0.9, 3, (3,)), (0.9, None, (5, 3)), (1, None, (5, 3))],
)
def test_agrees_with_finite_differences(seed, gamma, horizon, shape):
    mdp, random = random_model(seed), np.random.default_rng(seed)
    logits, direction = random.normal(size=(2, *shape))

    def value(logits):
        odds = np.exp(logits) * mdp.allowed
        policy = odds / np.maximum(odds.sum(-1, keepdims=True), 1e-300)
        return evaluate_policy(mdp, policy, gamma, horizon=horizon, tol=1e-10).start_value

    found = exact_gradient(mdp, logits, gamma, horizon=horizon)
    slope = (value(logits + 1e-4 * direction) - value(logits - 1e-4 * direction)) / 2e-4
    assert found.gradient.shape == shape
    assert (found.gradient * direction).sum() == pytest.approx(slope, abs=1e-5)
    assert found.value == pytest.approx(value(logits), abs=1e-6)


def test_a_long_chain_that_mixes_slowly():
    """A fair walk from one end of n states takes n (n + 1) steps to leave by the other."""
    n = 1500
    mdp = MDP.from_function(
        lambda state, step: [(1.0, max(state + step, 0), -1.0)], lambda s: [-1, 1] * (s < n), 0
    )
    assert exact_gradient(mdp, gamma=1).occupancy.sum() == pytest.approx(n * (n + 1))


def test_a_total_that_never_ends_is_refused():
    with pytest.raises(InputError, match="gamma 1"):
        exact_gradient("river-swim", gamma=1)


def test_extreme_logits_are_fine():
    found = exact_gradient("river-swim", np.tile([1e4, -np.inf], (6, 1)))
    assert found.value == pytest.approx(0.1)
    assert not found.gradient.any()


@pytest.mark.parametrize(
    ("logits", "message"), [(np.zeros((2, 6)), "shape"), ([np.nan, 0], "not finite")]
)
def test_bad_logits_are_named(logits, message):
    with pytest.raises(InputError, match=message):
        exact_gradient("river-swim", logits)


def test_a_state_that_is_never_left_still_has_a_gradient():
    mdp = MDP.from_function(lambda state, pay: [(1.0, "home", pay)], [0, 1], "away")
    found = exact_gradient(mdp, gamma=0.9)
    assert found.occupancy == pytest.approx([1, 9])
    assert found.gradient == pytest.approx(np.outer([1, 9], [-0.25, 0.25]))


def test_occupancy_on_a_grid_that_needs_stronger_factors():
    mdp = MDP.from_map("S" + "\n".join(["." * 60] * 60)[1:-1] + "G", step=-1)
    logits = 2 * np.random.default_rng(0).normal(size=(3600, 4))
    found, odds = exact_gradient(mdp, logits, 0.9999), np.exp(logits[:-1])
    chances = (odds / odds.sum(1, keepdims=True)).ravel()
    moves = sparse.coo_array((chances, (np.arange(len(chances)) // 4, mdp.outcomes.next_state)))
    truth = spsolve((sparse.eye_array(3599) - 0.9999 * moves.tocsr()[:, :-1]).T, mdp.start[:-1])
    assert found.occupancy[:-1] == pytest.approx(truth, abs=1e-7)
    assert found.error_bound < 0.1
