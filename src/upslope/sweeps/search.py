"""Choosing the points to try. Each choice follows from the seed and the trials so far."""

import math
import random
from statistics import fmean
from typing import Any, Literal

from upslope.core.errors import InputError, check_choice, check_count, import_extra
from upslope.sweeps.record import Sweep, Trial

Search = Literal["grid", "random", "optuna"]
MOST_TRIALS = 10_000
_FEWEST_IN_A_ROUND, _MOST_ROUNDS = 8, 8


def choose_search(space: dict[str, Any], search: str | None, trials: int | None) -> tuple[str, int]:
    """The search, and the number of trials that it will make."""
    if trials is not None:
        trials = check_count("trials", trials, 1, MOST_TRIALS)
    size = _grid_size(space)
    search = search or ("grid" if size and size <= (trials or size) else "random")
    check_choice("search", search, ("grid", "random", "optuna"))
    if search != "grid":
        if trials is None:
            raise InputError(f"A {search} search needs --trials, the number of points to try.")
        return search, min(trials, size or trials)
    if size is None:
        raise InputError("A grid needs a list for every setting, and this space has a range.")
    if size > (trials or MOST_TRIALS):
        raise InputError(
            f"The grid has {size:,} points, more than {trials or MOST_TRIALS:,} trials; "
            "--search random --trials N tries some of them."
        )
    return search, size


def rounds(sweep: Sweep) -> list[range]:
    """Trial numbers, in groups that run together. Only Optuna waits for results between them."""
    count = size = sweep.options["trials"]
    if sweep.options["search"] == "optuna":
        size = max(_FEWEST_IN_A_ROUND, -(-count // _MOST_ROUNDS))
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def propose(sweep: Sweep, count: int) -> list[dict[str, Any]]:
    """The next `count` points."""
    space, search, size = sweep.space, sweep.options["search"], _grid_size(sweep.space)
    chance = random.Random(f"{sweep.options['seed']} {len(sweep.trials)}")
    if search == "grid":
        return [_grid_point(space, index) for index in range(count)]
    tried, study = [trial.settings for trial in sweep.trials], _study(sweep, chance)
    while len(tried) < len(sweep.trials) + count:
        asked = study.ask(_distributions(space)).params
        point = {name: _setting(space[name], asked[name]) for name in space}
        # The same seeds would give a repeated point the same scores.
        while size and point in tried:
            point = _grid_point(space, chance.randrange(size))
        tried.append(point)
    return tried[-count:]


def _study(sweep: Sweep, chance: random.Random) -> Any:
    """Built anew for each round, so that a resumed sweep needs no state of Optuna's."""
    optuna, seed = import_extra("optuna", "sweep"), chance.getrandbits(32)
    sampler = optuna.samplers.RandomSampler(seed)
    if sweep.trials:
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, constant_liar=True)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    optuna.logging.set_verbosity(verbosity)
    study.add_trials([_as_optuna(optuna, sweep, trial) for trial in sweep.trials])
    return study


def _as_optuna(optuna: Any, sweep: Sweep, trial: Trial) -> Any:
    """Optuna ranks a pruned trial below finished ones, and lowest if it has no score."""
    stages = range(0 if trial.error else len(trial.stages))
    means, finished = [fmean(sweep.merits(trial, s)) for s in stages], trial.status == "finished"
    return optuna.trial.create_trial(
        state=optuna.trial.TrialState["COMPLETE" if finished else "PRUNED"],
        value=means[-1] if finished else None,
        intermediate_values=dict(enumerate(means)),
        params={
            name: values.index(trial.settings[name])
            if isinstance(values, list)
            else trial.settings[name]
            for name, values in sweep.space.items()
        },
        distributions=_distributions(sweep.space),
    )


def _distributions(space: dict[str, Any]) -> dict[str, Any]:
    kinds = import_extra("optuna", "sweep").distributions

    def distribution(values: Any) -> Any:
        if isinstance(values, list):
            return kinds.CategoricalDistribution(range(len(values)))
        whole = isinstance(values["low"], int)
        return (kinds.IntDistribution if whole else kinds.FloatDistribution)(**values)

    return {name: distribution(values) for name, values in space.items()}


def _setting(values: Any, drawn: Any) -> Any:
    if isinstance(values, list):
        return values[drawn]
    # Rounded so that what is printed is what was trained.
    rounded = drawn if isinstance(drawn, int) else float(f"{drawn:.4g}")
    return min(max(rounded, values["low"]), values["high"])


def _grid_size(space: dict[str, Any]) -> int | None:
    listed = all(isinstance(values, list) for values in space.values())
    return math.prod(map(len, space.values())) if listed else None


def _grid_point(space: dict[str, Any], index: int) -> dict[str, Any]:
    """The last setting changes fastest."""
    point = dict.fromkeys(space)
    for name, values in reversed(space.items()):
        index, place = divmod(index, len(values))
        point[name] = values[place]
    return point
