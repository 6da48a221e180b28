"""What a saved run allows to change when it is continued."""

from pathlib import Path
from typing import Any

from upslope.core.archive import Archive
from upslope.core.errors import InputError
from upslope.deep.agent import Agent
from upslope.deep.folder import RunFolder, saved_seeds
from upslope.deep.policy import Origin
from upslope.deep.settings import Settings
from upslope.deep.task import Task

FREE_ON_RESUME = ("steps", "stop_at", "lr", "episodes", "horizon", "workers")


def find_saved(out: Path, resume: bool, several: bool) -> Archive | None:
    """The run, or the first seed, to continue from. With none, `out` must be free."""
    folder, seeds = RunFolder(out), saved_seeds(out)
    if seeds and not (resume and several):
        raise InputError(
            f"{out} holds seeds; pass --resume and --seeds N, or choose another --out."
        )
    if several and folder.checkpoint.exists():
        raise InputError(f"{out} holds a single run; choose another --out for seeds.")
    if seeds or (resume and folder.checkpoint.exists()):
        return (seeds[0] if seeds else folder).read()
    # A first seed that was killed before its first checkpoint leaves a folder with nothing in it.
    if not (several and resume and any(out.glob("seed-*"))):
        folder.check_unused()
    return None


def resumed_settings(saved: Archive, given: dict[str, Any]) -> dict[str, Any]:
    before = _settings_in(saved)
    for name, value in Settings(**given).to_dict().items():
        if name in given and name not in FREE_ON_RESUME and value != before[name]:
            raise InputError(
                f"This run has {name}={before[name]!r}, not {value!r}. On resuming, only "
                f"{', '.join(FREE_ON_RESUME)} can change."
            )
    return before | given


def _settings_in(saved: Archive) -> dict[str, Any]:
    """A setting that is newer than the run has its default."""
    return Settings().to_dict() | saved.header["settings"]


def check_same_task(saved: Archive, agent: Agent, task: Task) -> None:
    before, now = Origin(**saved.header["env"]), task.origin
    # Files and callables move, so only ids are held to their names.
    renamed = before.name != now.name and not (before.own_code or now.own_code or now.model)
    if renamed or before.model != now.model or agent.spaces != task.spaces:
        raise InputError(f"This run was trained on {before.name}, and {now.name} differs from it.")


def check_same_settings(saved: Archive, settings: Settings, given: dict[str, Any]) -> None:
    """Refuse a seed that was continued by itself, unless what changed is given for all."""
    before = _settings_in(saved)
    for name, value in settings.to_dict().items():
        free = name == "seed" or (name in given and name in FREE_ON_RESUME)
        if not free and value != before[name]:
            raise InputError(
                f"Seed {before['seed']} has {name}={before[name]!r} and the first has {value!r}; "
                "give one value for all, or resume each seed's own folder."
            )
