"""Running a sweep's jobs on Ray Tune, which places them and keeps workers for the next.

Tune's own saved state is pickled and needs a shared disk, so it goes to a scratch folder.
"""

import os
import tempfile
import time
from collections import deque
from importlib.metadata import version
from typing import Any
from unittest import mock

import ray
from ray import tune

from upslope.sweeps.jobs import Done, do
from upslope.sweeps.luggage import Luggage
from upslope.sweeps.record import Trial
from upslope.sweeps.stages import Stages

ATTEMPTS = 4
_NAP, _MOST_NAPS = 0.1, 200
"""Tune ends a worker that has no trial, and a new one takes seconds to load JAX. So at the end of
a stage, workers nap for a while in trials that have no job."""


def run_on_tune(stages: Stages, luggage: Luggage, resources: dict[str, float]) -> None:
    places = int(ray.cluster_resources().get("CPU", 0) / resources["CPU"])
    dispatcher, cores = _Dispatcher(stages, places), max(1, int(resources["CPU"]))
    worker = tune.with_parameters(_Worker, luggage=luggage, cores=cores, ours=version("upslope"))
    with (
        tempfile.TemporaryDirectory() as scratch,
        # Enough waiting jobs that an autoscaler sees the demand.
        mock.patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(places + 1)),
    ):
        tune.run(
            worker,
            name="sweep",
            storage_path=scratch,
            search_alg=dispatcher,
            callbacks=[_Relay(dispatcher)],
            num_samples=-1,
            scheduler=_Waker(dispatcher),
            resources_per_trial=tune.PlacementGroupFactory([resources]),
            reuse_actors=True,
            raise_on_failed_trial=False,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )


class _Parcel:
    """Tune keeps and copies every input and result. A parcel is not copied, and can be emptied."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __deepcopy__(self, _: Any) -> "_Parcel":
        return self

    def take(self) -> Any:
        content, self.content = self.content, None
        return content


class _Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], **shared: Any) -> None:
        self._shared = shared
        self._unpacked: tuple[Any, ...] = ()
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        # Before JAX starts, so that each job keeps to the cores that Ray counts for it.
        os.environ["UPSLOPE_CORES"] = os.environ["NPROC"] = str(shared["cores"])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        if "job" not in self.config:
            time.sleep(_NAP)
            return {"done": self.iteration >= _MOST_NAPS}
        if (found := version("upslope")) != self._shared["ours"]:
            raise RuntimeError(f"A node has Upslope {found}, not {self._shared['ours']}.")
        self._unpacked = self._unpacked or self._shared["luggage"].unpack()
        return {
            "outcome": _Parcel(do(self.config["job"].take(), *self._unpacked[:2])),
            "done": True,
        }


class _Dispatcher(tune.search.Searcher):
    """Each job is one of Tune's trials. A stage begins once the one before it is in."""

    def __init__(self, stages: Stages, places: int) -> None:
        super().__init__()
        self._places, self._naps_left = places, 0
        self._napping: set[str] = set()
        self._stages, self._coming = stages, iter(stages)
        self._waiting: deque[tuple[Trial, int, int]] = deque()
        self._running: dict[str, tuple[Trial, int, int, _Parcel]] = {}
        self._ended: deque[tuple[str, Done | str]] = deque()

    def suggest(self, trial_id: str) -> Any:
        self.settle()
        if not (self._waiting or self._running):
            self._waiting += ((trial, seed, 1) for trial, seed in next(self._coming, ()))
            self._naps_left = self._places
        if not self._waiting:
            return self._nap(trial_id) if self._running else self.FINISHED
        trial, seed, attempt = self._waiting.popleft()
        parcel = _Parcel(self._stages.job(trial, seed))
        self._running[trial_id] = trial, seed, attempt, parcel
        return {"job": parcel}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if trial_id in self._napping:
            self._napping.remove(trial_id)
        elif not error:
            self._ended.append((trial_id, result["outcome"].take()))

    def lose(self, trial_id: str, cause: str) -> None:
        if trial_id in self._running:
            self._ended.append((trial_id, cause))

    def needs_no_naps(self) -> bool:
        jobs = len(self._waiting) + len(self._running)
        return not jobs or jobs + len(self._napping) > self._places

    def settle(self) -> None:
        """Take in what has ended. Done in the two calls above, Tune would disguise our errors."""
        while self._ended:
            trial_id, outcome = self._ended.popleft()
            trial, seed, attempt, parcel = self._running.pop(trial_id)
            parcel.take()
            if isinstance(outcome, Done):
                self._stages.take(trial, seed, outcome)
            elif attempt < ATTEMPTS:
                self._waiting.appendleft((trial, seed, attempt + 1))
            else:
                lost = f"seed {seed}: its worker failed {ATTEMPTS} times: {outcome}"
                self._stages.take(trial, seed, Done({}, error=lost))

    def _nap(self, trial_id: str) -> dict[str, Any] | None:
        if not self._naps_left or len(self._napping) + len(self._running) >= self._places:
            return None
        self._naps_left -= 1
        self._napping.add(trial_id)
        return {}


class _Waker(tune.schedulers.FIFOScheduler):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def on_trial_result(self, *_: Any) -> str:
        return self.STOP if self._dispatcher.needs_no_naps() else self.CONTINUE


class _Relay(tune.Callback):
    """Only a callback is told why a job was lost."""

    def __init__(self, dispatcher: _Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        error = getattr(found := trial.get_pickled_error(), "cause", None) or found
        self._dispatcher.lose(trial.trial_id, str(error).strip().partition("\n")[0])

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        self._dispatcher.settle()
