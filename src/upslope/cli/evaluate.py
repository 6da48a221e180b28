from pathlib import Path

import upslope
from upslope.cli.common import JsonObject, Output


def evaluate(
    directory: Path,
    /,
    *,
    env: str | None = None,
    episodes: int = 100,
    seed: int = 0,
    horizon: int | None = None,
    env_args: JsonObject = None,
    network: str | None = None,
    output: Output = Output(),
) -> None:
    """Score a saved run on the real environment, with intervals.

    Args:
        directory: The run's folder.
        env: The environment; needed if the run was trained on code of your own.
        episodes: Episodes for the greedy policy, and as many for the sampled one.
        seed: Decides the episodes' starts and the sampled actions.
        horizon: Cut episodes off after this many steps; the run's unless given.
        env_args: Keywords for the environment, as a JSON object; the run's unless given.
        network: file.py:callable; needed if the run has a network of your own.
    """
    output.run(
        lambda progress: upslope.evaluate(
            directory,
            env=env,
            episodes=episodes,
            seed=seed,
            horizon=horizon,
            env_args=env_args,
            network=network,
            progress=progress,
        )
    )
