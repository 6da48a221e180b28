"""A sweep on a Ray cluster of one worker node, of two, and of two of which one is killed midway.

    python benchmarks/training/cluster.py

Each node has one core; the head and the sweep share them. Ray starts only inside a network
namespace that has nothing but loopback.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
import loopback

SPACE = {"lr": {"low": 1e-4, "high": 3e-3}, "steps": 500_000}
OPTIONS = {"trials": 10, "seeds": 2, "fresh_seeds": 4, "stop_early": False}


def timed_sweep(workers, kill):
    import upslope

    cores = sorted(os.sched_getaffinity(0))[:workers]
    with loopback.cluster(cores) as (nodes, members), tempfile.TemporaryDirectory() as out:

        def progress(done, total, _):
            if kill and len(members) > 1 and total and done >= total / 2:
                nodes.remove_node(members.pop(), allow_graceful=False)

        started = time.perf_counter()
        sweep = upslope.sweep(
            "Acrobot-v1", space=SPACE, out=out, address=nodes.address, progress=progress, **OPTIONS
        )
        seconds = time.perf_counter() - started
    runs = sum(len(trial.returns) for trial in [*sweep.trials, sweep.winner])
    statuses = dict(Counter(trial.status for trial in sweep.trials))
    print(f"{seconds:.1f} s, {runs} runs, {statuses}, fresh return {sweep.mean_return:.6g}")


if __name__ == "__main__":
    if sys.argv[1:]:
        timed_sweep(*map(int, sys.argv[1:]))
        sys.exit()
    if reason := loopback.why_not_isolated():
        sys.exit(f"Skipped: {reason}")
    seconds = []
    for name, *case in [("one node", 1, 0), ("two nodes", 2, 0), ("two, one killed", 2, 1)]:
        printed = subprocess.check_output(loopback.isolated(__file__, *case), text=True)
        line = printed.splitlines()[-1]  # before it, Ray reports a lost node
        seconds.append(float(line.split()[0]))
        print(f"{name}: {line}; {seconds[0] / seconds[-1]:.2f}x", flush=True)
