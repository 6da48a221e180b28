"""What a report needs of one training run, from its folder or from the `Run` itself."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.core.documents import read_document
from upslope.core.errors import InputError
from upslope.deep.settings import DOCUMENT_VERSION, Settings
from upslope.reports.metrics_file import COLUMNS, read_metrics

if TYPE_CHECKING:
    from upslope.deep.run import Run


@dataclass(frozen=True, eq=False)
class TrainingRun:
    folder: Path | None
    label: str | None
    """The user's name for its setting."""
    env: dict[str, Any]
    spaces: dict[str, Any]
    settings: dict[str, Any]
    versions: Mapping[str, str]
    metrics: np.ndarray
    """[row, (steps, seconds, training return)]."""
    final: dict[str, float] | None
    """The greedy and the sampled return, each NaN if it has none; None if it was never scored."""

    @property
    def source(self) -> str:
        return str(self.folder or f"a run with seed {self.settings['seed']}")

    @property
    def steps(self) -> int:
        return int(self.metrics[-1, 0]) if len(self.metrics) else 0

    @property
    def seconds(self) -> float:
        return float(self.metrics[-1, 1]) if len(self.metrics) else 0.0

    @cached_property
    def returns(self) -> np.ndarray:
        """The rows from when an episode had ended."""
        return self.metrics[np.isfinite(self.metrics[:, 2])]

    def score(self, measure: str, steps: float = math.inf) -> float:
        """The final greedy or sampled return, or the training return at `steps`; else NaN."""
        if measure != "training":
            return (self.final or {}).get(measure, math.nan)
        if not len(self.returns):
            return math.nan
        reached, _, returns = self.returns.T
        return float(np.interp(min(steps, self.steps), reached, returns, left=math.nan))


def holds_run(folder: Path, files: set[str]) -> bool:
    """Other programs write a settings.json too, so that alone does not make a run."""
    if "checkpoint.safetensors" in files and "settings.json" not in files:
        raise InputError(f"{folder} has no settings.json; train --resume writes it again.")
    return "settings.json" in files and bool(files & {"metrics.csv", "checkpoint.safetensors"})


def read_run(folder: Path, label: str | None) -> TrainingRun:
    metrics, final = np.empty((0, len(COLUMNS))), None
    if (path := folder / "metrics.csv").is_file():
        with reading(path):
            metrics = read_metrics(path)
    if (path := folder / "scores.json").is_file():
        with reading(path):
            scores = read_document(path, DOCUMENT_VERSION)
            # A release that knows nothing of this file leaves it behind when it resumes the run.
            if not len(metrics) or scores["steps"] >= metrics[-1, 0]:
                final = _final(scores["mean_return"], scores["sampled"]["mean_return"])
    with reading(path := folder / "settings.json"):
        saved = read_document(path, DOCUMENT_VERSION)
        env = {"name": str(saved["env"]["name"]), "model": saved["env"]["model"]}
        # Settings that are newer than the run take their defaults, so that old and new seeds pool.
        settings = _defaults() | saved["settings"] | {"own_network": saved["own_network"]}
        if not isinstance(settings["steps"], int):
            raise ValueError("steps is not a whole number")
        versions = {name: str(version) for name, version in dict(saved["versions"]).items()}
        return TrainingRun(folder, label, env, saved["spaces"], settings, versions, metrics, final)


def describe_run(run: "Run", label: str | None) -> TrainingRun:
    from upslope.deep.folder import library_versions
    from upslope.deep.own_network import OwnNetwork

    origin, agent, evaluation = run.policy.origin, run.policy.agent, run.evaluation
    rows = [[getattr(row, name) for name in COLUMNS] for row in run.history]
    return TrainingRun(
        run.out,
        label,
        {"name": origin.name, "model": origin.model},
        json.loads(json.dumps(agent.spaces.to_dict())),
        run.settings.to_dict() | {"own_network": isinstance(agent.actor, OwnNetwork)},
        library_versions(),
        np.reshape(rows, (-1, len(COLUMNS))),
        _final(evaluation.greedy.mean_return, evaluation.sampled.mean_return),
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file causes into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not as Upslope wrote it ({cause}); restore it, or leave its folder out."
        ) from error


def _final(greedy: float | None, sampled: float | None) -> dict[str, float]:
    given = {"greedy": greedy, "sampled": sampled}
    return {name: math.nan if value is None else float(value) for name, value in given.items()}


@cache
def _defaults() -> dict[str, Any]:
    return Settings().to_dict()
