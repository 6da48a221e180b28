"""The saved-state format: named arrays and a JSON header, in one versioned safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from upslope.core.errors import InputError
from upslope.core.files import PathLike, atomic_path


class Archive(NamedTuple):
    arrays: dict[str, np.ndarray]
    header: dict[str, Any]
    version: int


def archive_bytes(
    kind: str, version: int, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]
) -> bytes:
    return safetensors.numpy.save(
        {name: np.asarray(array, order="C") for name, array in arrays.items()},
        metadata={"kind": kind, "version": str(version), "header": json.dumps(header)},
    )


def write_archive(
    path: PathLike,
    kind: str,
    version: int,
    arrays: Mapping[str, np.ndarray],
    header: Mapping[str, Any],
) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(archive_bytes(kind, version, arrays, header))


def read_archive(path: PathLike, kind: str, newest_version: int) -> Archive:
    """Read what `write_archive` wrote. It is plain data: reading runs no code."""
    if not Path(path).is_file():
        raise InputError(f"There is no saved {kind} at {path}.")
    try:
        with safetensors.safe_open(str(path), framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise InputError(f"{path} is not an Upslope {kind}.")
            version = int(metadata["version"])
            if version > newest_version:
                raise InputError(
                    f"{path} has format version {version}, and this Upslope reads up to "
                    f"{newest_version}; upgrade Upslope."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not an Upslope {kind}: {error}.") from error
    return Archive(arrays, json.loads(metadata["header"]), version)
