"""From what a user names, folders or results, to the runs, records and sweeps in it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from upslope.core.errors import InputError
from upslope.core.regret_record import FILE_NAME, RegretRecord
from upslope.core.result import Progress, Result
from upslope.reports.compare_regret import FoundRecord
from upslope.reports.training_run import TrainingRun, describe_run, holds_run, read_run, reading
from upslope.sweeps.record import SWEEP_FILE, WINNER, Sweep

_WANTED = "train, sweep, explore or bandit simulate"


@dataclass
class Sources:
    progress: Progress
    runs: list[TrainingRun] = field(default_factory=list)
    records: list[FoundRecord] = field(default_factory=list)
    sweeps: list[Sweep] = field(default_factory=list)
    _held: dict[Path, bool] = field(default_factory=dict)
    """Whether each folder that has been visited holds anything."""

    def add(self, source: Any, label: str | None = None) -> None:
        if isinstance(source, str | os.PathLike):
            self._add_named_folder(source, label)
        elif isinstance(source, Result):
            self._add_result(source, label)
        elif isinstance(source, Mapping):
            for name, part in source.items():
                self.add(part, f"{label} {name}" if label else str(name))
        elif isinstance(source, Iterable) and not isinstance(source, bytes):
            for part in source:
                self.add(part, label)
        else:
            raise _unusable(source)

    def _add_result(self, result: Any, label: str | None) -> None:
        # By their fields, since importing the classes would load JAX and Numba for everyone.
        if isinstance(record := getattr(result, "record", None), RegretRecord):
            source = f"{record.command} with seed {record.seed}"
            self.records.append(FoundRecord(record, source, label))
        elif isinstance(result, Sweep):
            self._add_named_folder(result.out, label)
        elif isinstance(getattr(result, "runs", None), tuple):
            self.add(result.runs, label)
        elif hasattr(result, "evaluation"):
            self.runs.append(describe_run(result, label))
        else:
            raise _unusable(result)

    def _add_named_folder(self, name: str | os.PathLike[str], label: str | None) -> None:
        folder = Path(name)
        if folder.is_file():
            raise InputError(f"{folder} is a file; name the folder that {_WANTED} saved.")
        if name == "" or not folder.is_dir():
            raise InputError(f"There is no folder {os.fspath(name)!r}.")
        if not self._visit(folder, label):
            raise InputError(f"{folder} holds no results; {_WANTED} save theirs with --out.")

    def _visit(self, folder: Path, label: str | None) -> bool:
        """Take in all that is in or below a folder, once, and say whether there is anything."""
        real = folder.resolve()
        if real not in self._held:
            self._held[real] = False  # so that a link back to it ends the search
            self._held[real] = folder.is_dir() and self._read(folder, label)
        return self._held[real]

    def _read(self, folder: Path, label: str | None) -> bool:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
        files = {entry.name for entry in entries if entry.is_file()}
        if SWEEP_FILE in files:
            with reading(folder / SWEEP_FILE):
                self.sweeps.append(Sweep.read(folder))
            self._visit(folder / WINNER, label)
            return True
        if is_run := holds_run(folder, files):
            self.runs.append(read_run(folder, label))
            self.progress(len(self.runs), None, "reading runs")
        if has_record := FILE_NAME in files:
            with reading(folder / FILE_NAME):
                self.records.append(FoundRecord(RegretRecord.read(folder), str(folder), label))
        below = sorted((entry.name for entry in entries if entry.is_dir()), key=_natural)
        return any([is_run, has_record, *(self._visit(folder / name, label) for name in below)])


def _natural(name: str) -> str:
    """seed-2 before seed-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _unusable(source: Any) -> InputError:
    return InputError(
        f"A report takes folders, or what {_WANTED} return, not {type(source).__name__}."
    )
