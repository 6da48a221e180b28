"""From training runs to a comparison for each environment: who is pooled, and on what measure."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from upslope.core.statistics import interquartile_interval
from upslope.reports import wording
from upslope.reports.comparison import Comparison, Entry, differing
from upslope.reports.curves import learning_bands
from upslope.reports.naming import distinct_names
from upslope.reports.sweep_folder import sweep_role
from upslope.reports.training_run import TrainingRun

MEASURES = {
    "greedy": "return of the final greedy policy",
    "sampled": "return of the final policy, sampling its actions",
    "training": "return of the last training episodes",
}


@dataclass(frozen=True)
class _Setting:
    runs: list[TrainingRun]
    finished: list[TrainingRun]

    @staticmethod
    def of(runs: list[TrainingRun]) -> "_Setting":
        # Before scores were saved, reaching `stop_at` left no trace that an interruption lacks.
        may_have_stopped = runs[0].settings["stop_at"] is not None and not any(
            run.final for run in runs
        )
        finished = [
            run
            for run in runs
            if run.final or run.steps >= run.settings["steps"] or (may_have_stopped and run.steps)
        ]
        return _Setting(runs, finished)


def compare_training(runs: Sequence[TrainingRun], measure: str, seed: int) -> list[Comparison]:
    problems: dict[str, list[TrainingRun]] = {}
    for run in runs:
        key = _key(run.env["name"].removeprefix("./"), run.env["model"], run.spaces, _problem(run))
        problems.setdefault(key, []).append(run)
    return [_compare(same, measure, seed) for same in problems.values()]


def _problem(run: TrainingRun) -> dict[str, Any]:
    """The settings that change what a return means. On a model, returns are discounted."""
    names = ["env_args", "horizon", "minimize", *(["gamma"] if run.env["model"] else [])]
    return {name: run.settings[name] for name in names}


def _own_settings(run: TrainingRun) -> dict[str, Any]:
    shared = {"seed", *_problem(run)}
    return {name: value for name, value in run.settings.items() if name not in shared}


def _key(*parts: Any) -> str:
    return json.dumps(parts, sort_keys=True)


def _compare(runs: Sequence[TrainingRun], measure: str, seed: int) -> Comparison:
    settings, notes = _pool(runs)
    until = math.inf
    if not any(setting.finished for setting in settings):
        settings = [_Setting(setting.runs, setting.runs) for setting in settings]
        until = min((run.steps for run in runs if len(run.returns)), default=0)
        measure, text = "training", f"training return at step {until:,}"
        notes.append("No run has finished, so all are scored at the last step that all reached.")
    else:
        finished = [run for setting in settings for run in setting.finished]
        if measure == "auto":
            measure = _common_measure(finished, notes)
        text = MEASURES[measure]
        if runs[0].env["model"] and measure != "training":
            text = text.replace("return", "exact value")
    names = distinct_names(
        [_wishes(setting.runs) for setting in settings],
        [_own_settings(setting.runs[0]) for setting in settings],
    )
    entries = [_entry(*named, measure, until, seed) for named in zip(names, settings, strict=True)]
    notes += _cautions(settings, measure, until)
    first = runs[0]
    problem = {name: value for name, value in _problem(first).items() if value or name == "gamma"}
    minimize = bool(first.settings["minimize"])
    return Comparison("train", first.env["name"], problem, measure, text, minimize, entries, notes)


def _pool(runs: Sequence[TrainingRun]) -> tuple[list[_Setting], list[str]]:
    """Runs that differ only by seed form one setting, in which each seed counts once."""
    groups: dict[str, dict[str, TrainingRun]] = {}
    repeated, clashing = [], []
    for run in runs:
        is_trial = sweep_role(run.folder).is_trial
        seeds = groups.setdefault(_key(run.label, is_trial, _own_settings(run)), {})
        earlier = seeds.setdefault(number := _key(run.settings["seed"]), run)
        if earlier is run:
            continue
        kept, dropped = sorted((earlier, run), key=lambda one: (not one.final, -one.steps))
        seeds[number] = kept
        returns = [one.score("training", dropped.steps) for one in (kept, dropped)]
        if kept.steps == dropped.steps and not np.allclose(returns[0], returns[1], equal_nan=True):
            clashing.append(dropped.source)
        elif kept.source != dropped.source:
            repeated.append(dropped.source)
    settings = [_Setting.of(list(seeds.values())) for seeds in groups.values()]
    return settings, wording.repeats(repeated, clashing)


def _common_measure(runs: Sequence[TrainingRun], notes: list[str]) -> str:
    lacking = [run.source for run in runs if not math.isfinite(run.score("greedy"))]
    if len(lacking) == len(runs):
        notes.append("No run has a final score, so training returns are compared.")
    elif lacking:
        notes.append(
            f"Training returns are compared throughout, since there is no final score for "
            f"{wording.listed(lacking)}. --measure greedy compares only the runs that have one."
        )
    return "training" if lacking else "greedy"


def _wishes(runs: Sequence[TrainingRun]) -> list[str]:
    """Names for a setting, the best first: the user's own, or those of its folder."""
    if label := runs[0].label:
        return [label]
    for run in runs:
        if name := sweep_role(run.folder).name:
            return [name]
    folders = [Path(os.path.abspath(run.folder)) for run in runs if run.folder]  # noqa: PTH100
    if len(folders) == 1 and not re.fullmatch(r"seed-\d+", folders[0].name):
        home = folders[0]
    elif len(parents := {folder.parent for folder in folders}) == 1:
        home = parents.pop()
        # Runs named ppo-0 and ppo-1 are better called ppo than by the folder that holds them.
        stems = {re.sub(r"([-_ ](seed|s)?|seed)[-_ ]?\d+$", "", folder.name) for folder in folders}
        home /= stems.pop() if len(stems) == 1 else ""
    else:
        return []
    return ["/".join(home.parts[-depth:]) for depth in (1, 2, 3) if depth < len(home.parts)]


def _entry(name: str, setting: _Setting, measure: str, until: float, seed: int) -> Entry:
    counted = [run for run in setting.finished if math.isfinite(run.score(measure, until))]
    scores = np.array([run.score(measure, until) for run in counted])
    shown = counted or setting.runs
    return Entry(
        name,
        _own_settings(setting.runs[0]),
        scores,
        interquartile_interval(scores, seed),
        learning_bands([run.metrics for run in shown], seed),
        {axis: np.array([getattr(run, axis) for run in shown]) for axis in ("steps", "seconds")},
        [run.source for run in shown],
        [run.versions for run in shown],
        left_out=len(setting.runs) - len(counted),
    )


def _cautions(settings: Sequence[_Setting], measure: str, until: float) -> list[str]:
    """All that could make the ranking mislead."""
    finished = [run for setting in settings for run in setting.finished]
    notes = []
    unfinished = [
        f"{run.source} (step {run.steps:,} of {run.settings['steps']:,})"
        for setting in settings
        for run in setting.runs
        if run not in setting.finished
    ]
    if unfinished:
        notes.append(
            f"Left out as unfinished: {wording.listed(unfinished)}. If a run broke down because "
            "of its settings, leaving it out flatters them."
        )
    if lacking := [run.source for run in finished if not math.isfinite(run.score(measure, until))]:
        notes.append(f"Left out, having no {measure} return: {wording.listed(lacking)}.")
    if any(run.settings["stop_at"] is not None for run in finished):
        notes.append(
            "Runs with stop_at end once they are good enough, so their steps and seconds say "
            "more than their scores."
        )
    elif math.isinf(until) and differing([{"steps": run.settings["steps"]} for run in finished]):
        notes.append("These settings were given different numbers of steps.")
    if cut := [run.source for run in finished if math.isinf(until) and _was_cut_short(run)]:
        notes.append(f"Stopped early, and scored where they stopped: {wording.listed(cut)}.")
    if any(sweep_role(run.folder).is_trial for run in finished):
        notes.append("A sweep's trial that was picked for its score owes part of it to luck.")
    if len(finished) > 1 and finished[0].env["name"] in ("<lambda>", "partial"):
        notes.append(
            "These runs' environments have no name, so they are taken to be the same because "
            "their spaces are. Make each with a named function to keep different ones apart."
        )
    return notes


def _was_cut_short(run: TrainingRun) -> bool:
    """By a callback, or by a sweep that found it poor."""
    return run.settings["stop_at"] is None and 0 < run.steps < run.settings["steps"]
