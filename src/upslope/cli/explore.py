"""`upslope explore`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import upslope
from upslope.cli.common import PlottedOutput


def explore(
    model: str,
    /,
    *,
    learner: str = "psrl,ucbvi,q-learning,reinforce",
    horizon: int | None = None,
    episodes: int = 1000,
    seeds: int = 10,
    epsilon: float | None = None,
    window: int | None = None,
    gamma: float | None = None,
    start: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    minimize: bool = False,
    seed: int = 0,
    out: Path | None = None,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Measure learners' exact regret on a known MDP.

    Args:
        model: As for `solve`. deep-sea-20 is the built-in deep-sea of size 20.
        learner: A list of psrl, ucbvi, q-learning, q-ucb, reinforce, random, ppo, a2c or
            file.py:Class. Settings follow a name, as in q-learning:dither=0.2.
        horizon: Episodes truly end after this many steps; the model's own unless given.
        episodes: For each learner and seed.
        seeds: Independent runs of each learner.
        epsilon: The regret of a policy that counts as near enough to the optimum. Unless given,
            a tenth of that of random actions.
        window: Staying within epsilon is judged on means over this many episodes. Unless given,
            100, or a tenth of a shorter run.
        gamma: The discount: the model's own unless given, or else 1.
        start: The state in which episodes start.
        minimize: Read rewards as costs.
        seed: The same seed gives the same regrets.
        out: A folder to save the regrets in, for `report`.
    """
    flags = {name: value for name, value in locals().items() if name != "output"}
    flags["overwrite"] = output.overwrite
    output.run(lambda progress: upslope.explore(**flags, progress=progress))
