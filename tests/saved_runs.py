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
