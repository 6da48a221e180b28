"""Models of contexts against batch solutions, and learning from raw contexts."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from upslope import Bandit, InputError
from upslope.bandits import contexts, evidence
from upslope.bandits.gaussian import GaussianModel
from upslope.bandits.history import History
from upslope.bandits.linear import LinearModel

CONTEXTUAL = ["auto", "linucb", "linear-thompson", "squarecb", "ucb", "epsilon-greedy"]


def fitted_then_updated(kind, x, y, fitted):
    """One arm's prediction for the last row, fitted on some of the others and told the rest."""
    ones = np.ones(fitted)
    history = History(x[:fitted], np.arange(3), y[:fitted], ones, ones, [np.arange(fitted)], False)
    model = kind.fit(history, None)
    for features, reward in zip(x[fitted:-1], y[fitted:-1], strict=True):
        model.learn(0, features, reward, 1.0)
    predictions = np.empty((2, 1))
    model.predict(x[-1], predictions)
    return model, tuple(predictions[:, 0])


def accuracy(bandit, cases, last=200):
    """Play (context, right arm) pairs; the share of the last ones that were right."""
    hits = []
    for context, right in cases:
        decision = bandit.choose(context)
        hits.append(decision.arm == right)
        bandit.reward(decision.id, hits[-1])
    return np.mean(hits[-last:])


@pytest.mark.parametrize("fitted", [2, 10])
def test_the_linear_model_is_ridge_regression(fitted):
    x, y = np.random.default_rng(0).normal(size=(30, 3)), np.sin(np.arange(30.0))
    rows = np.column_stack([x, np.ones(30)])
    spread = np.linalg.solve(np.eye(4) + rows[:-1].T @ rows[:-1], rows[-1])
    expected = spread @ rows[:-1].T @ y[:-1], spread @ rows[-1]
    assert fitted_then_updated(LinearModel, x, y, fitted)[1] == pytest.approx(expected)


@pytest.mark.parametrize("fitted", [8, 19])
def test_the_kernel_model_is_a_gaussian_process(fitted):
    x, y = np.random.default_rng(0).normal(size=(20, 3)), np.sin(np.arange(20.0))
    model, found = fitted_then_updated(GaussianModel, x, y, fitted)
    weighted = x * evidence.feature_weights(model.parameters)
    kernel = evidence.kernel_matrix(weighted, weighted, model.parameters)
    gains = np.linalg.solve(kernel[:-1, :-1] + model.noise * np.eye(19), kernel[-1, :-1])
    expected = gains @ y[:-1], kernel[-1, -1] - gains @ kernel[-1, :-1]
    assert found == pytest.approx(expected, abs=2e-3)
    assert model.means(x)[-1, 0] == pytest.approx(found[0])


def test_the_evidence_gradient_matches_differences():
    random = np.random.default_rng(0)
    x, y, logs = random.normal(size=(12, 3)), random.normal(size=12), random.normal(size=8)

    def log_evidence(logs):
        weighted = x * evidence.feature_weights(np.exp(logs))
        kernel = evidence.kernel_matrix(weighted, weighted, np.exp(logs))
        noise = evidence.total_noise(np.exp(logs)) * np.eye(12)
        return stats.multivariate_normal(cov=kernel + noise).logpdf(y)

    slopes = [(log_evidence(logs + h) - log_evidence(logs - h)) / 2e-5 for h in 1e-5 * np.eye(8)]
    assert evidence.evidence_gradient(x, y, np.exp(logs)) == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize("rule", CONTEXTUAL)
def test_raw_columns_outliers_and_gaps_do_not_stop_learning(rule):
    random = np.random.default_rng(0)
    cases = [([1e9, 1e9, 7, 1e9], 0), ([math.nan] * 4, 0)]
    for signal, noise in random.normal(size=(600, 2)):
        cases.append(([5e6 + signal * 1e-3, noise * 1e5, 7, math.nan], int(signal > 0)))
    assert accuracy(Bandit([0, 1], rule, seed=0), cases) > 0.85


@pytest.mark.parametrize("rule", ["auto", "linucb"])
def test_strings_missing_values_and_late_fields_are_features(rule):
    random, bandit = np.random.default_rng(0), Bandit(["a", "b", "c"], rule, seed=0)
    kinds = [({"city": "Oslo", "age": 30}, "a"), ({"age": 30, "city": "Lima"}, "b")]
    kinds.append(({"city": "Oslo", "age": None}, "c"))

    def cases(count):
        for pick in random.integers(len(kinds), size=count):
            context, right = kinds[pick]
            yield context | {"visitor": f"v{random.integers(10**6)}"}, right

    assert accuracy(bandit, cases(500)) > 0.95
    kinds.append(({"city": "Oslo", "age": 30, "plan": {"paid": True}}, "b"))
    assert accuracy(bandit, cases(500)) > 0.95


def test_a_column_of_tiny_probabilities_does_not_stop_learning():
    rows = np.random.default_rng(0).normal(size=(500, 2))
    cases = [([x, math.exp(-700 + 100 * min(y, 1) ** 3) + (y > 1)], int(x > 0)) for x, y in rows]
    assert accuracy(Bandit([0, 1], "linucb", seed=0), cases) > 0.85


def test_the_default_learns_what_a_linear_rule_cannot():
    rows = np.random.default_rng(0).normal(size=(800, 4))
    cases = [(row, int(row[0] * row[1] > 0)) for row in rows]
    assert accuracy(Bandit([0, 1], seed=0), cases) > 0.88
    assert accuracy(Bandit([0, 1], "linucb", seed=0), cases) < 0.75


def test_the_default_finds_a_larger_reward_than_any_it_has_seen():
    for seed in range(5):
        bandit, chosen = Bandit(range(4), seed=seed), []
        for row in np.random.default_rng(seed).normal(size=(120, 2)):
            decision = bandit.choose(row)
            bandit.reward(decision.id, (1, 0, 20, 0)[decision.arm])
            chosen.append(decision.arm)
        assert chosen[-40:].count(2) > 35


@pytest.mark.parametrize("rule", ["auto", "linucb"])
def test_a_half_life_follows_a_change_with_contexts(rule):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size=1200)
    cases = [([x], int((x > 0) == (step < 800))) for step, x in enumerate(signs)]
    assert accuracy(Bandit([0, 1], rule, seed=0, half_life=40), cases) > 0.9


@pytest.mark.parametrize("rule", ["auto", "linucb"])
def test_learning_goes_on_past_the_remembered_rows(rule, monkeypatch):
    monkeypatch.setattr(contexts, "MOST_ROWS", 50)
    bandit, rows = Bandit([0, 1], rule, seed=0), np.random.default_rng(0).normal(size=(900, 2))
    assert accuracy(bandit, [(row, int(row[0] > 0)) for row in rows[:400]]) > 0.9
    bandit.add_arm(2)
    for row in rows[400:]:
        decision = bandit.choose(row)
        bandit.reward(
            decision.id, 3 * (row[1] > 0) if decision.arm == 2 else decision.arm == (row[0] > 0)
        )
    corners = [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0]]
    assert [bandit.choose(corner).arm for corner in corners] == [0, 1, 2]


def test_a_context_changed_in_place_is_the_same_as_fresh_ones():
    rows = np.random.default_rng(0).normal(size=(60, 2))

    def probabilities(show):
        bandit = Bandit([0, 1], "squarecb", seed=0)
        for decision, row in [(bandit.choose(show(row)), row) for row in rows]:
            bandit.reward(decision.id, row[decision.arm])
        return [bandit.choose(row).probability for row in rows]

    shared = np.empty(2)
    assert probabilities(lambda row: np.copyto(shared, row) or shared) == probabilities(np.copy)


@pytest.mark.parametrize(
    ("rule", "context", "cause"),
    [
        ("auto", [1.0, math.inf], "'1' is inf"),
        ("auto", {"a": -math.inf}, "'a' is -inf"),
        ("auto", [1, 10**400], "'1' is inf"),
        ("auto", {"a": 10**400}, "'a' is inf"),
        ("auto", json.loads("[" * 40 + "]" * 40), "nested more than"),
        ("auto", {"when": object()}, "'when' is a object"),
        ("auto", [1.0, 2.0, 3.0], "earlier ones had 2"),
        ("auto", dict.fromkeys(range(5000), 1.0), "4,096 columns"),
    ],
)
def test_bad_contexts_are_refused_and_change_nothing(rule, context, cause):
    bandit = Bandit([0, 1], rule, seed=0)
    bandit.choose([1.0, 2.0])
    with pytest.raises(InputError, match=cause):
        bandit.choose(context)
    assert bandit.choose([1.0, 2.0]).id == 2


def test_rules_and_sizes_that_cannot_take_a_context_say_so():
    with pytest.raises(InputError, match="exp3 takes no context"):
        Bandit([0, 1], "exp3").choose([1.0])
    for rule in ("auto", "linucb"):
        with pytest.raises(InputError, match="too many"):
            Bandit(range(5000), rule).choose(np.ones(1000))
