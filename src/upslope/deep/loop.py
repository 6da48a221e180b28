"""The training loop: advance, check, report, save."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from upslope.core.result import Progress
from upslope.deep.collect_compiled import BatchedCollector, CompiledCollector
from upslope.deep.collect_python import PythonCollector
from upslope.deep.collector import Collector
from upslope.deep.recipe import Recipe
from upslope.deep.trainer import Plan, Trainer

SECONDS_BETWEEN_SAVES = 2.0


def choose_collector(plan: Plan, seeds: int) -> Collector:
    task, settings = plan.task, plan.settings
    recipe = Recipe.of(plan.agent, settings)
    if task.compiled is None:
        return PythonCollector(task, recipe, settings)
    if seeds == 1:
        return CompiledCollector(task.compiled, task.limit, recipe, settings)
    unpaired = replace(recipe, paired=False)  # the cores are busy with other seeds
    return BatchedCollector(task.compiled, task.limit, unpaired, settings, seeds)


def train_together(
    trainers: list[Trainer],
    collector: Collector,
    progress: Progress,
    check_signals: Callable[[], None],
) -> None:
    """Train each until it is finished. However this ends, each is saved."""
    total = sum(trainer.settings.steps for trainer in trainers)
    with ExitStack() as saving:
        for trainer in trainers:
            trainer.begin()
            saving.callback(trainer.save)
        saved = before = time.perf_counter()
        progress(sum(trainer.steps for trainer in trainers), total, "compiling")
        while active := [trainer for trainer in trainers if not trainer.finished]:
            outcomes = collector.advance([trainer.turn() for trainer in active])
            now = time.perf_counter()
            for trainer, outcome in zip(active, outcomes, strict=True):
                trainer.take(outcome, (now - before) / len(active), collector)
            before = now
            progress(sum(trainer.steps for trainer in trainers), total, active[0].note())
            check_signals()
            if now - saved > SECONDS_BETWEEN_SAVES:
                for trainer in trainers:
                    trainer.save()
                saved = time.perf_counter()
