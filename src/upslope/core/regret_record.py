"""What `explore` and `bandit simulate` save with `out`: each seed's regret, and what made it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from upslope.core.archive import read_archive, write_archive
from upslope.core.errors import InputError
from upslope.core.files import PathLike, check_writable

FILE_NAME = "regret.safetensors"
FORMAT_VERSION = 1
MOST_CURVES = 1000  # more would not change a picture, only the file's size
_KIND = "regret record"


class Contender(NamedTuple):
    """A learner or a rule."""

    settings: dict[str, Any]
    seconds: float
    """For all of its seeds."""
    totals: np.ndarray
    """Each seed's cumulative regret at the end."""
    curves: np.ndarray
    """[seed, checkpoint]: the cumulative regret of the first `MOST_CURVES` seeds."""

    @staticmethod
    def of(cumulative: np.ndarray, seconds: float, settings: dict[str, Any]) -> "Contender":
        totals, curves = cumulative[:, -1].copy(), cumulative[:MOST_CURVES].copy()
        return Contender(settings, seconds, totals, curves)


@dataclass(frozen=True, eq=False)
class RegretRecord:
    command: str
    """explore or simulate."""
    name: str
    """Of the problem, for people."""
    problem: dict[str, Any]
    """All that must be equal for two records' regrets to be comparable, apart from length."""
    seed: int
    checkpoints: np.ndarray
    """In episodes or steps."""
    contenders: dict[str, Contender]
    versions: Mapping[str, str]

    def write(self, out: PathLike) -> None:
        arrays = {"checkpoints": self.checkpoints}
        listed = []
        for place, (name, found) in enumerate(self.contenders.items()):
            arrays |= {f"{place}.totals": found.totals, f"{place}.curves": found.curves}
            listed.append({"name": name, "settings": found.settings, "seconds": found.seconds})
        header = {key: value for key, value in vars(self).items() if key != "checkpoints"}
        header["contenders"] = listed
        write_archive(Path(out, FILE_NAME), _KIND, FORMAT_VERSION, arrays, header)

    @staticmethod
    def read(out: PathLike) -> "RegretRecord":
        arrays, header, _ = read_archive(Path(out, FILE_NAME), _KIND, FORMAT_VERSION)
        contenders = {
            entry["name"]: Contender(
                entry["settings"],
                entry["seconds"],
                arrays[f"{place}.totals"],
                arrays[f"{place}.curves"],
            )
            for place, entry in enumerate(header["contenders"])
        }
        parts: dict[str, Any] = {"checkpoints": arrays["checkpoints"], "contenders": contenders}
        return RegretRecord(**header | parts)


def check_out(out: PathLike | None, overwrite: bool) -> None:
    """Refuse a folder that cannot take a record. Call it before the work."""
    if out is None:
        return
    for folder in (Path(out), *Path(out).parents):
        if folder.is_file():
            raise InputError(f"{folder} is a file; out names a folder.")
    check_writable(Path(out, FILE_NAME), overwrite)
