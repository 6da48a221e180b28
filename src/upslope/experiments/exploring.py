"""`upslope.explore`: run learners over seeds on a known model."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from typing import Any

import numpy as np

from upslope.core.cores import kernel_threads
from upslope.core.errors import InputError, check_count, check_number
from upslope.core.files import PathLike
from upslope.core.memory import check_memory
from upslope.core.regret_record import check_out
from upslope.core.result import Progress, no_progress
from upslope.experiments.exploration import Exploration, Learning
from upslope.experiments.learners import Runner, find_learners
from upslope.experiments.recording import record_exploration
from upslope.mdp import MDP
from upslope.mdp.criterion import check_direction
from upslope.mdp.model import Start
from upslope.tabular.world import World

DEFAULT_LEARNERS = ("psrl", "ucbvi", "q-learning", "reinforce")
EPSILON_SHARE = 0.1
USUAL_WINDOW = 100
MOST_REGRETS = 200_000_000  # learners times seeds times episodes; they take 1.6 GB
MOST_SEEDS = 100_000
ENTRIES_AT_ONCE = 100_000_000  # of the policies that threads hold; each has a few such tables


def explore(
    model: MDP | PathLike,
    learner: Any = DEFAULT_LEARNERS,
    *,
    horizon: int | None = None,
    episodes: int = 1000,
    seeds: int = 10,
    epsilon: float | None = None,
    window: int | None = None,
    gamma: float | None = None,
    start: Start = None,
    minimize: bool = False,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Exploration:
    """Score the policy of each episode that a learner plays by its exact regret, V* - V^π.

    Args:
        model: An `MDP`, or anything that `solve` opens.
        learner: One, a list, or a dict from labels to learners. Each is a name (psrl, ucbvi,
            q-learning, q-ucb, reinforce, random, ppo, a2c) with any ":setting=value", a class
            that follows `upslope.tabular.Learner`, or "file.py:Class".
        horizon: Episodes truly end after this many steps; the model's own unless given.
        episodes: For each learner and seed.
        seeds: Independent runs of each learner.
        epsilon: The regret of a policy that counts as near enough to the optimum. Unless given,
            a tenth of the uniform policy's.
        window: Staying within epsilon is judged on means over this many episodes. Unless given,
            100, or a tenth of a shorter run.
        gamma: The model's own unless given, or else 1.
        start: A state, or a distribution over states.
        minimize: Rewards are costs.
        seed: A run depends only on this and on its number, not on what else is listed.
        out: A folder to save the regrets in, for `report`.
        overwrite: Replace those that are saved there.
        progress: Called with the work done, the total and a note.

    Returns:
        Each learner's regret and episodes to epsilon, with intervals over the seeds.
    """
    check_out(out, overwrite)
    episodes, seeds = check_count("episodes", episodes), check_count("seeds", seeds, 1, MOST_SEEDS)
    usual_window = min(USUAL_WINDOW, max(episodes // 10, 1))
    window = usual_window if window is None else check_count("window", window, most=episodes)
    seed, runners = check_count("seed", seed, least=0), find_learners(learner)
    if (total := len(runners) * seeds * episodes) > MOST_REGRETS:
        raise InputError(
            f"That is {total:,} episodes over learners and seeds; the limit is {MOST_REGRETS:,}."
        )
    check_memory(8 * total, f"The regrets of {total:,} episodes", "use fewer seeds or episodes")
    world = World.of(model, horizon, gamma, start, minimize)
    check_direction(world.mdp, minimize)
    uniform = world.regret("uniform")
    epsilon = EPSILON_SHARE * uniform if epsilon is None else check_number("epsilon", epsilon, 0)
    # Regrets are sums of differences of values, so ties may differ by this much.
    error_bound = 4 * world.horizon * world.optimum.error_bound
    for name, runner in runners.items():
        progress(0, total, f"compiling {name}")
        if runner.compiled:  # so that no compiling is timed, and a bad setting is named at once
            next(runner.run(world, 1, np.random.default_rng(seed)))
    learners: dict[str, Learning] = {}
    for name, runner in runners.items():
        started, regrets = time.perf_counter(), np.empty((seeds, episodes))

        def report(done: int, name: str = name) -> None:
            progress(len(learners) * seeds * episodes + done, total, name)

        _fill(regrets, runner, world, seed, report)
        seconds = time.perf_counter() - started
        learners[name] = Learning.of(regrets, epsilon + error_bound, window, seconds)
    record = record_exploration(model, world, learner, learners, seed)
    if out is not None:
        record.write(out)
    return Exploration(learners, world.optimum, uniform, epsilon, window, error_bound, record)


def _fill(
    regrets: np.ndarray, runner: Runner, world: World, seed: int, report: Callable[[int], None]
) -> None:
    done, stopped = np.zeros(len(regrets), int), Event()

    def run_seed(number: int, after_part: Callable[[], object]) -> None:
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
        for part in runner.run(world, regrets.shape[1], random):
            regrets[number, done[number] :][: len(part)] = part
            done[number] += len(part)
            if after_part():
                return

    if not runner.threaded:
        for number in range(len(regrets)):
            run_seed(number, lambda: report(done.sum()))
        return
    pool = ThreadPoolExecutor(min(kernel_threads(), ENTRIES_AT_ONCE // world.gaps.size))
    try:
        running = {pool.submit(run_seed, number, stopped.is_set) for number in range(len(regrets))}
        while running:
            finished, running = wait(running, timeout=0.1, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()
            report(done.sum())
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
