"""The peers' side of speed.py. It runs in their environment and prints one line of JSON."""

import json
import sys
import time

GOAL, EPISODES = 475, 20


def rejax_ppo(env, envs, rollout, minibatch, epochs, steps, **settings):
    import rejax

    ppo = rejax.PPO.create(
        env=env,
        num_envs=envs,
        num_steps=rollout,
        num_minibatches=envs * rollout // minibatch,
        num_epochs=epochs,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        **settings,
    )
    return ppo.replace(eval_callback=lambda *_: ())


def rejax_rate(repeats, **shape):
    import jax

    train = jax.jit(rejax_ppo(**shape).train)
    seconds = []
    for seed in range(1 + repeats):
        started = time.perf_counter()
        jax.block_until_ready(train(jax.random.PRNGKey(seed)))
        seconds.append(time.perf_counter() - started)
    return {"rates": [shape["steps"] / spent for spent in seconds[1:]]}


def rejax_seeds_rate(repeats, seeds, devices, **shape):
    """One `vmap` over all seeds or, with `devices`, one on each CPU device."""
    import jax

    jax.config.update("jax_num_cpu_devices", devices)
    batched = jax.vmap(rejax_ppo(**shape).train)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    train = jax.jit(batched)
    if devices > 1:
        train, keys = jax.pmap(batched), keys.reshape(devices, -1, 2)
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        jax.block_until_ready(train(keys))
        seconds.append(time.perf_counter() - started)
    return {"rates": [seeds * shape["steps"] / spent for spent in seconds[1:]]}


def atari_games(env, envs):
    import ale_py  # noqa: F401 (it registers the games)
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    return VecFrameStack(make_atari_env(env, envs, env_kwargs={"frameskip": 1}), 4)


def baselines_ppo(library, env, envs, rollout, minibatch, epochs, normalize=False, **settings):
    import gymnasium
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(settings.pop("threads", 1))
    pixels = env.startswith("ALE/")
    copies = (
        atari_games(env, envs)
        if pixels
        else DummyVecEnv([lambda: gymnasium.make(env, disable_env_checker=True)] * envs)
    )
    return __import__(library).PPO(
        "CnnPolicy" if pixels else "MlpPolicy",
        VecNormalize(copies) if normalize else copies,
        n_steps=rollout,
        batch_size=minibatch,
        n_epochs=epochs,
        **settings,
    )


def baselines_act_rate(repeats):
    model = baselines_ppo("stable_baselines3", "CartPole-v1", 1, 64, 64, 1)
    return act_rate(lambda obs: model.predict(obs, deterministic=True), repeats)


def act_rate(act, repeats, calls=2000):
    import timeit

    import numpy as np

    obs = np.zeros(4, np.float32)
    return {
        "rates": [
            calls / spent for spent in timeit.repeat(lambda: act(obs), repeat=repeats, number=calls)
        ]
    }


def baselines_rate(repeats, steps, channels_last=False, **shape):
    import torch

    model = baselines_ppo(**shape)
    if channels_last:
        layers = model.policy.features_extractor.cnn.to(memory_format=torch.channels_last)
        layers.register_forward_pre_hook(
            lambda _, x: x[0].contiguous(memory_format=torch.channels_last)
        )
    model.learn(1)
    rates = []
    for _ in range(repeats):
        started = time.perf_counter()
        model.learn(steps)
        rates.append(model.num_timesteps / (time.perf_counter() - started))
    return {"rates": rates}


def greedy_return(act, episodes):
    """The mean over whole episodes of the real environment, with one batched call per step."""
    import gymnasium
    import numpy as np

    envs = [gymnasium.make("CartPole-v1", disable_env_checker=True) for _ in range(episodes)]
    observations = np.array([env.reset()[0] for env in envs])
    active, total = set(range(episodes)), 0.0
    while active:
        actions = np.asarray(act(observations)).tolist()
        for index in list(active):
            observations[index], reward, *ended, _ = envs[index].step(actions[index])
            total += reward
            if any(ended):
                active.remove(index)
    return total / episodes


def train_until_solved(train_more, act):
    """Check as Upslope does: two episodes screen a policy, and twenty confirm it."""
    while (steps := train_more()) < 200_000:
        if greedy_return(act, 2) >= GOAL and (mean := greedy_return(act, EPISODES)) >= GOAL:
            return {"steps": steps, "mean_return": mean}
    return {"steps": steps, "mean_return": greedy_return(act, EPISODES)}


def baselines_solve(**settings):
    model = baselines_ppo(env="CartPole-v1", **settings)
    normalize = getattr(model.get_vec_normalize_env(), "normalize_obs", lambda same: same)
    return train_until_solved(
        lambda: model.learn(2048, reset_num_timesteps=False).num_timesteps,
        lambda observations: model.predict(normalize(observations), deterministic=True)[0],
    )


def rejax_solve(seed, **settings):
    import jax

    ppo = rejax_ppo("CartPole-v1", steps=2048, **settings)
    train = jax.jit(lambda state: ppo.train(train_state=state)[0])
    # Made strongly typed here, or the second call would compile again.
    state = jax.jit(
        lambda key: jax.tree.map(
            lambda part: jax.numpy.asarray(part).astype(jax.numpy.result_type(part)),
            ppo.init_state(key),
        )
    )(jax.random.PRNGKey(seed))

    @jax.jit
    def act(parameters, scale, observations):
        if ppo.normalize_observations:
            observations = ppo.normalize_obs(scale, observations)
        return ppo.actor.apply(parameters, observations, method="_action_dist").mode()

    def train_more():
        nonlocal state
        state = train(state)
        return int(state.global_step)

    return train_until_solved(
        train_more, lambda seen: act(state.actor_ts.params, state.obs_rms_state, seen)
    )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
