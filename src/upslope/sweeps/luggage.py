"""What goes with a sweep to a worker: the environment, and the user's files that it needs."""

import importlib
import os
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.mdp import is_model

MOST_BYTES = 500_000_000


@dataclass(frozen=True)
class Luggage:
    pickled: bytes
    """The environment and the network. It goes between processes, and is never saved."""
    files: dict[Path, bytes] | None
    """By absolute path; None where workers see the same disk."""
    directory: Path
    import_path: list[Path]

    def unpack(self) -> tuple[Any, Any, Any]:
        """In a worker: the environment, the network, and what keeps their files in being."""
        scratch = None if self.files is None else tempfile.TemporaryDirectory()

        def mirrored(path: Path) -> Path:
            return Path(scratch.name, *path.parts[1:]) if scratch else path

        for path, content in (self.files or {}).items():
            mirrored(path).parent.mkdir(parents=True, exist_ok=True)
            mirrored(path).write_bytes(content)
        mirrored(self.directory).mkdir(parents=True, exist_ok=True)
        os.chdir(mirrored(self.directory))
        sys.path[:0] = [str(mirrored(folder)) for folder in self.import_path]
        importlib.invalidate_caches()
        env, network = cloudpickle.loads(self.pickled)
        return env, network, scratch


def pack(env: Any, network: Any, send: Iterable[PathLike], remote: bool) -> Luggage:
    """Call it once the environment has been made, so that all its modules are imported."""
    directory, named = Path.cwd(), [_file_in(env), _file_in(network)]
    roots = [directory, *(file.parent for file in named if file), *_script_folder()]
    import_path = [Path(entry).resolve() for entry in sys.path if _is_users(Path(entry), roots)]
    files = None
    if remote:
        modules = (vars(module).get("__file__") for module in _loaded_modules())
        own = [Path(file) for file in modules if file and _is_users(Path(file), roots)]
        files = _read([*filter(None, named), *own, *_listed(send)])
        env, network = (_relative(source) for source in (env, network))
    try:
        pickled = cloudpickle.dumps((env, network))
    except Exception as error:
        raise InputError(
            f"The environment cannot be sent to a worker ({error}); name it as file.py:callable."
        ) from error
    return Luggage(pickled, files, directory, import_path)


def _split(source: Any) -> tuple[str, str] | None:
    """The file that a reference names, and what follows its name."""
    if isinstance(source, str) and ".py:" in source:
        file, _, name = source.rpartition(":")
        return file, f":{name}"
    return (str(source), "") if is_model(source) and Path(source).is_file() else None


def _file_in(source: Any) -> Path | None:
    return Path(parts[0]).resolve() if (parts := _split(source)) else None


def _relative(source: Any) -> Any:
    parts = _split(source)
    return os.path.relpath(Path(parts[0]).resolve()) + parts[1] if parts else source


def _loaded_modules() -> list[Any]:
    return [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("upslope", "__main__", "__mp_main__")
        and hasattr(module, "__dict__")
    ]


def _script_folder() -> list[Path]:
    script = getattr(sys.modules["__main__"], "__file__", None)
    return [Path(script).resolve().parent] if script else []


def _is_users(path: Path, roots: list[Path]) -> bool:
    """Whether it is of the user's project, and not of an environment that lies inside it."""
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    path = path.resolve()
    return (
        any(map(path.is_relative_to, roots))
        and not any(path.is_relative_to(Path(folder).resolve()) for folder in installed)
        and path.exists()
    )


def _listed(send: Iterable[PathLike]) -> Iterable[Path]:
    for path in map(Path, send):
        if not path.exists():
            raise InputError(f"There is no file {path} to send.")
        yield from filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]


def _read(paths: list[Path]) -> dict[Path, bytes]:
    sizes = {Path(os.path.normpath(path.absolute())): path.stat().st_size for path in paths}
    if (total := sum(sizes.values())) > MOST_BYTES:
        raise InputError(
            f"The files to send hold {total:,} bytes and the limit is {MOST_BYTES:,}; "
            f"put {max(sizes, key=sizes.__getitem__)} where the nodes can read it."
        )
    return {path: path.read_bytes() for path in sizes}
