from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import upslope
from upslope.cli.common import JsonObject, PlottedOutput, comma_list
from upslope.core.folders import default_folder
from upslope.deep.settings import Settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SettingFlags(Settings):
    """A flag for each setting. Only those that were typed are passed on, since presets and
    resumed runs supply the rest."""

    hidden: Annotated[tuple[int, ...], comma_list(int)] = Settings.hidden
    env_args: JsonObject = None  # type: ignore[assignment]
    clip_rewards: Annotated[bool, Parameter(negative="--no-clip-rewards")] = False
    compiled: Annotated[bool, Parameter(negative="--no-compiled")] = True

    def __new__(cls, **typed: Any) -> Any:
        flags = super().__new__(cls)
        vars(flags)["typed"] = typed
        return flags


def typed_settings(flags: SettingFlags | None) -> dict[str, Any]:
    return vars(flags)["typed"] if flags else {}


def train(
    env: str,
    /,
    *,
    out: Path | None = None,
    resume: bool = False,
    seeds: int | None = None,
    pause_at: int | None = None,
    network: str | None = None,
    tensorboard: bool = False,
    settings: SettingFlags | None = None,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Learn a policy from a simulator.

    Args:
        env: A Gymnasium id, file.py:callable, or a model as for `solve`.
        out: The run's folder; a new one under runs/ unless given.
        resume: Continue the run in --out, or this environment's latest under runs/.
        seeds: Train this many runs, on --seed and the numbers after it, in folders of --out.
        pause_at: End at this step, as if interrupted; --resume continues.
        network: file.py:callable that makes a network of your own.
        tensorboard: Also write the metrics as TensorBoard events.
    """
    folder = out or default_folder("runs", env, resume)
    output.run(
        lambda progress: upslope.train(
            env,
            out=folder,
            resume=resume,
            seeds=seeds,
            pause_at=pause_at,
            network=network,
            tensorboard=tensorboard,
            progress=progress,
            **typed_settings(settings),
        )
    )
