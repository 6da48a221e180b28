"""`upslope.train`: from a user's arguments to a finished run."""

import warnings
from contextlib import ExitStack
from typing import Any

from upslope.core.archive import Archive
from upslope.core.errors import InputError, UpslopeError
from upslope.core.files import PathLike
from upslope.core.result import Progress, no_progress
from upslope.deep.agent import Agent
from upslope.deep.folder import NetworkSource, RunFolder, find_network, saved_agent
from upslope.deep.policy import Origin
from upslope.deep.run import Run
from upslope.deep.runtime import choose_compile_cache
from upslope.deep.scoring import score
from upslope.deep.settings import Settings, checked, choose_settings
from upslope.deep.task import Task, find_task
from upslope.deep.trainer import Callback, Trainer

FREE_ON_RESUME = ("steps", "stop_at", "lr", "episodes", "horizon", "workers")


def train(
    env: Any,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    network: NetworkSource = None,
    callback: Callback | None = None,
    tensorboard: bool = False,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run:
    """Learn a policy for a simulator by policy gradient.

    Args:
        env: A Gymnasium id, "file.py:callable", a callable that returns an environment, an
            environment to copy, or a known model.
        out: The folder to save the run in. With None, nothing is written.
        resume: Continue the run in `out`, with its own settings. `steps` is the total.
        network: `network(inputs, outputs, key)` returns an Equinox module for one feature
            vector. It is called for the actor and again for the critic.
        callback: Called with the `Metrics` of each update. Returning True stops the run there.
        tensorboard: Also write the metrics to `out` as TensorBoard events.
        progress: Called with the steps done, the total and a note.
        **settings: Any field of `upslope.Settings`: `algo`, `steps`, `seed`, `lr` and so on.

    Raises:
        InputError: The arguments or the environment cannot be used.
        UpslopeError: The environment gave a NaN, or the loss diverged. The last good state is
            saved in `out`, and is the error's `policy` attribute.
    """
    choose_compile_cache()
    if resume and out is None:
        raise InputError("resume needs out, the folder of the run to continue.")
    if tensorboard and out is None:
        raise InputError("tensorboard needs out, the folder to write to.")
    folder = None if out is None else RunFolder(out, tensorboard)
    with ExitStack() as stack:
        saved = None
        if folder and resume and folder.checkpoint.exists():
            stack.enter_context(folder.locked())
            saved = folder.read()
            settings = _resumed_settings(saved, checked(settings))
        elif folder:
            folder.check_unused()
        given = checked(settings)
        task = find_task(env, given, for_training=True)
        image = task.spaces.observations.image
        chosen = choose_settings(given | task.settings, min(image.grid[:2]) if image else 0)
        if saved:
            agent = saved_agent(saved, network)
            _check_same_task(saved, agent, task)
        else:
            agent = Agent.build(task.spaces, chosen, find_network(network))
        trainer = Trainer(task, agent, chosen, folder, _header(task, chosen, network is not None))
        if saved:
            trainer.restore(saved.arrays)
        elif folder:
            stack.enter_context(folder.locked())
            folder.check_unused()  # again, now that no other run can start here
        return _finish(trainer, folder, callback, progress)


def _finish(
    trainer: Trainer, folder: RunFolder | None, callback: Callback | None, progress: Progress
) -> Run:
    settings = trainer.settings
    try:
        trainer.run(callback, progress)
        policy = trainer.policy
        evaluation = score(policy, trainer.task, settings.episodes, settings.seed, progress)
    except (InputError, UpslopeError, KeyboardInterrupt) as error:
        error.policy = trainer.policy  # type: ignore[union-attr]
        if folder:
            steps = int(trainer.snapshot.tally.steps)
            kept = f"Step {steps:,} is saved in {folder.path}; --resume continues from it."
            error.args = (f"{str(error) or 'Interrupted.'}\n{kept}",)
        raise
    tally = trainer.snapshot.tally
    if tally.no_signal:
        mend = "more steps" if settings.curious else "--curious (curious=True in Python)"
        warnings.warn(
            f"No reward signal: all {int(tally.episodes):,} training episodes returned "
            f"{tally.extremes[0]:g}. If rewards are sparse, try {mend}.",
            stacklevel=3,
        )
    return Run(
        policy,
        evaluation,
        settings,
        int(tally.steps),
        float(tally.seconds),
        tuple(trainer.history.rows),
        compiled=trainer.task.compiled is not None,
        out=folder.path if folder else None,
    )


def _header(task: Task, settings: Settings, own_network: bool) -> dict[str, Any]:
    return {
        "env": vars(task.origin),
        "settings": settings.to_dict(),
        "spaces": task.spaces.to_dict(),
        "own_network": own_network,
    }


def _resumed_settings(saved: Archive, given: dict[str, Any]) -> dict[str, Any]:
    before = saved.header["settings"]
    for name, value in Settings(**given).to_dict().items():
        if name in given and name not in FREE_ON_RESUME and value != before[name]:
            raise InputError(
                f"This run has {name}={before[name]!r}, not {value!r}. On resuming, only "
                f"{', '.join(FREE_ON_RESUME)} can change."
            )
    return before | given


def _check_same_task(saved: Archive, agent: Agent, task: Task) -> None:
    before, now = Origin(**saved.header["env"]), task.origin
    # Files and callables move, so only ids are held to their names.
    renamed = before.name != now.name and not (before.own_code or now.own_code or now.model)
    if renamed or before.model != now.model or agent.spaces != task.spaces:
        raise InputError(f"This run was trained on {before.name}, and {now.name} differs from it.")
