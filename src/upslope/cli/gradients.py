"""`upslope gradients`."""

from typing import Annotated, Literal

from cyclopts import Parameter

import upslope
from upslope.cli.common import PlottedOutput


def gradients(
    model: str,
    /,
    *,
    horizon: int | None = None,
    gamma: float | None = None,
    episodes: int | None = None,
    accuracy: float = 0.1,
    policy: str = "uniform",
    drawn_by: str | None = None,
    correction: Literal["none", "ratio", "clip"] = "none",
    envs: int | None = None,
    gae_lambda: float | None = None,
    critic_episodes: int = 1000,
    exact_critic: bool = False,
    start: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    seed: int = 0,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Measure the bias and variance of the trainer's policy gradients against the exact one.

    Args:
        model: As for `solve`.
        horizon: Episodes truly end after this many steps; the model's own unless given.
        gamma: The discount: the model's own unless given, or else 1.
        episodes: Unless given, as many as resolve a tenth of --accuracy, within a few seconds.
        accuracy: The relative error for which the episodes needed are reported.
        policy: Where the gradient is taken: a file, the folder of a saved run, or "uniform".
        drawn_by: Draw the episodes from this other policy, as when a batch is used again.
        correction: For --drawn-by: none, each step's probability ratio, or PPO's clipped ratio.
        envs: Episodes in a batch, from which the mean baseline comes; REINFORCE's unless given.
        gae_lambda: For advantage credit; the trainer's unless given.
        critic_episodes: The value baseline is learned from this many other episodes.
        exact_critic: Use the true values as that baseline.
        start: The state in which episodes start.
        seed: The same seed gives the same result.
    """
    flags = {name: value for name, value in locals().items() if name != "output"}
    output.run(lambda progress: upslope.gradients(**flags, progress=progress))
