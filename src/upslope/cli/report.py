"""`upslope report`."""

from pathlib import Path
from typing import Literal

import upslope
from upslope.cli.common import PlottedOutput


def report(
    *folders: Path,
    out: Path | None = None,
    measure: Literal["auto", "greedy", "sampled", "training"] = "auto",
    title: str = "Upslope report",
    seed: int = 0,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Compare runs over their seeds, on one HTML page.

    Args:
        folders: What train, sweep, explore or bandit simulate saved, or folders that hold it.
        out: The .html file to write. Without it, the comparison is only printed.
        measure: The return that ranks training runs. auto is greedy if all have it, else training.
        title: The page's heading.
        seed: Fixes the bootstrap's draws.
    """
    output.run(
        lambda progress: upslope.report(
            folders,
            out=out,
            overwrite=output.overwrite,
            measure=measure,
            title=title,
            seed=seed,
            progress=progress,
        )
    )
