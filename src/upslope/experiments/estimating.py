"""`upslope.gradients`: hold the trainer's gradient estimators against the exact gradient."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from upslope.core.errors import InputError, check_choice, check_count, check_positive
from upslope.core.files import PathLike
from upslope.core.memory import check_memory
from upslope.core.result import Progress, no_progress
from upslope.experiments.estimators import Estimators
from upslope.experiments.moments import Moments
from upslope.experiments.sampling import draw_estimates, fit_critic
from upslope.mdp import MDP
from upslope.mdp.model import Start
from upslope.tabular.gradient import state_chances, with_horizon
from upslope.tabular.world import World

CORRECTIONS = ("none", "ratio", "clip")
MOST_EPISODES = 1_000_000_000
MOST_LOGITS = 20_000_000
BYTES_PER_LOGIT = 200  # each estimator keeps a sum and a mean of it

# Unless `episodes` is given, sampling goes on until noise is this share of `accuracy`, within:
NOISE_SHARE = 0.1
FEWEST_EPISODES = 10_000
USUAL_LOGITS = 50_000_000  # over all episodes; a few seconds' work

RARE = 5
"""An outcome that all the episodes together are expected to meet less often than this."""


def gradients(
    model: MDP | PathLike,
    *,
    horizon: int | None = None,
    gamma: float | None = None,
    episodes: int | None = None,
    accuracy: float = 0.1,
    policy: Any = "uniform",
    drawn_by: Any = None,
    correction: str = "none",
    envs: int | None = None,
    gae_lambda: float | None = None,
    critic_episodes: int = 1000,
    exact_critic: bool = False,
    start: Start = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Estimators:
    """The bias and variance of each credit and baseline, for a softmax policy on a known model.

    The policy has a logit for each step, state and action.

    Args:
        model: An `MDP`, or anything that `solve` opens.
        horizon: Episodes truly end after this many steps; the model's own unless given.
        gamma: The model's own unless given, or else 1.
        episodes: Rounded up to whole batches. Unless given, as many as resolve a tenth of
            `accuracy`, within a few seconds.
        accuracy: The relative error for which the episodes needed are reported.
        policy: Where the gradient is taken: any form that `evaluate_policy` takes, or a run.
        drawn_by: Draw the episodes from this other policy, as when a batch is used again.
        correction: For `drawn_by`: none, each step's probability ratio, or PPO's clipped ratio.
        envs: Episodes in a batch, from which the mean baseline comes; the trainer's unless given.
        gae_lambda: For advantage credit; the trainer's unless given.
        critic_episodes: The value baseline is the mean return to go in this many other episodes.
        exact_critic: Use the true values in their place.
        start: A state, or a distribution over states.
        seed: The same seed gives the same result.
        progress: Called with the work done, the total and a note.

    Returns:
        Each estimator's bias and variance, with intervals, and the exact gradient.
    """
    check_choice("correction", correction, CORRECTIONS)
    accuracy = check_positive("accuracy", accuracy)
    if episodes is not None:
        episodes = check_count("episodes", episodes, least=2, most=MOST_EPISODES)
    if envs is not None:
        check_count("envs", envs, least=2)
    critic_episodes = check_count("critic_episodes", critic_episodes, 0, MOST_EPISODES)
    random = np.random.default_rng(check_count("seed", seed, least=0))
    world = World.of(model, horizon, gamma, start)
    from upslope.deep import measure_gradients as trainer

    settings = trainer.reinforce_settings(gamma=world.gamma, envs=envs, gae_lambda=gae_lambda)
    mdp, rows = world.mdp, world.mdp.rows
    per_episode = world.horizon * int(np.diff(rows.first_pair).max())
    _check_size(world, settings.envs * per_episode)
    target = _policy(world, policy)
    drawing = target if drawn_by is None else _policy(world, drawn_by)
    if drawn_by is not None and (drawing[target == 0] > 0).any():
        raise InputError(
            "drawn_by takes an action that the policy never does; give it some chance."
        )
    exact = with_horizon(rows, mdp.start, target, world.gamma)
    critic = exact.values
    if not exact_critic:
        critic = fit_critic(world, drawing, critic_episodes, random, progress)
    progress(0, None, "compiling")
    estimates = draw_estimates(world, target, drawing, correction, critic, settings, random)

    unit = world.reward_unit
    baselines = [baseline for _, baseline in trainer.ESTIMATORS]
    moments = Moments.around(exact.gradient / unit, baselines, settings.envs)
    length = float(np.linalg.norm(moments.exact))
    flat = length * unit <= exact.error_bound
    tolerable = NOISE_SHARE * accuracy * length

    def in_batches(count: float) -> int:
        return settings.envs * max(math.ceil(count / settings.envs), 2)

    most = in_batches(episodes or USUAL_LOGITS / per_episode)
    wanted = in_batches(episodes or min(FEWEST_EPISODES, most))
    while moments.episodes < wanted:
        by_step, states, lengths = next(estimates)
        moments.add(by_step, states, lengths[: wanted - moments.episodes], rows.first_pair)
        progress(moments.episodes, wanted, "episodes")
        if moments.episodes == wanted < most and not flat:
            enough = moments.variances().max() / tolerable**2
            if _rare_part(world, target, drawing, wanted) > tolerable:
                enough = max(enough, 4 * wanted)
            wanted = in_batches(min(enough, most))

    unseen = _rare_part(world, target, drawing, moments.episodes)
    found = moments.judge(mdp, math.nan if flat else length, accuracy, unseen, unit)
    return Estimators(
        dict(zip(map("/".join, trainer.ESTIMATORS), found, strict=True)),
        mdp.by_action(exact.gradient, 0.0),
        length * unit,
        float(mdp.start @ exact.values[0]),
        exact.error_bound,
        world.gamma,
        accuracy,
        moments.episodes,
        undersampled=unseen > tolerable,
    )


def _check_size(world: World, batch_logits: int) -> None:
    mdp = world.mdp
    what = (
        f"A logit for each of {world.horizon:,} steps, {mdp.n_states:,} states and "
        f"{mdp.n_actions:,} actions"
    )
    if (logits := world.horizon * mdp.n_states * mdp.n_actions) > MOST_LOGITS:
        raise InputError(f"{what} makes more than {MOST_LOGITS:,}; shorten the horizon.")
    check_memory(BYTES_PER_LOGIT * logits, what, "shorten the horizon")
    if batch_logits > MOST_LOGITS:
        raise InputError(f"A batch would hold more than {MOST_LOGITS:,} logits; lower envs.")


def _policy(world: World, given: Any) -> np.ndarray:
    """Besides a table, it may be a trained run, its policy or its folder."""
    in_folder = isinstance(given, str | Path) and given != "uniform" and Path(given).is_dir()
    if in_folder or hasattr(trained := getattr(given, "policy", given), "agent"):
        from upslope.deep.measure_regret import sampled_table

        given = sampled_table(given if in_folder else trained, world)
    return world.policy(given)


def _rare_part(world: World, target: np.ndarray, drawing: np.ndarray, episodes: int) -> float:
    """The length of the gradient that is due to rewards which so many episodes may well miss.

    A sample that misses them shows a large bias and no variance to excuse it.
    """
    rows, start, reward = world.mdp.rows, world.mdp.start, world.dynamics.reward
    pair_visits = (state_chances(rows, start, drawing)[:, rows.owners()] * drawing).sum(0)
    pair = np.repeat(np.arange(rows.n_pairs), rows.lengths())
    rare = episodes * pair_visits[pair] * rows.probability < RARE
    paid = np.bincount(pair, rare * rows.probability * reward, rows.n_pairs)
    if not paid.any():
        return 0.0
    gradient = with_horizon(rows.paying(paid), start, target, world.gamma).gradient
    return float(np.linalg.norm(gradient / world.reward_unit))
