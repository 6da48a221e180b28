"""The saved-state format: named arrays and a JSON header, in one versioned safetensors file."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from upslope.core.errors import InputError
from upslope.core.files import PathLike, atomic_path
from upslope.core.versions import check_version


class Archive(NamedTuple):
    """What a saved file holds."""

    arrays: dict[str, np.ndarray]
    header: dict[str, Any]
    version: int


def write_archive(
    path: PathLike,
    kind: str,
    version: int,
    arrays: Mapping[str, np.ndarray],
    header: Mapping[str, Any],
) -> None:
    """Save arrays and a header as one file of this kind and version, over whatever is there."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"kind": kind, "version": str(version), "header": json.dumps(header)}
    metadata["checksum"] = _checksum(tensors, metadata["header"])
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, metadata=metadata))


def read_archive(path: PathLike, kind: str, newest_version: int) -> Archive:
    """Read what `write_archive` wrote. It is plain data: reading runs no code.

    Raises:
        InputError: The file is missing, damaged, of another kind, or of a newer version.
    """
    if not Path(path).is_file():
        raise InputError(f"There is no saved {kind} at {path}.")
    try:
        with safetensors.safe_open(str(path), framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("kind") != kind:
                raise InputError(f"{path} is not an Upslope {kind}.")
            check_version(path, version := int(metadata["version"]), newest_version)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header, checksum = metadata["header"], metadata.get("checksum")  # older files have none
        if checksum is not None and checksum != _checksum(arrays, header):
            raise InputError(f"{path} is damaged: it has changed since it was saved.")
        return Archive(arrays, json.loads(header), version)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not an Upslope {kind}: {error}.") from error


def _checksum(arrays: Mapping[str, np.ndarray], header: str) -> str:
    checksum = zlib.crc32(header.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
