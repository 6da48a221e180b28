"""Where a sweep keeps its runs."""

from pathlib import Path
from typing import NamedTuple

from upslope.sweeps.record import SWEEP_FILE, TRIALS, WINNER


class Role(NamedTuple):
    name: str | None = None
    is_trial: bool = False
    """Its seeds took part in choosing the winner, so they are never pooled with others."""


def sweep_role(run: Path | None) -> Role:
    """The part that a run plays in a sweep, even if the user named the run and not the sweep."""
    if run is None:
        return Role()
    home = run.absolute().parent
    if home.name == WINNER and (home.parent / SWEEP_FILE).is_file():
        return Role(f"{home.parent.resolve().name} winner")
    if home.parent.name == TRIALS and ((sweep := home.parent.parent) / SWEEP_FILE).is_file():
        return Role(f"{sweep.resolve().name} trial {home.name}", is_trial=True)
    return Role()
