"""Run folders with chosen numbers, in the released format, made without training."""

import json
from pathlib import Path

import numpy as np

RELEASED = Path(__file__).parent / "deep" / "samples" / "version-1"
STEPS = 40_000  # of the released run


def write_run(folder, score=None, *, returns=(10, 50), until=None, env=None, pace=1e-4, **settings):
    """`returns` are evenly spread up to the step `until`. With no `score`, it was never scored."""
    saved = json.loads((RELEASED / "settings.json").read_text())
    saved["env"] |= env or {}
    saved["versions"] |= settings.pop("versions", {})
    saved["settings"] |= settings
    until = until or saved["settings"]["steps"]
    steps = np.linspace(0, until, len(returns) + 1)[1:].round().astype(int)
    header = (RELEASED / "metrics.csv").read_text().splitlines()[0]
    rows = (
        f"{update},{step},{step * pace:.7g},1,{value:.7g},1,1,1,1,1".replace("nan", "")
        for update, (step, value) in enumerate(zip(steps, returns, strict=True), start=1)
    )
    folder.mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps(saved))
    (folder / "metrics.csv").write_text("\n".join([header, *rows]) + "\n")
    if score is not None:
        scores = {"mean_return": score, "sampled": {"mean_return": score / 2}}
        (folder / "scores.json").write_text(json.dumps({"version": 1, "steps": until} | scores))
    return folder


def write_seeds(folder, scores, **options):
    for seed, score in enumerate(scores):
        write_run(folder / f"seed-{seed}", score, seed=seed, **options)
    return folder


def write_sweep(folder, trials, fresh, **settings):
    """`trials` are (settings, status, each seed's score). With `fresh` scores, the best has won."""
    from upslope.sweeps.record import Sweep, Trial

    space = {name: [found[0][name] for found in trials] for name in trials[0][0]}
    sweep = Sweep(folder, "CartPole-v1", settings, space, {}, {"ray": "2.61.0"})
    for number, (searched, status, scores) in enumerate(trials):
        steps = STEPS if status == "finished" else STEPS // 4
        error = "seed 0: The loss <diverged>." if status == "failed" else None
        sweep.trials.append(Trial(number, searched, status, error, steps, [scores] * bool(scores)))
        rising = np.linspace(0.1, 1, 20) ** 0.5 * np.mean([score or 0 for score in scores] or 0)
        options = settings | searched | {"until": steps, "returns": rising}
        write_seeds(folder / "trials" / str(number), scores, **options)
    if fresh:
        best = sweep.best
        sweep.winner = Trial(best.number, best.settings, "finished", None, STEPS, [fresh])
        for seed, score in enumerate(fresh, start=100):
            run = folder / "winner" / f"seed-{seed}"
            write_run(run, score, seed=seed, **settings | best.settings)
    sweep.save()
    return folder
