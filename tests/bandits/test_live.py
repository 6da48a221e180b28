"""What `Bandit` promises, in memory and in a file alike."""

import itertools
import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest

from upslope import Bandit, InputError


@pytest.fixture(params=["memory", "file"])
def make(request, tmp_path):
    paths = (tmp_path / f"{number}.db" for number in itertools.count())
    return lambda *arguments, **options: Bandit(
        *arguments,
        **{"seed": 0, "path": next(paths) if request.param == "file" else None} | options,
    )


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_bad_rewards_are_refused_and_change_nothing(make):
    bandit = make(["a", "b"])
    first, second = bandit.choose(), bandit.choose()
    bandit.reward(first.id, 1)
    before = bandit.status()
    for id, value, cause in [
        (second.id, math.nan, "finite"),
        (second.id, math.inf, "finite"),
        (second.id, "1", "finite"),
        (second.id, None, "finite"),
        (99, 1, "no decision 99"),
        (10**30, 1, "no decision"),
        ("first", 1, "id must be"),
        (first.id, 0, "already has its reward"),
    ]:
        with pytest.raises(InputError, match=cause):
            bandit.reward(id, value)
    assert bandit.status() == before
    bandit.reward(str(second.id), np.float32(0.5))
    assert bandit.status().pending == 0


@pytest.mark.parametrize("options", [{}, {"half_life": 5}, {"rule": "exp3"}, {"rule": "ucb"}])
def test_the_order_of_rewards_is_immaterial(make, options):
    rewards, outcomes = np.random.default_rng(0).random(20), []
    for order in (range(20), reversed(range(20))):
        bandit = make(["a", "b", "c"], **options)
        decisions = [bandit.choose() for _ in rewards]
        for index in order:
            bandit.reward(decisions[index].id, rewards[index])
        arms = bandit.status().arms.values()
        numbers = [x for arm in arms for x in (arm.estimate, *arm.interval)]
        outcomes.append([*numbers, bandit.choose().probability])
    assert outcomes[0] == pytest.approx(outcomes[1])


def test_a_half_life_halves_the_weight_of_a_reward(make):
    bandit = make(["a"], half_life=3)
    first, *_, last = (bandit.choose() for _ in range(4))
    bandit.reward(first.id, 3)
    bandit.reward(last.id, 0)
    assert bandit.status().arms["a"].estimate == pytest.approx((3 / 2) / (1 / 2 + 1))


def test_silence_expires_to_the_stated_reward(make, clock):
    bandit = make(["a"], expire_after=60, expire_reward=-1)
    clicked, silent = bandit.choose(), bandit.choose()
    clock[0] += 59
    bandit.reward(clicked.id, 5)
    assert bandit.status().pending == 1
    clock[0] += 1
    with pytest.raises(InputError, match="has expired"):
        bandit.reward(silent.id, 5)
    assert bandit.status().arms["a"][:3] == (2, 2, 2.0)


def test_quick_clicks_do_not_flatter_an_arm_before_silences_expire(make, clock):
    bandit = make(["a"], expire_after=60, reward_range=(0, 1))
    for step in range(200):
        decision = bandit.choose()
        if step % 10 == 0:
            bandit.reward(decision.id, 1)
    arm = bandit.status().arms["a"]
    assert arm.estimate == pytest.approx(0.1)
    assert arm.interval.low < 0.1


@pytest.mark.parametrize(
    ("rule", "context"), [("auto", None), ("thompson", None), ("auto", [1.0]), ("linucb", [1.0])]
)
def test_quick_clicks_do_not_hand_a_new_arm_all_the_traffic(clock, rule, context):
    random, chosen = np.random.default_rng(0), []
    bandit = Bandit(["good", "poor"], rule, seed=0, expire_after=600)
    for step in range(1800):
        clock[0] += 1
        if step == 1200:
            bandit.add_arm("new")
        chosen.append((decision := bandit.choose(context)).arm)
        if random.random() < (0.3 if decision.arm == "good" else 0.05):
            bandit.reward(decision.id, 1)
    assert chosen[:600].count("good") > 420  # before any silence has expired
    assert chosen.count("new") < 150


def test_a_reward_may_be_a_decimal(make):
    bandit = make(["a"])
    bandit.reward(bandit.choose().id, Decimal("9.99"))
    assert bandit.status().arms["a"].estimate == 9.99


def test_only_a_durable_bandit_can_be_sent_to_another_process(tmp_path):
    bandit = Bandit(["a"], path=tmp_path / "b.db")
    assert [pickle.loads(pickle.dumps(bandit)).choose().id for _ in range(2)] == [1, 2]
    with pytest.raises(TypeError, match="make it with a path"):
        pickle.dumps(Bandit(["a"]))


@pytest.mark.parametrize("rule", ["auto", "ucb", "thompson"])
def test_a_new_arm_gets_a_share_and_not_all_while_rewards_are_late(make, rule):
    bandit = make(["a", "b"], rule)
    for step in range(60):
        bandit.reward(bandit.choose().id, step % 2)
    bandit.add_arm("c")
    assert 30 < [bandit.choose().arm for _ in range(200)].count("c") < 150


def test_a_retired_arm_takes_late_rewards_and_can_return(make):
    bandit = make(["a", "b"])
    decision = bandit.choose(arms=["a"])
    assert decision[1:] == ("a", 1.0)
    bandit.retire_arm("a")
    bandit.reward(decision.id, 7)
    assert bandit.arms == ["b"]
    for refused, cause in [
        (lambda: bandit.retire_arm("b"), "only arm"),
        (lambda: bandit.retire_arm("z"), "no arm 'z'"),
        (lambda: bandit.add_arm("b"), "already"),
        (lambda: bandit.choose(arms=["a"]), "not retired"),
        (lambda: bandit.choose(arms=[]), "at least one"),
    ]:
        with pytest.raises(InputError, match=cause):
            refused()
    bandit.add_arm("a")
    assert bandit.arms == ["a", "b"]
    assert bandit.status().arms["a"].estimate == 7


def test_threads_share_a_bandit(make):
    bandit = make(["a", "b"])

    def visit(step):
        decision = bandit.choose()
        bandit.reward(decision.id, step % 2)
        return decision.id

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(visit, range(400))) == list(range(1, 401))
    assert bandit.status().pending == 0


@pytest.mark.parametrize(
    ("arms", "options", "cause"),
    [
        ([], {}, "at least one arm"),
        ("abc", {}, "list of names"),
        (3, {}, "list of names"),
        (["a", "a"], {}, "already"),
        ([("a", 1)], {}, "string or a number"),
        (itertools.count(), {}, "at most 100,000"),
        (["a"], {"rule": "best"}, "rule must be one of"),
        (["a"], {"reward_range": (1, 0)}, "reward_range"),
        (["a"], {"half_life": 0}, "half_life"),
        (["a"], {"expire_reward": 1}, "needs expire_after"),
        (["a"], {"rule": "ucb", "expire_after": 1, "expire_reward": -1}, "expire_reward"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_file(make, tmp_path, arms, options, cause):
    with pytest.raises(InputError, match=cause):
        make(arms, **options)
    assert not list(tmp_path.iterdir())
