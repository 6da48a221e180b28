"""The compiled rules against closed forms, and one suite that every rule passes."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from scipy.special import rel_entr

from upslope import Bandit, InputError
from upslope.bandits import draws, rules, tallies, tiers
from upslope.bandits.rules import RULES

WITH_PROBABILITY = [name for name, rule in RULES.items() if rule.knows_probability]
choose = tiers.compiled(rules.choose)


def statistics(rewards_by_arm, epsilon=0.0):
    arms, common = tallies.new_tallies(len(rewards_by_arm), (0, 1), epsilon, None)
    for arm, rewards in enumerate(rewards_by_arm):
        for reward in rewards:
            tallies.count_decision(arms, common, arm)
            tallies.count_reward(arms, common, arm, float(reward), 0.5, 0)
    return arms, common


def shares(rule, arms, common, count=20_000):
    """How often each arm is drawn from one state."""
    drawn = [choose(rule, arms.copy(), common.copy(), 7, id)[0] for id in range(count)]
    return np.bincount(drawn, minlength=arms.shape[1]) / count


def play(bandit, pay, steps):
    chosen = []
    for _ in range(steps):
        decision = bandit.choose()
        bandit.reward(decision.id, pay(decision.arm))
        chosen.append(decision.arm)
    return chosen


@pytest.mark.parametrize("shape", [None, 1.0, 1.7, 40.0])
def test_draws_follow_their_distributions(shape):
    draw, arguments = (draws.normal, []) if shape is None else (draws.gamma, [shape])
    with np.errstate(over="ignore"):
        sample = np.array([draw(*arguments, draws.key_for(1, id))[0] for id in range(40_000)])
    truth = stats.norm() if shape is None else stats.gamma(shape)
    assert stats.kstest(sample, truth.cdf).pvalue > 0.01
    assert 6 < (sample > truth.isf(4e-4)).sum() < 30


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("options", [{}, {"half_life": 7, "epsilon": 0.1, "expire_after": 1e6}])
def test_python_and_compiled_rules_give_the_same_bits(monkeypatch, rule, options):
    def history(budget):
        monkeypatch.setattr(tiers, "run", tiers.Tiered(budget))
        bandit, random = Bandit(range(4), rule, seed=1, **options), np.random.default_rng(0)
        made = [bandit.choose()]
        for step in range(150):
            made.append(bandit.choose())
            bandit.reward(made[-2].id, random.random() if step > 100 else random.random() < 0.4)
        return made, bandit.status()

    assert history(math.inf) == history(0) == history(500)


@pytest.mark.parametrize("module", tiers.MODULES)
def test_an_edit_to_the_rules_makes_their_cache_stale(module):
    assert "upslope.core.compiling" in Path(module.__file__).read_text("utf-8")


@given(st.floats(0, 0.99), st.floats(1e-4, 0.1))
def test_kl_upper_bound_solves_its_equation(mean, divergence):
    bound = rules.kl_upper_bound(mean, divergence)
    assert bound > mean
    assert rel_entr([mean, 1 - mean], [bound, 1 - bound]).sum() == pytest.approx(divergence, 0.02)


def test_ucb_scores_are_those_of_ucb1():
    arms, common = statistics([[1, 0, 1, 1], [0, 1], [0] * 9])
    choose(rules.UCB, arms, common, 0, 1)
    expected = np.array([0.75, 0.5, 0]) + np.sqrt(2 * math.log(15) / np.array([4, 2, 9]))
    assert arms[tallies.SCORE] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rule", [rules.ODDS, rules.EXP3, rules.GREEDY, rules.SQUARECB])
def test_arms_are_drawn_with_the_chances_that_are_reported(rule):
    arms, common = statistics([[1, 0, 1], [0, 1], [0, 0, 1]], epsilon=0.1)
    arms[tallies.SCORE] = 0.1, 0.3, 0.0
    drawn = shares(rule, arms, common)
    choose(rule, arms, common, 0, 1)
    assert drawn == pytest.approx(arms[tallies.CHANCE], abs=0.012)


def test_thompson_draws_from_beta_posteriors():
    grid = np.linspace(0, 1, 20_001)
    first_wins = np.trapezoid(stats.beta(4, 2).pdf(grid) * stats.beta(2, 3).cdf(grid), grid)
    arms, common = statistics([[1, 1, 1, 0], [1, 0, 0]])
    assert shares(rules.THOMPSON, arms, common)[0] == pytest.approx(first_wins, abs=0.01)


def test_exp3_weighs_a_loss_by_the_probability_at_decision_time():
    bandit = Bandit(["a", "b"], "exp3", seed=0)
    late = bandit.choose()
    other = "b" if late.arm == "a" else "a"
    bandit.choose(arms=[other])
    bandit.reward(late.id, 0)  # a loss of 1 / 0.5
    weight = math.exp(-math.sqrt(math.log(2) / (3 * 2)) * 2)
    decision = bandit.choose()
    expected = (weight if decision.arm == late.arm else 1) / (1 + weight)
    assert decision.probability == pytest.approx(expected)


def test_exp3_does_not_favour_an_arm_for_being_seldom_on_offer():
    random, bandit, rare = np.random.default_rng(0), Bandit(range(3), "exp3", seed=0), 0
    for step in range(5000):
        decision = bandit.choose(arms=[0, 1] if step % 5 else None)
        bandit.reward(decision.id, random.random() < (0.6, 0.4, 0.2)[decision.arm])
        rare += decision.arm == 2
    assert rare < 150


def test_exp3_keeps_a_distribution_for_a_million_rounds():
    arms, common = (x[None] for x in tallies.new_tallies(3, (0, 1), 0.0, None))
    simulate = tiers.compiled(rules.play)
    simulate(rules.EXP3, arms, common, np.array([0]), np.array([0, 1.0, 0.5]), -1.0, 1, 10**6)
    assert arms[0, tallies.CHANCE].min() > 0
    assert arms[0, tallies.CHANCE].sum() == pytest.approx(1)
    assert arms[0, tallies.DECISIONS, 1] > 990_000


@given(st.lists(st.floats(-1e6, 0), min_size=2, max_size=6), st.integers(0, 10**9))
def test_squarecb_gives_a_distribution_for_negative_rewards(scores, clock):
    arms, common = tallies.new_tallies(len(scores), (0, 1), 0.0, None)
    arms[tallies.SCORE], common[tallies.CLOCK] = scores, clock
    choose(rules.SQUARECB, arms, common, 0, 1)
    assert arms[tallies.CHANCE].min() > 0
    assert arms[tallies.CHANCE].sum() == pytest.approx(1)
    assert arms[tallies.CHANCE, np.argmax(scores)] == pytest.approx(arms[tallies.CHANCE].max())


@pytest.mark.parametrize("rule", RULES)
class TestEveryRule:
    def test_finds_the_third_of_four_arms_without_features(self, rule):
        random = np.random.default_rng(0)
        chosen = play(
            Bandit(range(4), rule, seed=0), lambda arm: random.random() < 0.3 + (arm == 2) / 2, 1500
        )
        assert chosen[-500:].count(2) > 375

    def test_breaks_ties_by_seeded_chance(self, rule):
        def firsts():
            return [Bandit(range(4), rule, seed=seed).choose().arm for seed in range(40)]

        assert set(firsts()) == {0, 1, 2, 3}
        assert firsts() == firsts()

    def test_spreads_decisions_before_any_reward(self, rule):
        bandit = Bandit(range(4), rule, seed=0)
        assert np.bincount([bandit.choose().arm for _ in range(1000)]).min() > 200

    def test_reports_a_probability_only_if_it_knows_it(self, rule):
        probability = Bandit(range(4), rule, seed=0).choose().probability
        assert probability == (pytest.approx(0.25) if rule in WITH_PROBABILITY else None)

    def test_tries_an_added_arm_and_drops_a_retired_one(self, rule):
        pay = {"a": 0.2, "b": 0.6, "c": 1.0}.get
        bandit = Bandit(["a", "b"], rule, seed=0)
        play(bandit, pay, 200)
        before = bandit.status().arms
        bandit.add_arm("c")
        bandit.retire_arm("a")
        for name in "ab":
            assert bandit.status().arms[name][:3] == before[name][:3]
        chosen = play(bandit, pay, 500)
        assert "a" not in chosen
        assert chosen[-100:].count("c") > 70

    def test_keeps_to_the_arms_of_one_decision(self, rule):
        bandit = Bandit(range(4), rule, seed=0, epsilon=0.3)
        play(bandit, lambda arm: arm == 0, 100)
        assert {bandit.choose(arms=[1, 3]).arm for _ in range(100)} == {1, 3}
        assert 0 in play(bandit, lambda arm: arm == 0, 30)

    def test_follows_a_change_with_a_half_life(self, rule):
        bandit = Bandit(range(2), rule, seed=0, half_life=100)
        play(bandit, lambda arm: arm == 0, 3000)
        assert play(bandit, lambda arm: arm == 1, 1000)[-300:].count(1) > 240


@pytest.mark.parametrize("rule", ["auto", "thompson", "epsilon-greedy", "linucb", "squarecb"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, -1e9)])
def test_rules_without_a_range_take_any_rewards(rule, scale, shift):
    chosen = play(Bandit(range(3), rule, seed=0), lambda a: (0.5, 20, -1)[a] * scale + shift, 400)
    assert chosen[-100:].count(1) > 85


@pytest.mark.parametrize("rule", ["ucb", "kl-ucb", "exp3"])
def test_rules_with_a_range_refuse_what_is_outside_it(rule):
    bandit = Bandit(range(3), rule, seed=0)
    decision, before = bandit.choose(), bandit.status()
    for reward in (20, -1):
        with pytest.raises(InputError, match="reward_range"):
            bandit.reward(decision.id, reward)
    assert bandit.status() == before
    wide = Bandit(range(3), rule, seed=0, reward_range=(-1, 20))
    assert play(wide, (0.5, 20, -1).__getitem__, 400)[-100:].count(1) > 85
