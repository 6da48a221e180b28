"""The versions of stored formats, and of the libraries that made a result."""

from collections.abc import Mapping
from functools import cache

from upslope.core.errors import InputError
from upslope.core.files import PathLike


def check_version(path: PathLike, version: int, newest: int) -> None:
    """Refuse a file that a later release wrote."""
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this Upslope reads up to {newest}; "
            "upgrade Upslope."
        )


@cache
def installed_versions(*libraries: str) -> Mapping[str, str]:
    """Upslope's and these."""
    from importlib import metadata  # slow to import, and a live decision never needs it

    return {name: metadata.version(name) for name in ("upslope", *libraries)}
