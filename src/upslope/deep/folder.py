"""A run's folder: settings.json, metrics.csv, scores.json and checkpoint.safetensors."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from upslope.core.archive import Archive, read_archive, write_archive
from upslope.core.documents import write_document
from upslope.core.errors import InputError, import_extra
from upslope.core.files import PathLike, atomic_path
from upslope.core.folders import check_empty, locked
from upslope.core.versions import installed_versions
from upslope.deep.agent import Agent, Scale, Weights
from upslope.deep.metrics import Metrics
from upslope.deep.policy import Origin, Policy
from upslope.deep.settings import DOCUMENT_VERSION, Settings
from upslope.envs.find import load_callable
from upslope.envs.spaces import Spaces

FORMAT_VERSION = 2
_KIND = "run"
_PICTURE_MEAN = "state.weights.picture_scale.mean"

NetworkSource = Callable[..., Any] | str | None


class RunFolder:
    """The checkpoint alone restores a run. The other files are for people and their tools."""

    def __init__(self, path: PathLike, tensorboard: bool = False) -> None:
        self.path = Path(path)
        self._board = import_extra("tensorboardX", "tensorboard") if tensorboard else None
        self._events: Any = None
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.metrics = self.path / "metrics.csv"
        self.scores = self.path / "scores.json"
        self._described = self.path / "settings.json"
        self.files = [self.metrics, self._described, self.checkpoint, self.scores]
        """In an order in which they can be copied over an earlier state of the run."""

    def check_unused(self) -> None:
        if self.checkpoint.exists():
            raise InputError(f"{self.path} holds a run; pass --resume, or choose another --out.")
        check_empty(self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.path):
            try:
                yield
            finally:
                if self._events:
                    self._events.close()

    def read(self) -> Archive:
        if not self.checkpoint.is_file():
            if inside := saved_seeds(self.path) or saved_seeds(self.path / "winner"):
                raise InputError(f"{self.path} holds several runs; name one, as {inside[0].path}.")
            raise InputError(f"There is no saved run in {self.path}.")
        return read_archive(self.checkpoint, _KIND, FORMAT_VERSION)

    def save(self, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> None:
        write_archive(self.checkpoint, _KIND, FORMAT_VERSION, arrays, header)

    def save_scores(self, scores: dict[str, Any]) -> None:
        write_document(self.scores, DOCUMENT_VERSION, scores)

    def begin(
        self, header: dict[str, Any], updates: int, steps: int, keep: Callable[[Metrics], None]
    ) -> None:
        """Write the settings, and cut the metrics back to where the checkpoint is."""
        described = header | {"versions": library_versions()}
        write_document(self._described, DOCUMENT_VERSION, described)
        with atomic_path(self.metrics) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.write(",".join(Metrics._fields) + "\n")
            for row in self._logged(updates):
                file.write(_line(row))
                keep(row)
        if self._board:
            self._events = self._board.SummaryWriter(str(self.path), purge_step=steps + 1)

    def log(self, rows: list[Metrics]) -> None:
        try:
            with self.metrics.open("a", encoding="utf-8") as file:
                file.writelines(map(_line, rows))
        except OSError as error:
            raise OSError(f"Cannot write {self.metrics}: {error.strerror}.") from error
        if self._events:
            for row in rows:
                for name, value in row._asdict().items():
                    if name != "steps" and not math.isnan(value):
                        self._events.add_scalar(name, value, row.steps)

    def _logged(self, updates: int) -> Iterator[Metrics]:
        if not self.metrics.is_file():
            return
        with self.metrics.open(encoding="utf-8") as file:
            next(file, None)
            for number, line in zip(range(2, updates + 2), file, strict=False):
                try:
                    kinds = zip(Metrics.__annotations__.values(), line.split(","), strict=True)
                    yield Metrics(*(kind(cell.strip() or "nan") for kind, cell in kinds))
                except ValueError:
                    raise InputError(
                        f"Line {number} of {self.metrics} is not as it was written; move the "
                        "file away to resume with a new one."
                    ) from None


def _line(row: Metrics) -> str:
    cells = (str(cell) if isinstance(cell, int) else f"{cell:.7g}" for cell in row)
    return ",".join(cells).replace("nan", "") + "\n"


def library_versions(*others: str) -> Mapping[str, str]:
    return installed_versions("jax", "numpy", "gymnasium", *others)


def seed_folder(parent: Path, seed: int) -> Path:
    return parent / f"seed-{seed}"


def saved_seeds(parent: Path) -> list[RunFolder]:
    """The seeds in `parent` that have a checkpoint, lowest first."""
    folders = sorted(parent.glob("seed-*"), key=lambda path: (len(path.name), path.name))
    return [folder for folder in map(RunFolder, folders) if folder.checkpoint.is_file()]


def find_network(network: NetworkSource) -> Callable[..., Any] | None:
    return load_callable(network) if isinstance(network, str) else network


def _saved_settings(saved: Archive) -> Settings:
    """Not checked again: a value that a later release would refuse must still open."""
    given = saved.header["settings"]
    return Settings(**given | {"hidden": tuple(given["hidden"])})


def saved_agent(saved: Archive, network: NetworkSource) -> Agent:
    header = saved.header
    if header["own_network"] != (network is not None):
        raise InputError(
            "This run has a network of your own; name it again with network= (--network)."
            if network is None
            else "This run has the default network; leave network out."
        )
    spaces = Spaces.from_dict(header["spaces"])
    raw_pixels = bool(spaces.observations.image) and _PICTURE_MEAN not in saved.arrays
    agent = Agent.build(spaces, _saved_settings(saved), find_network(network), raw_pixels)
    if agent.critic and agent.critic.size != saved.arrays["state.weights.critic"].size:
        raise InputError("That network does not have the shape that this run was trained with.")
    return agent


def load(directory: PathLike, network: NetworkSource = None) -> Policy:
    """Open a saved run's policy. This runs no code that the folder names.

    Args:
        directory: The run's folder.
        network: The network of your own that the run was trained with, if it had one.

    Raises:
        InputError: The run is missing, damaged, or of a newer format.
    """
    saved = RunFolder(directory).read()

    def part(name: str) -> np.ndarray:
        return saved.arrays[f"state.weights.{name}"]

    scaled = ["observation", "value", *["picture"] * (_PICTURE_MEAN in saved.arrays)]
    scales = (Scale(part(f"{of}_scale.mean"), part(f"{of}_scale.std")) for of in scaled)
    weights = Weights(part("actor"), part("critic"), *scales)
    origin, needs_mask = Origin(**saved.header["env"]), bool(saved.arrays["tally.masked"])
    return Policy(saved_agent(saved, network), weights, origin, _saved_settings(saved), needs_mask)
