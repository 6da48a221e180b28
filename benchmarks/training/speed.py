"""Training speed beside rejax, Stable-Baselines3 and SBX. Every figure has a process of its own.

    python benchmarks/training/speed.py PEER_PYTHON [PART ...]

PEER_PYTHON is the interpreter of an environment made from ../requirements-training.txt. The parts
are compiled, seeds, python, process, footprint, harder and workers.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

HERE = Path(__file__).resolve()
UPSLOPE = str(Path(sys.executable).with_name("upslope"))
REPEATS, SEEDS = 3, 5
SHAPES = [(4, 128, 128), (16, 32, 256), (64, 128, 2048), (256, 32, 1024)]

# The quickest of five settings for Stable-Baselines3, by the median over seeds. The JAX peers get
# the same; their time is mostly start-up and compiling.
BASELINES = {"envs": 16, "rollout": 32, "minibatch": 256, "epochs": 5, "normalize": True}
QUICK = {"learning_rate": 2e-3, "gamma": 0.98, "gae_lambda": 0.9}
SOLVERS = {
    "Stable-Baselines3": ("baselines_solve", BASELINES | QUICK | {"library": "stable_baselines3"}),
    "SBX": ("baselines_solve", BASELINES | QUICK | {"library": "sbx"}),
    "rejax": (
        "rejax_solve",
        {"envs": 16, "rollout": 32, "minibatch": 256, "epochs": 5, "normalize_observations": True}
        | QUICK,
    ),
}


def our_rate(jax_started=False, steady=False, **settings):
    """What a user gets from `upslope.train` after its first call, less the final scoring."""
    if jax_started:
        import jax

        jax.numpy.zeros(1).block_until_ready()
    import upslope

    if steady:  # as for a peer, whose games and network are made before the clock starts
        first, *_, last = upslope.train(episodes=0, **settings).history
        return {"rates": [(last.steps - first.steps) / (last.seconds - first.seconds)]}
    rates = []
    for seed in range(1 + REPEATS):
        started = time.perf_counter()
        run = upslope.train(seed=seed, episodes=0, **settings)
        rates.append(run.steps / (time.perf_counter() - started))
    return {"rates": rates[1:]}


def output_of(command, **options):
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return json.loads(done.stdout.splitlines()[-1])


def ours(**settings):
    return median(output_of([sys.executable, HERE, "--ours", json.dumps(settings)])["rates"])


def peer_command(python, job, settings):
    return [python, HERE.with_name("peers.py"), job, json.dumps(settings)]


def theirs(python, job, **settings):
    return median(output_of(peer_command(python, job, {"repeats": REPEATS} | settings))["rates"])


def compiled(python):
    print("task, envs x rollout, minibatch: thousand steps a second (ours, JAX started, rejax)")
    ratios = []
    for env in ("CartPole-v1", "Pendulum-v1"):
        for envs, rollout, minibatch in SHAPES:
            shape = {"envs": envs, "rollout": rollout, "minibatch": minibatch, "epochs": 4}
            job = shape | {"env": env, "steps": 2**18}
            rates = ours(**job), ours(jax_started=True, **job), theirs(python, "rejax_rate", **job)
            ratios.append((rates[0] / rates[2], rates[1] / rates[2]))
            print(f"{env}, {envs} x {rollout}, {minibatch}:", *(f"{r / 1e3:.0f}" for r in rates))
    fresh, started = map(geometric_mean, zip(*ratios, strict=True))
    print(f"geometric mean: {fresh:.2f}x; with JAX already started: {started:.2f}x")


def many_seeds(python):
    print("32 CartPole seeds: thousand steps a second (ours, rejax's vmap, and that under pmap)")
    for envs, rollout, minibatch in [(8, 128, 256), SHAPES[0], SHAPES[2]]:
        job = {"env": "CartPole-v1", "seeds": 32, "steps": 2**16, "epochs": 4}
        job |= {"envs": envs, "rollout": rollout, "minibatch": minibatch}
        rate = ours(**job)
        peers = [theirs(python, "rejax_seeds_rate", devices=n, repeats=1, **job) for n in (1, 2)]
        shown = ", ".join(f"{peer / 1e3:.0f} ({rate / peer:.2f}x)" for peer in peers)
        print(f"{envs} x {rollout}, {minibatch}: {rate / 1e3:.0f}, {shown}", flush=True)


def python_environments(python):
    shapes = [
        {"envs": 1, "rollout": 2048, "minibatch": 64, "epochs": 10, "steps": 4096},
        {"envs": 64, "rollout": 128, "minibatch": 2048, "epochs": 4, "steps": 2**17},
    ]
    for shape in shapes:
        job = shape | {"env": "CartPole-v1"}
        rates = {
            "Stable-Baselines3": max(
                theirs(python, "baselines_rate", library="stable_baselines3", threads=count, **job)
                for count in (1, 2)
            ),
            "SBX": theirs(python, "baselines_rate", library="sbx", **job),
        }
        rate = ours(compiled=False, **job)
        others = ", ".join(f"{name} {found:,.0f}" for name, found in rates.items())
        ratio = rate / max(rates.values())
        print(f"{shape['envs']} copies: ours {rate:,.0f} steps a second, {others}: {ratio:.2f}x")


def whole_process(python, names=tuple(SOLVERS)):
    """From launch to exit, with a greedy policy that twenty real episodes show to reach 475."""
    seconds = {}
    for seed in range(SEEDS):
        commands = {
            name: peer_command(python, SOLVERS[name][0], SOLVERS[name][1] | {"seed": seed})
            for name in names
        }
        solve = [UPSLOPE, "train", "CartPole-v1", "--stop-at=475", f"--seed={seed}", "--json"]
        commands |= {"ours": [*solve, "--episodes=0"], "ours, then scored afresh": solve}
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as folder:
                cache = {"XDG_CACHE_HOME": folder}
                if name in SOLVERS:
                    cache["JAX_COMPILATION_CACHE_DIR"] = folder
                    cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
                for kind in ("first", "warm"):
                    started = time.perf_counter()
                    result = output_of(command, cwd=folder, env=os.environ | cache)
                    seconds.setdefault((kind, name), []).append(time.perf_counter() - started)
                    assert result["steps"] < 200_000, f"{name} did not solve it"
    for (kind, name), times in sorted(seconds.items()):
        ratio = min(median(seconds[kind, peer]) for peer in names) / median(times)
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{kind}, {name}: median {median(times):.2f} s ({spread}), {ratio:.2f}x")


def harder(python):
    """Pixels, physics, and acting on one observation."""
    from peers import act_rate

    import upslope

    def baselines(**job):
        return theirs(python, "baselines_rate", library="stable_baselines3", repeats=1, **job)

    shape = {"envs": 8, "rollout": 128, "minibatch": 256, "epochs": 4}
    game = {"env": "ALE/SpaceInvaders-v5", "steps": 3072}
    longer = game | {"steady": True, "steps": 5120}
    contenders = {
        "Stable-Baselines3": lambda: baselines(threads=2, **game, **shape),
        "with channels last": lambda: baselines(threads=2, channels_last=True, **game, **shape),
        "ours, Nature CNN": lambda: ours(cnn="nature", **longer, **shape),
        "ours, defaults": lambda: ours(**longer),
    }
    rounds = [[rate() for rate in contenders.values()] for _ in range(REPEATS)]
    for name, rates in zip(contenders, zip(*rounds, strict=True), strict=True):
        shipped, tuned = (median(rates) / median(row[peer] for row in rounds) for peer in (0, 1))
        each = ", ".join(f"{rate:.0f}" for rate in rates)
        print(f"Space Invaders, {name}: {each}; {shipped:.2f}x and {tuned:.2f}x", flush=True)
    for env in ("Hopper-v5", "HalfCheetah-v5"):
        job = {"env": env, "steps": 8192}
        peer, rate = baselines(**job, **shape | {"epochs": 8}), ours(steady=True, **job)
        stock = baselines(env=env, steps=2048, envs=1, rollout=2048, minibatch=64, epochs=10)
        print(f"{env}: ours {rate:.0f}; Stable-Baselines3 {stock:.0f}, in our shape {peer:.0f}")
    rate = median(
        act_rate(upslope.train("CartPole-v1", steps=1024, episodes=0).policy.act, 3)["rates"]
    )
    peer = theirs(python, "baselines_act_rate")
    print(f"one action: {1e6 / rate:.1f} µs against {1e6 / peer:.1f}, {rate / peer:.1f}x")


def slowed(microseconds):
    """CartPole, with a step that keeps the processor busy for this much longer."""
    import gymnasium

    def wait(reward):
        until = time.perf_counter() + microseconds / 1e6
        while time.perf_counter() < until:
            pass
        return reward

    return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), wait)


def workers(_):
    print("a step's extra microseconds: steps a second (one process, two, and the default)")
    for microseconds in (0, 25, 50, 100, 200, 1000):
        job = {"env": f"{HERE}:slowed", "env_args": {"microseconds": microseconds}, "steady": True}
        job["steps"] = 1024 * (2 + 6_000 // (40 + microseconds))
        rates = [ours(workers=count, **job) for count in (1, 2, None)]
        print(f"{microseconds}:", *(f"{rate:.0f}" for rate in rates), flush=True)


def footprint(_):
    times = []
    for _ in range(9):
        started = time.perf_counter()
        subprocess.run([UPSLOPE, "--help"], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    print(f"upslope --help: {median(times):.2f} s")
    for steps in (100_000, 10_000_000):
        peak = output_of([sys.executable, HERE, "--memory", str(steps)])
        print(f"CartPole, {steps:,} steps, first run: {peak / 1024:.0f} MB at the peak")


def our_memory(steps):
    with tempfile.TemporaryDirectory() as folder:
        command = [UPSLOPE, "train", "CartPole-v1", f"--steps={steps}", "--json"]
        output_of(command, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": folder})
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss


PARTS = {
    "compiled": compiled,
    "seeds": many_seeds,
    "python": python_environments,
    "process": whole_process,
    "footprint": footprint,
    "harder": harder,
    "workers": workers,
}

if __name__ == "__main__":
    first, *rest = sys.argv[1:] or sys.exit(__doc__)
    if first == "--ours":
        print(json.dumps(our_rate(**json.loads(rest[0]))))
    elif first == "--memory":
        print(our_memory(int(rest[0])))
    else:
        for part in rest or PARTS:
            PARTS[part](first)
