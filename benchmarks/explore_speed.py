"""Episodes a second against rlberry's UCBVI, and the time that whole commands take.

python benchmarks/explore_speed.py [PYTHON_WITH_RLBERRY]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import upslope
from upslope.core.result import text_table
from upslope.mdp import open_model

FOUR_LEARNERS = "explore river-swim --horizon 20 --episodes 10000 --seeds 20"
COMMANDS = (
    FOUR_LEARNERS,
    "explore deep-sea-20 --learner psrl --episodes 2000",
    "explore Taxi-v4 --learner psrl,ucbvi --horizon 30 --episodes 500 --seeds 4",
    "gradients river-swim --episodes 100000",
)


def random_model(states, actions, successors, horizon):
    """Probabilities are sixty-fourths, since rlberry wants rows that sum to exactly 1."""
    random, P = np.random.default_rng(0), np.zeros((states, actions, states))
    for row in P.reshape(-1, states):
        shares = random.multinomial(64, random.dirichlet(np.ones(successors))) / 64
        row[random.choice(states, successors, replace=False)] = shares
    R = random.random((states, actions)) ** 4
    return upslope.MDP.from_arrays(P, R, layout="sas", start=0, horizon=horizon)


def peer(python, mdp):
    outcomes, P = mdp.outcomes, np.zeros((mdp.allowed.size, mdp.n_states))
    row = np.repeat(np.arange(len(P)), np.diff(outcomes.first))
    np.add.at(P, (row, outcomes.next_state), outcomes.probability)
    R = mdp.by_action(mdp.rows.reward, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.npz")
        np.savez(
            path, P=P.reshape(*R.shape, -1), R=R, horizon=mdp.horizon, start=mdp.start.argmax()
        )
        script = Path(__file__).with_name("explore_rlberry.py")
        done = subprocess.run(
            [python, script, path], stdout=subprocess.PIPE, check=True, cwd=folder
        )
    return json.loads(done.stdout.splitlines()[-1])


def compare(python):
    models = {
        "river-swim": (open_model("river-swim"), 100_000),
        "random, 50 states, 4 actions": (random_model(50, 4, 5, 20), 10_000),
    }
    for name, (mdp, episodes) in models.items():
        best, rows = upslope.solve(mdp).start_value, []
        peers = peer(python, mdp)
        fastest = max(found["rate"] for found in peers.values())
        for way, found in peers.items():
            rows.append((f"rlberry, {way}", found["rate"], best - found["value"]))
        for seeds in (1, 4):
            found = upslope.explore(mdp, "ucbvi", episodes=episodes, seeds=seeds).learners["ucbvi"]
            rate, last = seeds * episodes / found.seconds, found.regrets[:, -100:].mean()
            rows.append((f"Upslope, seeds={seeds}", rate, last))
        header = [name, "episodes/s", "over as shipped", "over its best", "final regret"]
        cells = [
            (
                way,
                f"{rate:,.0f}",
                f"{rate / rows[0][1]:.1f}",
                f"{rate / fastest:.1f}",
                f"{last:.4f}",
            )
            for way, rate, last in rows
        ]
        print(text_table(header, cells), end="\n\n", flush=True)


def seconds_of(command, **environment):
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "upslope", *command.split()]
    subprocess.run(arguments, env=os.environ | environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main():
    if len(sys.argv) > 1:
        compare(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory() as empty:
        first = seconds_of(FOUR_LEARNERS, NUMBA_CACHE_DIR=empty)
    print(f"{first:5.1f} s  upslope {FOUR_LEARNERS}  (the first time, with nothing compiled)")
    for command in COMMANDS:
        print(f"{min(seconds_of(command) for _ in range(2)):5.1f} s  upslope {command}", flush=True)


if __name__ == "__main__":
    main()
