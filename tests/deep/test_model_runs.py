"""Training on known models."""

import jax
import numpy as np
import pytest
from scipy import stats

import upslope
from upslope.deep.compiled.model import CompiledModel
from upslope.deep.model_runs import policy_table

SMALL = {"hidden": (32,), "steps": 60_000}


def test_the_compiled_model_draws_the_real_outcomes_and_starts():
    chances, starts = np.array([0.05, 0.3, 0.01, 0.24, 0.4]), np.array([0.2, 0, 0.8, 0, 0])
    P = np.stack([np.eye(5)[[1, 2, 3, 4, 0]], np.tile(chances, (5, 1))], axis=1)
    R = np.broadcast_to(10.0 * np.arange(5), P.shape)
    env = jax.device_put(CompiledModel.of(upslope.MDP.from_arrays(P, R, "sas", start=starts), None))
    keys = jax.random.split(jax.random.key(0), 20_000)
    states, rewards, _ = jax.vmap(lambda key: env.step(np.array([3, 0]), 1, key))(keys)
    assert stats.chisquare(np.bincount(states[:, 0]), 20_000 * chances).pvalue > 0.001
    assert np.array_equal(rewards, 10 * states[:, 0])
    assert np.bincount(jax.vmap(env.reset)(keys)[:, 0], minlength=5) / 20_000 == pytest.approx(
        starts, abs=0.01
    )


def test_a_model_is_scored_exactly_and_its_run_can_be_scored_again(cli, tmp_path):
    result = cli(
        "train", "star-grid", "--hidden=32", "--steps=60000", "--out", tmp_path, "--json"
    ).json
    assert result["compiled"]
    assert [result["mean_return"], result["optimum"], result["gap"]] == pytest.approx(
        [5.9049, 5.9049, 0], abs=1e-6
    )
    assert result["sampled"]["mean_return"] < result["mean_return"]
    for again in (
        cli("evaluate", tmp_path, "--json").json["mean_return"],
        cli("solve", "star-grid", "--policy", tmp_path, "--json").json["start_value"],
    ):
        assert again == pytest.approx(5.9049)
    refused = cli("solve", "river-swim", "--policy", tmp_path)
    assert (refused.status, "trained on star-grid" in refused.err) == (2, True)


def test_with_a_horizon_the_policy_reads_the_step():
    # Investing pays 3 a step later and spending pays 1 now, so only the last step should spend.
    outcomes = {"spend": [(1, "idle", 1)], "invest": [(1, "due", 0)], "collect": [(1, "idle", 3)]}
    mdp = upslope.MDP.from_function(
        lambda _, action: outcomes[action],
        lambda state: ["spend", "invest"] if state == "idle" else ["collect"],
        start="idle",
    )
    run = upslope.train(mdp, horizon=5, **SMALL)
    assert (run.mean_return, run.evaluation.gap) == pytest.approx((7, 0), abs=1e-9)

    env, total = mdp.to_env(horizon=5), 0
    for _ in range(2):
        state, info = env.reset()
        run.policy.reset()
        for _ in range(5):
            state, reward, _, _, info = env.step(
                run.policy.act(state, action_mask=info["action_mask"])
            )
            total += reward
    assert total == 14
    with pytest.raises(upslope.InputError, match="reset"):
        run.policy.act(0, action_mask=[1, 1, 0])


def test_gamma_is_never_guessed():
    mdp = upslope.MDP.from_arrays(np.ones((1, 2, 1)), [[0.0, 1.0]], "sas")
    with pytest.raises(upslope.InputError, match="--gamma"):
        upslope.train(mdp)
    run = upslope.train(mdp, gamma=0.5, stop_at=1.99, **SMALL)
    assert (run.mean_return, run.steps) == (pytest.approx(2), 2048)


@pytest.mark.parametrize(("name", "horizon"), [("FrozenLake-v1", 100), ("Taxi-v4", 200)])
def test_a_run_on_a_gymnasium_task_is_scored_on_its_model(name, horizon):
    run = upslope.train(name, hidden=(32,), steps=30_000, episodes=200)
    mdp = upslope.MDP.from_env(name)
    exact = upslope.evaluate_policy(mdp, policy_table(run.policy, mdp, horizon), horizon=horizon)
    assert abs(exact.start_value - run.mean_return) <= 2 * (run.interval.high - run.mean_return) + 1
    assert name != "FrozenLake-v1" or exact.start_value == pytest.approx(run.mean_return, abs=0.1)
