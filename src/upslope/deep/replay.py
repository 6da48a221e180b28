"""`upslope.evaluate` and `upslope.watch`: putting a trained policy back in its environment."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium

from upslope.core.errors import InputError, check_count
from upslope.core.files import PathLike, atomic_path, check_writable
from upslope.core.result import Progress, Result, no_progress
from upslope.deep.folder import NetworkSource
from upslope.deep.policy import Policy
from upslope.deep.run import Run, find_policy
from upslope.deep.scoring import Evaluation, score
from upslope.deep.settings import checked
from upslope.deep.task import Task, find_task
from upslope.envs.separate import SeparateCopies

MOST_FRAMES = 10_000
_FASTEST_FRAME_MS = 20  # browsers slow down a GIF that asks for less


def evaluate(
    run: PathLike | Run | Policy,
    *,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    horizon: int | None = None,
    env_args: dict[str, Any] | None = None,
    network: NetworkSource = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score a run's policy on the real environment, greedy and sampled, with 95% intervals.

    Args:
        run: A run's folder, a `Run` or a `Policy`.
        env: The run's own unless given. An environment of your own must be named again, because
            opening a run never runs code that it names.
        episodes: For each of the two scores.
        seed: Fixes the start states and the sampled actions.
        horizon: The run's own unless given.
        env_args: The run's own unless given.
        network: The network of your own that the run was trained with, if it had one.
        progress: Called with the episodes done, their number and a note.
    """
    episodes, seed = check_count("episodes", episodes, 1, 10**6), check_count("seed", seed, 0)
    policy, task = _reunite(run, env, horizon, env_args, network)
    return score(policy, task, episodes, seed, progress)


@dataclass(frozen=True, repr=False)
class Recording(Result):
    """What `watch` recorded."""

    out: Path
    """The GIF."""
    steps: int
    """The steps that it shows."""
    episode_return: float
    """The sum of their rewards."""
    finished: bool
    """False if the episode was still going at the last frame."""

    def summary(self) -> str:
        extent = "one episode" if self.finished else "the start of an episode"
        return f"{self.out}: {extent}, {self.steps:,} steps, return {self.episode_return:.5g}"

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def watch(
    run: PathLike | Run | Policy,
    *,
    out: PathLike,
    env: Any = None,
    steps: int = 1000,
    seed: int = 0,
    env_args: dict[str, Any] | None = None,
    network: NetworkSource = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Recording:
    """Save one greedy episode, or its first `steps` steps, as a GIF.

    Args:
        run: A run's folder, a `Run` or a `Policy`.
        out: The .gif file to write.
        env: As for `evaluate`. It needs the render mode rgb_array.
        steps: The most to record.
        seed: Fixes the start state.
        env_args: As for `evaluate`.
        network: As for `evaluate`.
        overwrite: Replace `out` if it exists.
        progress: Called with the steps done, their number and a note.
    """
    from PIL import Image

    steps, seed = check_count("steps", steps, 1, MOST_FRAMES), check_count("seed", seed, 0)
    path = check_writable(out, overwrite)
    if path.suffix.lower() != ".gif":
        raise InputError(f"out must end in .gif, not {path.name!r}.")
    policy, task = _reunite(run, env, None, env_args, network)
    with closing(task.make()) as probe:
        if not isinstance(probe, gymnasium.Env) or "rgb_array" not in probe.metadata.get(
            "render_modes", ()
        ):
            raise InputError(
                f"{task.origin.name} is not one environment with render mode rgb_array."
            )
    copies = SeparateCopies(lambda: task.make(render_mode="rgb_array"), task.spaces, 1)
    rewards: list[float] = []
    ended: list[int] = []

    def frames(env: gymnasium.Env) -> Iterator[Image.Image]:
        copies.start([seed])
        player = policy.player(1)
        while True:
            picture: Any = env.render()
            yield Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE)
            if ended or len(rewards) == steps:
                return
            progress(len(rewards), min(steps, task.limit or steps), "recording")
            step = copies.step([0], player.act(*copies.columns()).actions)
            rewards.extend(step.rewards)
            ended.extend(step.ended)

    with copies.envs[0] as drawn, atomic_path(path) as scratch:
        duration = max(_FASTEST_FRAME_MS, 1000 / (drawn.metadata.get("render_fps") or 30))
        pictures = frames(drawn)
        next(pictures).save(
            scratch,
            save_all=True,
            append_images=pictures,
            duration=duration,
            loop=0,
            optimize=False,
        )
    return Recording(path, len(rewards), sum(rewards), bool(ended))


def _reunite(
    run: PathLike | Run | Policy,
    env: Any,
    horizon: int | None,
    env_args: dict[str, Any] | None,
    network: NetworkSource,
) -> tuple[Policy, Task]:
    policy = find_policy(run, network)
    origin = policy.origin
    if env is None and not origin.portable:
        raise InputError(
            f"This run was trained on code of your own ({origin.name}); name it again with --env "
            "(env= in Python)."
        )
    changes = checked({"env_args": env_args, "horizon": horizon})
    task = find_task(origin.name if env is None else env, checked(vars(policy.settings) | changes))
    models = {origin.model, task.origin.model} - {None}
    if task.spaces != policy.agent.spaces or len(models) > 1:
        raise InputError(
            f"{task.origin.name} has other spaces than {origin.name}, which this policy is for."
        )
    return policy, task
