"""Small stored files of strict JSON, each with the version of its format."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from upslope.core.errors import InputError
from upslope.core.files import atomic_path
from upslope.core.versions import check_version


def plain(value: Any) -> Any:
    """Strict JSON has no NumPy types, infinity or NaN; the last two become null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        if _are_plain(value.values()) and set(map(type, value)) == {str}:
            return dict(value)
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _are_plain(value) else [plain(item) for item in value]
    if isinstance(value, Path):
        return str(value)
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def _are_plain(items: Collection[Any]) -> bool:
    """A quick test, which spares a call for each of a large model's states."""
    kinds = set(map(type, items))
    return math.isfinite(sum(items)) if kinds == {float} else kinds <= {str, int, type(None)}


def write_document(path: Path, version: int, content: Mapping[str, Any]) -> None:
    text = json.dumps(plain({"version": version, **content}), indent=2)
    with atomic_path(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_document(path: Path, newest_version: int) -> dict[str, Any]:
    """What `write_document` wrote, less its version."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content.pop("version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not Upslope's: {error!r}.") from error
    check_version(path, version, newest_version)
    return content
