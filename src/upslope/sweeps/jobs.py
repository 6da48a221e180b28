"""A sweep's unit of work: one seed of one trial, trained for one stage.

A run travels as its files, so a cluster needs no shared disk and a lost node loses one job.
"""

import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import upslope
from upslope.core.documents import plain
from upslope.core.errors import InputError, UpslopeError
from upslope.core.files import atomic_path
from upslope.deep.folder import RunFolder

RunFiles = dict[str, bytes]


class Job(NamedTuple):
    settings: dict[str, Any]
    pause_at: int | None
    run: RunFiles
    """As the stage before left it."""


class Done(NamedTuple):
    run: RunFiles
    steps: int = 0
    value: float | None = None
    """The greedy return, if the policy has one."""
    error: str | None = None


def do(job: Job, env: Any, network: Any) -> Done:
    """A fault of the settings or the environment is a result. One of the machine is raised."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        folder = Path(scratch)
        keep_run(folder, job.run)
        try:
            run = upslope.train(
                env, out=folder, resume=True, pause_at=job.pause_at, network=network, **job.settings
            )
        except (OSError, MemoryError):
            raise
        except Exception as error:
            ours = isinstance(error, InputError | UpslopeError)
            cause = str(error).partition("\n")[0] if ours else repr(error)
            return Done(read_run(folder), error=f"seed {job.settings['seed']}: {cause}")
        return Done(read_run(folder), run.steps, plain(run.mean_return))


def read_run(folder: Path) -> RunFiles:
    run = RunFolder(folder)
    files = run.files if run.checkpoint.exists() else []
    return {path.name: path.read_bytes() for path in files if path.exists()}


def keep_run(folder: Path, files: RunFiles) -> None:
    """Write a run in an order that leaves it whole after each file."""
    run = RunFolder(folder)
    if files:
        run.scores.unlink(missing_ok=True)
    for path in run.files:
        if path.name in files:
            with atomic_path(path) as scratch:
                scratch.write_bytes(files[path.name])
