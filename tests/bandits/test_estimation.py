"""Estimates from logs, against known truths."""

import time

import numpy as np
import polars as pl
import pytest

from upslope import Bandit, InputError
from upslope.bandits import estimate

COLUMNS = ("arm", "reward", "chance")
OBD = ("item_id", "click", "propensity_score")


def logged(seed, rows=1000, scale=1.0):
    """A logger that favours the arm which suits the context. Always "a" is worth 0.5 × scale."""
    random = np.random.default_rng(seed)
    x = random.random(rows)
    chance_of_a = 0.1 + 0.8 * x
    is_a = random.random(rows) < chance_of_a
    return pl.DataFrame(
        {
            "x": x,
            "arm": np.where(is_a, "a", "b"),
            "reward": 1.0 * (random.random(rows) < scale * np.where(is_a, x, 1 - x)),
            "chance": np.where(is_a, chance_of_a, 1 - chance_of_a),
        }
    )


def covers(found, truth):
    return found.interval.low <= truth <= found.interval.high


def run(bandit, steps, pay, context=lambda: None):
    for _ in range(steps):
        known = context()
        decision = bandit.choose(known)
        bandit.reward(decision.id, pay(decision.arm, known))


def test_estimators_follow_their_formulas():
    log = logged(0).with_columns(pl.col("reward") * 3)
    weights = ((log["arm"] == "a") / log["chance"]).to_numpy()
    rewards, found = log["reward"].to_numpy(), estimate(log, *COLUMNS, "a")
    assert found.estimators["ips"].value == pytest.approx((weights * rewards).mean())
    assert found.estimators["self_normalised"].value == pytest.approx(
        weights @ rewards / weights.sum()
    )
    assert found.effective_rows == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert found.logged == pytest.approx(rewards.mean())


@pytest.mark.parametrize("scale", [1.0, 0.01])
def test_intervals_cover_on_a_confounded_log(scale):
    results = [estimate(logged(seed, scale=scale), *COLUMNS, "a") for seed in range(300)]
    for name in results[0].estimators:
        coverage = np.mean([covers(found.estimators[name], scale / 2) for found in results])
        assert 0.92 <= coverage <= (0.98 if scale == 1 else 1)


def test_intervals_cover_where_the_heaviest_rows_are_often_absent():
    covered = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        x = random.random(1000)
        chance = np.maximum(0.9 * x**2, 0.002)
        is_a = random.random(1000) < chance
        columns = np.where(is_a, "a", "b"), random.random(1000) > x, abs(1 - is_a - chance)
        found = estimate(dict(zip(COLUMNS, columns, strict=True)), *COLUMNS, "a")
        covered += [] if found.value is None else [covers(found, 0.5)]
    assert len(covered) > 150
    assert np.mean(covered) > 0.92


def test_each_offer_counts_by_its_rows(tmp_path):
    bandit = Bandit(["a", "b"], seed=0, epsilon=0.2, path=tmp_path / "b.db")
    for step in range(400):
        decision = bandit.choose(arms=["a"] if step % 2 else None)
        bandit.reward(decision.id, decision.arm == "b")
    assert estimate(bandit).value == pytest.approx((0 + 0.5) / 2, abs=0.02)


def test_keys_of_a_files_contexts_can_be_left_out(tmp_path):
    bandit, seen = Bandit(["a"], path=tmp_path / "b.db"), set()
    run(bandit, 12, lambda *_: 1, lambda: {"x": 1, "y": 2, "z": 3})
    estimate(bandit, policy=lambda known: seen.update(known) or "a", context=["x", "y"], ignore="y")
    assert seen == {"x"}


def test_a_log_as_a_spreadsheet_saves_it(tmp_path):
    rows = ["Café;Yes;0,5", ";;", "Café;no;0,5", "茶;no;0,5", "茶;NO;0,5"] * 20
    text = "\r\n".join(["Offers;;", "Arm;Reward ;CHANCE", *rows])
    (tmp_path / "log.csv").write_text(text, "utf-8-sig")
    found = estimate(tmp_path / "log.csv", *COLUMNS, "Cafe\u0301")
    assert (found.rows, found.estimators["ips"].value) == (80, pytest.approx(0.5))


def test_intervals_cover_on_the_default_rules_own_log(tmp_path):
    random, means, results = np.random.default_rng(0), {"a": 0.4, "b": 0.5, "c": 0.6}, []
    for seed in range(20):
        bandit = Bandit(list(means), seed=seed, path=tmp_path / f"{seed}.db")
        run(bandit, 200, lambda arm, _: random.random() < means[arm])
        results.append(estimate(bandit))
    assert sum(covers(found, 0.5) for found in results) >= 18
    assert np.median([np.diff(found.interval) for found in results]) < 0.4


@pytest.mark.parametrize("column", ["arm", "reward"])
def test_a_sorted_log_is_not_read_as_a_history(column):
    log = logged(0, 20_000).with_columns(pl.col("reward") + 10 * (pl.col("arm") == "b"))
    assert estimate(log.sort(column), *COLUMNS, "b").value == pytest.approx(10.5, abs=0.02)


def test_a_context_narrows_the_doubly_robust_interval():
    log = logged(0).with_columns(reward=100 * pl.col("x") + pl.col("reward"))
    plain, helped = (estimate(log, *COLUMNS, "a", context=names) for names in (None, ["x"]))
    assert covers(helped, 50.5)
    assert np.diff(helped.interval) < 0.75 * np.diff(plain.interval)


@pytest.mark.parametrize(("minimize", "truth", "arms"), [(False, 0.75, "ba"), (True, 0.25, "ab")])
def test_a_learned_policy_is_judged_on_rows_that_it_did_not_see(minimize, truth, arms):
    found = estimate(logged(1, 2000), *COLUMNS, "learn", minimize=minimize)
    assert (found.rows, found.context) == (1000, ["x"])
    assert covers(found, truth)
    assert [found.learned({"x": x}) for x in (0.1, 0.9)] == list(arms)


def test_a_policy_may_be_a_function_or_a_distribution():
    log = logged(0, 600)
    assert covers(estimate(log, *COLUMNS, lambda known: "a" if known["x"] > 0.5 else "b"), 0.75)
    halves = estimate(log, *COLUMNS, {"a": 0.5, "b": 0.5})
    assert halves.value == pytest.approx(estimate(log, *COLUMNS, "uniform").value)


def test_bad_logs_are_refused_with_the_row_or_the_reason():
    log = logged(0, 50)
    zero = log.with_columns(log["chance"].clone().scatter(6, 0.0))
    for arguments, cause in [
        ((log, "arm", "reward"), "each action's probability"),
        ((log, "arm", "reward", "p"), "no column 'p'"),
        ((zero, *COLUMNS), "row 7, column 'chance' holds 0"),
        ((log.with_columns(chance=50), *COLUMNS), "at most 1"),
        ((log, *COLUMNS, "c"), "never takes the action 'c'"),
        ((log, *COLUMNS, {"a": 0.7}), "sum to 0.7"),
        ((Bandit(["a"]),), "keeps no log"),
    ]:
        with pytest.raises(InputError, match=cause):
            estimate(*arguments)


def test_a_logger_that_never_follows_the_policy_in_some_contexts_gives_no_number():
    log = logged(0, 4000).with_columns(
        arm=pl.when(pl.col("x") < 0.4).then(pl.lit("b")).otherwise("arm"),
        chance=pl.when(pl.col("x") < 0.4).then(1.0).otherwise("chance"),
    )
    found = estimate(log, *COLUMNS, "a")
    assert found.value is None
    assert "weights average" in found.problem


@pytest.mark.parametrize(
    ("rule", "cause"), [("ucb", "never would"), ("thompson", "cannot compute")]
)
def test_files_of_rules_without_overlap_or_probabilities_are_refused(tmp_path, rule, cause):
    bandit = Bandit(["a", "b"], rule, path=tmp_path / "bandit")
    with pytest.raises(InputError, match="no settled decisions"):
        estimate(bandit)
    run(bandit, 20, lambda arm, _: arm == "a")
    with pytest.raises(InputError, match=cause):
        estimate(bandit.path)


@pytest.mark.parametrize("epsilon", [0, 0.2])
def test_a_contextual_file_gives_the_truth_or_no_number(tmp_path, epsilon):
    random = np.random.default_rng(0)
    bandit = Bandit([0, 1], seed=0, epsilon=epsilon, path=tmp_path / "b.db")
    run(bandit, 800, lambda arm, x: arm == (x[0] > 0), lambda: random.normal(size=1))
    assert estimate(bandit, policy="learn").interval.low > 0.85
    uniform = estimate(bandit)
    assert covers(uniform, 0.5)
    assert (uniform.value is None) == (epsilon == 0)


def test_an_added_arm_is_judged_where_it_was_on_offer(tmp_path):
    bandit = Bandit(["a"], seed=0, path=tmp_path / "b.db")
    run(bandit, 50, lambda *_: 1)
    bandit.add_arm("b")
    run(bandit, 60, lambda arm, _: 1 + 2 * (arm == "b"))
    found = estimate(bandit, policy="b")
    assert (found.rows, found.estimators["self_normalised"].value) == (60, pytest.approx(3))


def test_clicks_count_only_once_the_silences_beside_them_have_expired(tmp_path, monkeypatch):
    bandit = Bandit(["a"], expire_after=100, path=tmp_path / "b.db")
    for second in range(200):
        monkeypatch.setattr(time, "time", lambda now=second: now)
        decision = bandit.choose()
        if second % 4 == 3:
            bandit.reward(decision.id, 1)
    found = estimate(bandit)
    assert (found.rows, found.pending, found.logged) == (100, 100, 0.25)


def test_the_open_bandit_logs(shared_data):
    random, thompson, women = (
        estimate(shared_data / f"logs/obd_{name}.csv", *OBD)
        for name in ("random_men", "bts_men", "bts_women")
    )
    assert random.estimators["ips"].value == pytest.approx(random.logged)
    assert covers(thompson, random.logged)
    assert women.value is None
    assert women.effective_rows == pytest.approx(2, abs=0.2)


def test_the_stroke_trial_gives_each_arms_death_rate(shared_data):
    trial = pl.read_csv(shared_data / "logs/ist_stroke.csv.gz", infer_schema=False).with_columns(
        pl.col("RXHEP").replace("H", "M"),
        chance=pl.when(pl.col("RXHEP") == "N").then(1 / 4).otherwise(1 / 8),
    )
    deaths = trial.filter(RXASP="Y", RXHEP="N")["ID14"].cast(int)
    found = estimate(trial, ["RXASP", "RXHEP"], "ID14", "chance", "Y+N")
    assert found.value == pytest.approx(deaths.mean(), abs=1e-3)
    assert found.effective_rows == pytest.approx(len(deaths))
