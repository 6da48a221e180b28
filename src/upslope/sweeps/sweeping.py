"""`upslope.sweep`: from a user's arguments to a winner with an honest score."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from upslope.core.documents import plain
from upslope.core.errors import InputError, UpslopeError, check_count, check_number, import_extra
from upslope.core.files import PathLike
from upslope.core.folders import check_empty, locked
from upslope.core.result import Progress, no_progress
from upslope.deep.folder import NetworkSource, find_network, library_versions
from upslope.deep.settings import MOST_SEEDS, Settings, checked, choose_settings
from upslope.deep.signals import interruptible
from upslope.deep.task import Task, find_task
from upslope.sweeps.cluster import check_resources, connected, is_remote
from upslope.sweeps.luggage import Luggage, pack
from upslope.sweeps.record import SWEEP_FILE, Sweep
from upslope.sweeps.search import Search, choose_search
from upslope.sweeps.space import read_space
from upslope.sweeps.stages import Stages


def sweep(
    env: Any,
    *,
    out: PathLike,
    space: PathLike | Mapping[str, Any] | None = None,
    trials: int | None = None,
    search: Search | None = None,
    seeds: int | None = None,
    fresh_seeds: int | None = None,
    stop_early: bool | None = None,
    resume: bool = False,
    address: str | None = None,
    send: Iterable[PathLike] = (),
    cpus: float = 1,
    gpus: float = 0,
    network: NetworkSource = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Sweep:
    """Search training settings on Ray Tune, and score the winner again on fresh seeds.

    Args:
        env: As for `train`.
        out: The sweep's folder.
        space: A TOML file or a dict. Each setting has a list of choices, a range such as
            `{"low": 1e-4, "high": 1e-2}`, or one fixed value.
        trials: Points of the space to try. A grid needs none.
        search: "grid", "random" or "optuna". Unless given, a grid if the trials cover it, and
            otherwise random.
        seeds: For each trial; 3 unless given.
        fresh_seeds: For the winner; 5, or `seeds` if that is more, unless given.
        stop_early: Stop poor trials at a quarter and at half of their steps; True unless given.
        resume: Continue the sweep in `out`, with its own space and settings.
        address: A Ray cluster, as "host:port" or "auto". With None, a private local Ray starts.
        send: Data files or folders that the environment reads, to take along to a cluster.
        cpus: For each run.
        gpus: For each run; a fraction lets runs share one.
        network: As for `train`.
        progress: Called with a stage's runs that are done, their number and a note.
        **settings: Training settings that all trials share.

    Raises:
        InputError: The arguments, the space or the environment cannot be used.
        UpslopeError: Every trial failed.
    """
    import_extra("ray.tune", "sweep")
    out, given = Path(out), checked(settings)
    resources = {"CPU": check_number("cpus", cpus, 0.01), "GPU": check_number("gpus", gpus, 0)}
    options = {"trials": trials, "search": search, "seeds": seeds, "fresh_seeds": fresh_seeds}
    options |= {"stop_early": stop_early, "seed": given.pop("seed", None)}
    if address and "://" in address:
        raise InputError("address is host:port or auto; run the sweep on a node of the cluster.")
    with ExitStack() as stack:
        if resume and (out / SWEEP_FILE).exists():
            stack.enter_context(locked(out))
            record, task = _resumed(env, out, space, options, given)
        else:
            _check_unused(out)
            record, task = _new(env, out, space, options, given)
        find_network(network)  # its modules are sent too
        luggage = pack(env, network, [send] if isinstance(send, str) else send, is_remote(address))
        progress(0, None, "starting Ray" if address is None else f"joining {address}")
        stack.enter_context(interruptible())
        check_resources(stack.enter_context(connected(address)), resources, address)
        if not (resume and (out / SWEEP_FILE).exists()):
            stack.enter_context(locked(out))
            _check_unused(out)  # again, now that no other sweep can start here
        _run(record, luggage, resources, progress)
    if record.best is None:
        raise UpslopeError(
            f"Every trial on {task.origin.name} failed, the first with {record.trials[0].error}"
        )
    return record


def _run(record: Sweep, luggage: Luggage, resources: dict[str, float], progress: Progress) -> None:
    from upslope.sweeps.tuning import run_on_tune

    try:
        run_on_tune(Stages(record, progress), luggage, resources)
    except KeyboardInterrupt:
        kept = f"The sweep so far is saved in {record.out}; --resume continues it."
        raise KeyboardInterrupt(f"Interrupted.\n{kept}") from None
    finally:
        record.save()


def _check_unused(out: Path) -> None:
    if (out / SWEEP_FILE).exists():
        raise InputError(f"{out} holds a sweep; pass --resume, or choose another --out.")
    check_empty(out)


def _new(
    env: Any, out: Path, space: Any, options: dict[str, Any], given: dict[str, Any]
) -> tuple[Sweep, Task]:
    if space is None:
        raise InputError("A sweep needs --space, a TOML file of the settings to search.")
    searched, fixed = read_space(space)
    for name in given.keys() & (searched | fixed):
        raise InputError(f"{name} is in the space and is also given; leave one out.")
    shared, seed = given | fixed, options["seed"]
    seed = shared.pop("seed", 0) if seed is None else seed
    task = find_task(env, shared)
    for name in searched.keys() & task.settings:
        raise InputError(f"{name} cannot be searched here: {task.origin.name} decides it.")
    if shared.get("episodes") == 0:
        raise InputError("Trials are ranked by their scores, so episodes cannot be 0.")
    if not {"algo", "credit", "baseline", "envs"} & searched.keys():
        choose_settings(shared)
    search, trials = choose_search(searched, options["search"], options["trials"])
    seeds = 3 if options["seeds"] is None else check_count("seeds", options["seeds"], 1, 100)
    fresh = max(5, seeds) if options["fresh_seeds"] is None else options["fresh_seeds"]
    chosen = {
        "trials": trials,
        "search": search,
        "seeds": seeds,
        "fresh_seeds": check_count("fresh_seeds", fresh, 2, MOST_SEEDS),
        "stop_early": options["stop_early"] is None or bool(options["stop_early"]),
        "seed": seed,
    }
    versions = dict(library_versions("ray", "optuna"))
    return Sweep(out, task.origin.name, _storable(shared), searched, chosen, versions), task


def _resumed(
    env: Any, out: Path, space: Any, options: dict[str, Any], given: dict[str, Any]
) -> tuple[Sweep, Task]:
    record = Sweep.read(out)
    searched, fixed = (record.space, {}) if space is None else read_space(space)
    if options["trials"] is not None:
        search = options["search"] or record.options["search"]
        options["trials"] = choose_search(searched, search, options["trials"])[1]
    now = {"space": searched} | options | _storable(given | fixed)
    before = plain(vars(Settings())) | {"space": record.space} | record.options | record.settings
    for name, value in now.items():
        if value is not None and value != before[name]:
            raise InputError(
                f"This sweep has {name}={before[name]!r}, not {value!r}; resume it as it began."
            )
    task = find_task(env, checked(record.settings))
    if task.origin.name != record.env and not (task.origin.own_code or task.origin.model):
        raise InputError(f"This sweep is of {record.env}, not {task.origin.name}.")
    return record, task


def _storable(settings: dict[str, Any]) -> dict[str, Any]:
    stored = {
        name: value for name, value in Settings(**settings).to_dict().items() if name in settings
    }
    if stored.get("env_args") != plain(settings.get("env_args")):
        raise InputError("A sweep's env_args must fit in JSON; put the rest in the callable.")
    return stored
