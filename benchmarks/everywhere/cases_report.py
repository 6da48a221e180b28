"""Cases for `report`; run.py describes the protocol."""

import json
import math
import random
from pathlib import Path

RELEASED = Path(__file__).parents[2] / "tests" / "deep" / "samples" / "version-1"
SEEDS = 10


def write_run(folder, rows, seed, lr):
    saved, chance = json.loads((RELEASED / "settings.json").read_text()), random.Random(str(folder))
    saved["settings"] |= {"steps": 1000 * rows, "seed": seed, "lr": lr}
    folder.mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps(saved))
    with (folder / "metrics.csv").open("w") as file:
        file.write((RELEASED / "metrics.csv").read_text().splitlines()[0] + "\n")
        for row in range(1, rows + 1):
            value = 500 * math.tanh(3 * row / rows) + chance.gauss(0, 20)
            file.write(f"{row},{1000 * row},{row / 100},{row},{value:.7g},1.5,200,0.6,0.01,0.7\n")


def many_runs(runs, folder):
    for number in range(runs):
        setting, seed = divmod(number, SEEDS)
        write_run(Path("runs", f"setting-{setting}", f"seed-{seed}"), 200, seed, setting / 1e4)
    return ["report", "runs", "--out", "report.html"]


def long_runs(rows, folder):
    for seed in range(3):
        write_run(Path("runs", f"seed-{seed}"), rows, seed, 1e-3)
    return ["report", "runs", "--out", "report.html"]


def many_seeds(seeds, folder):
    import upslope

    result = upslope.bandits.simulate(steps=100, seeds=seeds)
    return lambda: upslope.report(result, out="report.html")


CASES = {
    "upslope report (many runs)": (many_runs, "runs", 10, 300),
    "upslope report (3 long runs)": (long_runs, "rows each", 100, 100_000),
    "report(simulation)": (many_seeds, "seeds", 10, 1_000),
}
