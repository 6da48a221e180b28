"""The order of a sweep's work, and which trials stop early.

Trials advance together, a stage at a time. No decision depends on which of them ends first, so a
sweep gives the same result on any number of cores, and wherever it was interrupted.
"""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median

from upslope.core.errors import InputError
from upslope.core.result import Progress
from upslope.deep.folder import seed_folder
from upslope.deep.settings import Settings, choose_settings
from upslope.sweeps.jobs import Done, Job, keep_run, read_run
from upslope.sweeps.record import TRIALS, WINNER, Sweep, Trial
from upslope.sweeps.search import propose, rounds

SHARES = (0.25, 0.5, 1.0)
"""Of a run's steps, at which trials are scored and compared."""
FEWEST_COMPARED = 4
_SECONDS_BETWEEN_SAVES = 1.0


class Stages:
    """Hands out a sweep's jobs, and takes their results into its record."""

    def __init__(self, sweep: Sweep, progress: Progress) -> None:
        self._sweep, self._progress, self._saved = sweep, progress, time.monotonic()
        options = sweep.options
        self._shares = SHARES if options["stop_early"] else SHARES[-1:]
        self._seeds = range(options["seed"], options["seed"] + options["seeds"])
        self._fresh_seeds = range(self._seeds.stop, self._seeds.stop + options["fresh_seeds"])
        self._note, self._left, self._jobs = "", 0, 0

    def __iter__(self) -> Iterator[list[tuple[Trial, int]]]:
        """Each stage's trials and seeds. All must be taken in before the next is asked for."""
        sweep = self._sweep
        for numbers in rounds(sweep):
            if len(sweep.trials) == numbers.start:
                sweep.trials += map(self._new_trial, numbers, propose(sweep, len(numbers)))
            current = sweep.trials[numbers.start : numbers.stop]
            for stage, share in enumerate(self._shares):
                note = f"trials {numbers.start} to {numbers[-1]}, to {share:.0%} of their steps"
                yield from self._wanted(current, stage, note)
                self._stop_poor(current, sweep.trials[: numbers.stop], stage)
        if best := sweep.best:
            sweep.winner = sweep.winner or Trial(best.number, best.settings)
            yield from self._wanted([sweep.winner], 0, "the winner on fresh seeds")

    def job(self, trial: Trial, seed: int) -> Job:
        settings = self._sweep.settings | trial.settings | {"seed": seed}
        share = self._shares_of(trial)[len(trial.stages)]
        pause_at = math.ceil(share * settings.get("steps", Settings.steps)) if share < 1 else None
        return Job(settings, pause_at, read_run(self._folder(trial, seed)))

    def take(self, trial: Trial, seed: int, done: Done) -> None:
        keep_run(self._folder(trial, seed), done.run)
        seeds = self._seeds_of(trial)
        trial.under_way[str(seed)] = {
            "steps": done.steps,
            "return": done.value,
            "error": done.error,
        }
        if len(trial.under_way) == len(seeds):
            scores, trial.under_way = [trial.under_way[str(seed)] for seed in seeds], {}
            if errors := [score["error"] for score in scores if score["error"]]:
                trial.status, trial.error = "failed", errors[0]
            else:
                trial.stages.append([score["return"] for score in scores])
                trial.steps = max(score["steps"] for score in scores)
                if len(trial.stages) == len(self._shares_of(trial)):
                    trial.status = "finished"
        self._left -= 1
        self._progress(self._jobs - self._left, self._jobs, self._note)
        # A run that is ahead of the record is only scored again.
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self._sweep.save()
            self._saved = time.monotonic()

    def _new_trial(self, number: int, point: dict[str, object]) -> Trial:
        try:
            choose_settings(self._sweep.settings | point)
        except InputError as clash:
            return Trial(number, point, "failed", str(clash))
        return Trial(number, point)

    def _wanted(
        self, trials: list[Trial], stage: int, note: str
    ) -> Iterator[list[tuple[Trial, int]]]:
        wanted = [
            (trial, seed)
            for trial in trials
            if trial.status == "unfinished" and len(trial.stages) == stage
            for seed in self._seeds_of(trial)
            if str(seed) not in trial.under_way
        ]
        if wanted:
            self._sweep.save()
            self._note, self._left, self._jobs = note, len(wanted), len(wanted)
            self._progress(0, len(wanted), note)
            yield wanted

    def _stop_poor(self, current: list[Trial], peers: list[Trial], stage: int) -> None:
        """A trial is poor if even its best seed is below the median trial."""
        merits = self._sweep.merits
        means = [fmean(merits(peer, stage)) for peer in peers if len(peer.stages) > stage]
        if len(means) >= FEWEST_COMPARED:
            middle = median(means)
            for trial in current:
                waiting = trial.status == "unfinished" and len(trial.stages) == stage + 1
                if waiting and max(merits(trial, stage)) < middle:
                    trial.status = "stopped"

    def _seeds_of(self, trial: Trial) -> range:
        return self._fresh_seeds if trial is self._sweep.winner else self._seeds

    def _shares_of(self, trial: Trial) -> tuple[float, ...]:
        return SHARES[-1:] if trial is self._sweep.winner else self._shares

    def _folder(self, trial: Trial, seed: int) -> Path:
        inside = WINNER if trial is self._sweep.winner else f"{TRIALS}/{trial.number}"
        return seed_folder(self._sweep.out / inside, seed)
