"""Training and what follows it, on tasks that no default was chosen on."""

import sys
from pathlib import Path

HERE = Path(__file__).resolve()
TRACKER = f"{HERE}:tracker"


def tracker(size=6, length=40):
    """Follow a drifting point. Each copy is an ordinary Python environment."""
    import gymnasium
    import numpy as np

    class Tracker(gymnasium.Env):
        metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))
        action_space = gymnasium.spaces.Box(-1, 1, (2,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.gap = self.np_random.normal(size=size)
            return self.gap, {}

        def step(self, action):
            self.gap = 0.9 * self.gap + self.np_random.normal(0, 0.1, size)
            self.gap[:2] -= action
            return self.gap, -abs(self.gap[:2]).sum(), False, False, {}

        def render(self):
            picture = np.zeros((300, 400, 3), np.uint8)
            picture[:, int(200 + 50 * np.tanh(self.gap[0])) :] = 200
            return picture

    return gymnasium.wrappers.TimeLimit(Tracker(), length)


def saved_run(**settings):
    import upslope

    upslope.train(TRACKER, steps=1024, episodes=0, out="run", **settings)
    return "run"


def call(name, *arguments, **keywords):
    def run():
        import upslope

        return getattr(upslope, name)(*arguments, **keywords)

    return run


def train_command(env, *flags):
    return lambda steps, _: ["train", env, "--steps", steps, *flags]


def train_call(env, **settings):
    return lambda steps, _: call("train", env, steps=steps, episodes=0, **settings)


def wide_observations(size, _):
    return call("train", TRACKER, steps=4096, episodes=0, env_args={"size": size})


def model_states(states, _):
    return ["train", f"river-swim-{states}", "--gamma", 0.95, "--steps", 20_000]


def seeds_command(seeds, _):
    return ["train", "Pendulum-v1", "--seeds", seeds, "--steps", 10_000, "--episodes", 5]


def resume(steps, _):
    call("train", "Pendulum-v1", steps=steps, envs=4, rollout=8, epochs=1, episodes=0, out="run")()
    return ["train", "Pendulum-v1", "--out", "run", "--resume", "--steps", steps + 32]


def act(calls, _):
    run = saved_run()

    def play():
        policy, seen = call("load", run)(), [0.1] * 6
        for _ in range(calls):
            policy.act(seen), policy.value(seen)

    return play


def evaluate_command(episodes, _):
    return ["evaluate", saved_run(), "--env", TRACKER, "--episodes", episodes]


def evaluate_call(episodes, _):
    return call("evaluate", saved_run(), env=TRACKER, episodes=episodes)


def watch_command(steps, _):
    run = saved_run(env_args={"length": steps})
    return ["watch", run, "--env", TRACKER, "--steps", steps, "--out", "play.gif"]


def watch_call(steps, _):
    return call(
        "watch", saved_run(env_args={"length": steps}), env=TRACKER, steps=steps, out="a.gif"
    )


def layers(parameters):
    return {"hidden": (round(parameters**0.5),) * 2}


def export_command(parameters, _):
    return ["export", saved_run(**layers(parameters)), "--out", "policy.onnx"]


def export_call(parameters, _):
    return call("export", saved_run(**layers(parameters)), out="policy.onnx")


def sweep_command(trials, folder):
    """As a call, so that the command can be started where Ray reaches nothing."""
    import subprocess

    sys.path.insert(0, str(HERE.parents[2] / "tests"))
    import loopback

    if reason := loopback.why_not_isolated():
        sys.exit(reason)
    (folder / "space.toml").write_text("lr = { low = 1e-4, high = 1e-2 }")
    flags = [
        "--space=space.toml",
        f"--trials={trials}",
        "--steps=8192",
        "--seeds=1",
        "--episodes=4",
    ]
    command = loopback.isolated(Path(sys.executable).with_name("upslope"), "sweep", TRACKER, *flags)
    return lambda: subprocess.run(command, check=True)


CASES = {
    "upslope train ID": (train_command("Pendulum-v1"), "steps", 2000, 200_000),
    "upslope train FILE": (train_command(TRACKER), "steps", 2000, 30_000),
    "upslope train MODEL": (model_states, "states", 10, 500),
    "upslope train --seeds": (seeds_command, "seeds", 2, 16),
    "upslope train --resume": (resume, "steps", 1000, 100_000),
    "train(reinforce)": (train_call(TRACKER, algo="reinforce"), "steps", 2000, 30_000),
    "train(recurrent)": (train_call(TRACKER, recurrent=True), "steps", 2000, 15_000),
    "train(wide observations)": (wide_observations, "numbers", 10, 1000),
    "load, act, value": (act, "calls", 10, 5000),
    "upslope evaluate": (evaluate_command, "episodes", 10, 200),
    "evaluate": (evaluate_call, "episodes", 10, 200),
    "upslope watch": (watch_command, "frames", 10, 200),
    "watch": (watch_call, "frames", 10, 200),
    "upslope export": (export_command, "parameters", 100, 100_000),
    "export": (export_call, "parameters", 100, 100_000),
    "sweep (the command)": (sweep_command, "trials", 2, 4),
}
