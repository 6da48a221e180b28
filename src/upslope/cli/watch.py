import os
from pathlib import Path

import upslope
from upslope.cli.common import JsonObject, Output


def watch(
    directory: Path,
    /,
    *,
    out: Path,
    env: str | None = None,
    steps: int = 1000,
    seed: int = 0,
    env_args: JsonObject = None,
    network: str | None = None,
    overwrite: bool = False,
    output: Output = Output(),
) -> None:
    """Record one greedy episode of a saved run as a GIF.

    Args:
        directory: The run's folder.
        out: The GIF to write.
        env: The environment; needed if the run was trained on code of your own.
        steps: Stop recording after this many steps.
        seed: Decides the episode's start.
        env_args: Keywords for the environment, as a JSON object; the run's unless given.
        network: file.py:callable; needed if the run has a network of your own.
        overwrite: Replace the GIF if it exists.
    """
    # Frames are drawn off screen; without this, pygame complains where there is no display.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    output.run(
        lambda progress: upslope.watch(
            directory,
            out=out,
            env=env,
            steps=steps,
            seed=seed,
            env_args=env_args,
            network=network,
            overwrite=overwrite,
            progress=progress,
        )
    )
