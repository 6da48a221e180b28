import jax
import jax.numpy as jnp
import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import SyncVectorEnv
from tiny_envs import Recall, Spot, same_weights

import upslope


class CompiledRecall(upslope.CompiledEnv):
    observation_space = Discrete(3)
    action_space = Discrete(2)
    horizon = 30

    def reset(self, key):
        return jnp.array([jax.random.bernoulli(key), 0], int)

    def step(self, state, action, key):
        last = state[1] == 20
        return state.at[1].add(1), last & (action == state[0]), last

    def observe(self, state):
        return jnp.where(state[1] == 0, state[0], 2)


def test_a_cue_is_recalled_20_steps_later_only_with_memory(tmp_path):
    run = upslope.train(Recall, recurrent=True, steps=60_000, out=tmp_path, episodes=100)
    assert run.mean_return == 1
    forgetful = upslope.train(Recall, steps=60_000, episodes=100)
    assert forgetful.interval.low < 0.55 and forgetful.interval.high > 0.45

    policy = upslope.load(tmp_path)
    for cue in (0, 1, 1, 0):
        policy.reset()
        actions = [policy.act(seen, action_mask=Recall.MASK) for seen in [cue] + [2] * 20]
        assert actions[-1] == cue


def test_a_compiled_run_with_memory_learns_and_resumes_exactly(tmp_path):
    whole = upslope.train(CompiledRecall, recurrent=True, steps=60_000, episodes=20)
    upslope.train(
        CompiledRecall,
        recurrent=True,
        steps=60_000,
        out=tmp_path,
        callback=lambda m: m.update == 3,
        episodes=0,
    )
    assert same_weights(
        upslope.train(CompiledRecall, out=tmp_path, resume=True).policy, whole.policy
    )
    assert whole.mean_return == 1


@pytest.mark.parametrize(
    ("env", "algo"),
    [
        (lambda: Recall(5), "a2c"),
        (lambda: Recall(5), "reinforce"),
        (lambda: SyncVectorEnv([lambda: Recall(2), lambda: Recall(6)]), "a2c"),
        (lambda: Spot((8, 8, 1)), "a2c"),
    ],
)
def test_the_update_replays_the_memory_that_chose_the_actions(env, algo):
    # With one step on each batch, any KL beyond rounding means that the two disagree.
    run = upslope.train(
        env, algo=algo, recurrent=True, steps=1500, lr=0.02, episodes=0, hidden=(8,)
    )
    assert max(row.kl for row in run.history) < 1e-7
    assert run.history[-1].entropy < run.history[0].entropy - 1e-4
