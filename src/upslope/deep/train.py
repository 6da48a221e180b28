"""`upslope.train`: from a user's arguments to finished runs."""

import warnings
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, overload

from upslope.core.archive import Archive
from upslope.core.errors import InputError, UpslopeError, check_count
from upslope.core.files import PathLike
from upslope.core.folders import locked
from upslope.core.result import Progress, no_progress
from upslope.deep.agent import Agent
from upslope.deep.collector import Collector
from upslope.deep.folder import NetworkSource, RunFolder, find_network, saved_agent, seed_folder
from upslope.deep.loop import choose_collector, train_together
from upslope.deep.resuming import check_same_settings, check_same_task, find_saved, resumed_settings
from upslope.deep.run import Run
from upslope.deep.runtime import choose_compile_cache
from upslope.deep.scoring import score
from upslope.deep.seeds import Runs
from upslope.deep.settings import MOST_SEEDS, Settings, checked, choose_settings
from upslope.deep.signals import interruptible
from upslope.deep.task import Task, find_task
from upslope.deep.trainer import Callback, Plan, Trainer


@overload
def train(env: Any, *, seeds: None = None, **keywords: Any) -> Run: ...
@overload
def train(env: Any, *, seeds: int, **keywords: Any) -> Runs: ...
def train(
    env: Any,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    seeds: int | None = None,
    pause_at: int | None = None,
    network: NetworkSource = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run | Runs:
    """Learn a policy for a simulator by policy gradient.

    Args:
        env: A Gymnasium id, "file.py:callable", a callable that returns an environment, an
            environment to copy, or a known model.
        out: The folder to save the run in. With None, nothing is written.
        resume: Continue the run in `out`, with its own settings. `steps` is the total.
        seeds: Train this many runs, on `seed` and the numbers after it, and return `Runs`.
        pause_at: End at the first update that reaches this step, as if interrupted there.
        network: `network(inputs, outputs, key)` returns an Equinox module for one feature
            vector. It is called for the actor and again for the critic.
        callback: Called with the `Metrics` of each update. Returning True stops that run there.
        tensorboard: Also write the metrics to `out` as TensorBoard events.
        progress: Called with the steps done, the total and a note.
        **settings: Any field of `upslope.Settings`: `algo`, `steps`, `seed`, `lr` and so on.

    Raises:
        InputError: The arguments or the environment cannot be used.
        UpslopeError: The environment gave a NaN, or the loss diverged. The last good state is
            saved in `out`, and is the error's `policy` attribute.
    """
    choose_compile_cache()
    if out is None and (resume or tensorboard):
        raise InputError(f"{'resume' if resume else 'tensorboard'} needs out, the run's folder.")
    home, given = None if out is None else Path(out), checked(settings)
    count = 1 if seeds is None else check_count("seeds", seeds, 1, MOST_SEEDS)
    pause_at = None if pause_at is None else check_count("pause_at", pause_at)
    saved = find_saved(home, resume, seeds is not None) if home else None
    plan = Plan(*_choose(env, given, network, saved), network is not None, callback, pause_at)

    def open_run(seed: int, collector: Collector, stack: ExitStack) -> Trainer:
        if home is None:
            return Trainer(plan, seed, None, collector.initial)
        folder = RunFolder(home if seeds is None else seed_folder(home, seed), tensorboard)
        stack.enter_context(folder.locked())
        trainer = Trainer(plan, seed, folder, collector.initial)
        if resume and folder.checkpoint.exists():
            earlier = folder.read()
            if seeds is not None:
                check_same_settings(earlier, plan.settings, given)
            trainer.restore(earlier.arrays)
        else:
            folder.check_unused()  # again, now that no other run can start here
        return trainer

    runs: list[Run] = []
    with interruptible(home is not None) as check_signals, ExitStack() as whole:
        while left := range(plan.settings.seed, plan.settings.seed + count)[len(runs) :]:
            with closing(choose_collector(plan, count)) as collector, ExitStack() as stack:
                if home and seeds and not runs:
                    whole.enter_context(locked(home))
                trainers = [open_run(seed, collector, stack) for seed in left[: collector.lanes]]
                shown = progress
                if seeds:
                    shown = partial(_among_seeds, progress, len(runs), len(trainers), count)
                try:
                    train_together(trainers, collector, shown, check_signals)
                    for trainer in trainers:
                        runs.append(_scored(trainer, plan.task, no_progress if seeds else shown))
                except (InputError, UpslopeError, OSError, KeyboardInterrupt) as error:
                    _explain(error, trainers, home, seeds is not None)
                    raise
    return runs[0] if seeds is None else Runs(tuple(runs), home)


def _choose(
    env: Any, given: dict[str, Any], network: NetworkSource, saved: Archive | None
) -> tuple[Task, Agent, Settings]:
    if saved:
        given = checked(resumed_settings(saved, given))
    task = find_task(env, given, for_training=True)
    settings = choose_settings(task.defaults | given | task.settings, task.spaces)
    if saved is None:
        return task, Agent.build(task.spaces, settings, find_network(network)), settings
    agent = saved_agent(saved, network)
    check_same_task(saved, agent, task)
    return task, agent, settings


def _among_seeds(
    progress: Progress, past: int, now: int, seeds: int, done: float, total: Any, note: str
) -> None:
    progress(past + now * done / total, seeds, f"{note}; {past} of {seeds} seeds done")


def _scored(trainer: Trainer, task: Task, progress: Progress) -> Run:
    settings, tally, folder = trainer.settings, trainer.snapshot.tally, trainer.folder
    policy = trainer.policy
    evaluation = score(policy, task, settings.episodes, settings.seed, progress)
    if folder and settings.episodes != 0:
        folder.save_scores({"steps": trainer.steps} | evaluation.to_dict())
    if tally.no_signal:
        mend = "more steps" if settings.curious else "--curious (curious=True in Python)"
        warnings.warn(
            f"No reward signal: all {int(tally.episodes):,} training episodes returned "
            f"{tally.extremes[0]:g}. If rewards are sparse, try {mend}.",
            stacklevel=3,
        )
    return Run(
        policy,
        evaluation,
        settings,
        trainer.steps,
        float(tally.seconds),
        tuple(trainer.history.rows),
        compiled=task.compiled is not None,
        out=folder.path if folder else None,
    )


def _explain(error: Any, trainers: list[Trainer], home: Path | None, several: bool) -> None:
    """Add to an error which seed it concerns, the last good policy, and what is saved."""
    trainer = next((trainer for trainer in trainers if trainer.faulty), trainers[0])
    error.policy, message = trainer.policy, str(error) or "Interrupted."
    if several and (trainer.faulty or len(trainers) == 1) and str(error):
        message = f"Seed {trainer.settings.seed}: {message}"
    if home and trainer.saved_steps is not None:
        kept = "The seeds so far are" if several else f"Step {trainer.saved_steps:,} is"
        message += f"\n{kept} saved in {home}; --resume continues from there."
    error.args = (message,)
