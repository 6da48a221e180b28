"""`upslope sweep`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import upslope
from upslope.cli.common import PlottedOutput, comma_list
from upslope.cli.train import SettingFlags, typed_settings
from upslope.core.folders import default_folder


def sweep(
    env: str,
    /,
    *,
    space: Path | None = None,
    trials: int | None = None,
    search: Literal["grid", "random", "optuna"] | None = None,
    seeds: int | None = None,
    fresh_seeds: int | None = None,
    stop_early: Annotated[bool | None, Parameter(negative="--no-stop-early")] = None,
    out: Path | None = None,
    resume: bool = False,
    address: str | None = None,
    send: Annotated[tuple[Path, ...], comma_list(Path)] = (),
    cpus: float = 1,
    gpus: float = 0,
    network: str | None = None,
    settings: SettingFlags | None = None,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Search training settings, on this machine or a Ray cluster.

    Args:
        env: As for `train`.
        space: A TOML file, with lines such as epochs = [4, 8] and lr = {low = 1e-4, high = 1e-2}.
        trials: Points of the space to try. A grid needs none.
        search: Unless given, a grid if the trials cover it, and otherwise random.
        seeds: For each trial; 3 unless given.
        fresh_seeds: On which the winner is scored again; 5, or --seeds if more, unless given.
        stop_early: Stop poor trials at a quarter and at half of their steps; on unless given.
        out: The sweep's folder; a new one under sweeps/ unless given.
        resume: Continue the sweep in --out, or this environment's latest under sweeps/.
        address: A Ray cluster, as host:port or auto. Without it, a private local Ray starts.
        send: Data files or folders that the environment reads, to take along to a cluster.
        cpus: For each run.
        gpus: For each run; a fraction lets runs share one.
        network: file.py:callable that makes a network of your own.
    """
    flags: dict[str, Any] = dict(locals(), out=out or default_folder("sweeps", env, resume))
    flags |= typed_settings(flags.pop("settings"))
    flags.pop("output").run(lambda progress: upslope.sweep(**flags, progress=progress))
