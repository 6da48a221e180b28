"""`upslope bandit` and its subcommands."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

import upslope
from upslope.cli.common import Output, PlottedOutput, comma_list
from upslope.core.errors import InputError
from upslope.core.result import Result

bandit = App(name="bandit", help="Choose among arms from feedback alone.")

Names = Annotated[tuple[str, ...], comma_list(str)]
OptionalNames = Annotated[tuple[str, ...] | None, comma_list(str)]
Numbers = Annotated[tuple[float, ...] | None, comma_list(float)]


@dataclass(frozen=True, repr=False)
class _Receipt(Result):
    text: str
    fields: dict[str, Any]

    def summary(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        return self.fields


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Options of any rule."""

    epsilon: float | None = None
    """The share of decisions spread evenly over the arms (0.1 for epsilon-greedy, else 0)."""
    half_life: float | None = None
    """Forget: a reward counts half after this many decisions."""


NO_TUNING = Tuning()


@bandit.command(sort_key=0)
def new(
    file: Path,
    *,
    arms: Names,
    rule: str = "auto",
    seed: int | None = None,
    reward_range: Numbers = None,
    expire_after: float | None = None,
    expire_reward: float = 0.0,
    tuning: Tuning = NO_TUNING,
    output: Output = Output(),
) -> None:
    """Make a durable bandit.

    Args:
        file: The SQLite file to create.
        arms: The arms' names, as a,b,c.
        rule: auto, ucb, kl-ucb, thompson, exp3, epsilon-greedy, linucb, linear-thompson or
            squarecb.
        seed: Fixes the random draws.
        reward_range: The least and greatest reward, as low,high.
        expire_after: Seconds after which a decision without a reward gets --expire-reward.
        expire_reward: What silence is worth.
    """
    if file.exists() and file.stat().st_size:  # one that was interrupted leaves an empty file
        raise InputError(f"{file} exists; choose another name, or remove it.")
    with upslope.Bandit(
        arms,
        rule,
        path=file,
        seed=seed,
        reward_range=reward_range,  # type: ignore[arg-type]
        expire_after=expire_after,
        expire_reward=expire_reward,
        **vars(tuning),
    ) as made:
        output.run(lambda _: made.status())


@bandit.command(sort_key=1)
def choose(
    file: Path, *, context: str | None = None, arms: OptionalNames = None, output: Output = Output()
) -> None:
    """Make a decision, and print its id and arm.

    Args:
        file: The bandit.
        context: What is known, as a JSON object or array.
        arms: Choose among these only, as a,b.
    """
    try:
        known = None if context is None else json.loads(context)
    except (ValueError, RecursionError) as error:
        raise InputError(f'--context must be JSON, such as {{"age": 40}}: {error}.') from error
    with upslope.Bandit.open(file) as live:
        decision = live.choose(known, arms=arms and _arms(live, arms))
    chance = "" if decision.probability is None else f" (probability {decision.probability:.3g})"
    text = f"Decision {decision.id}: {decision.arm}{chance}"
    output.run(lambda _: _Receipt(text, decision._asdict()))


@bandit.command(sort_key=2)
def reward(file: Path, id: int, value: float, *, output: Output = Output()) -> None:
    """Report what a decision earned.

    Args:
        file: The bandit.
        id: The id that choose printed.
        value: The reward; higher is better.
    """
    with upslope.Bandit.open(file) as live:
        live.reward(id, value)
    output.run(lambda _: _Receipt(f"Decision {id} earned {value:g}.", {"id": id, "reward": value}))


@bandit.command(sort_key=3)
def status(file: Path, *, output: PlottedOutput = PlottedOutput()) -> None:
    """Show each arm's estimate and interval, and whether one is the best.

    Args:
        file: The bandit.
    """
    with upslope.Bandit.open(file) as live:
        output.run(lambda _: live.status())


@bandit.command(sort_key=4)
def add_arm(file: Path, name: str, *, output: Output = Output()) -> None:
    """Add an arm, or bring back a retired one.

    Args:
        file: The bandit.
        name: The arm.
    """
    with upslope.Bandit.open(file) as live:
        live.add_arm(*_arms(live, [name]))
        output.run(lambda _: live.status())


@bandit.command(sort_key=5)
def retire_arm(file: Path, name: str, *, output: Output = Output()) -> None:
    """Stop choosing an arm.

    Args:
        file: The bandit.
        name: The arm.
    """
    with upslope.Bandit.open(file) as live:
        live.retire_arm(*_arms(live, [name]))
        output.run(lambda _: live.status())


@bandit.command(sort_key=6)
def simulate(
    *,
    means: Numbers = None,
    rule: OptionalNames = None,
    steps: int = 10_000,
    seeds: int = 50,
    seed: int = 0,
    noise: float | None = None,
    out: Path | None = None,
    tuning: Tuning = NO_TUNING,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Compare the rules' regret on arms with known means.

    Args:
        means: Each arm's mean reward, as 0.9,0.8. By default, four places for lunch.
        rule: Any of auto, ucb, kl-ucb, thompson, exp3, epsilon-greedy, as a,b. By default, all.
        steps: Decisions in each run.
        seeds: Runs of each rule.
        seed: Fixes the random draws.
        noise: Make rewards normal with this standard deviation, and not 0 or 1.
        out: A folder to save the regrets in, for `report`.
    """
    output.run(
        lambda progress: upslope.bandits.simulate(
            means,
            rule,
            steps=steps,
            seeds=seeds,
            seed=seed,
            noise=noise,
            out=out,
            overwrite=output.overwrite,
            progress=progress,
            **vars(tuning),
        )
    )


@bandit.command(sort_key=7)
def replay(
    table: Path | None = None,
    *,
    label: str | None = None,
    rule: str = "auto",
    ignore: Names = (),
    steps: int | None = None,
    in_order: bool = False,
    seed: int = 0,
    tuning: Tuning = NO_TUNING,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Run a labelled table as a contextual bandit that is told only right or wrong.

    Args:
        table: A CSV, TSV, Parquet or Arrow file. By default, generated patients.
        label: The column of classes, which become the arms.
        rule: auto, linucb, linear-thompson, squarecb or epsilon-greedy.
        ignore: Columns to keep out of the context, as a,b.
        steps: Use at most this many rows.
        in_order: Do not shuffle the rows.
        seed: Fixes the shuffle and the random draws.
    """
    output.run(
        lambda progress: upslope.bandits.replay(
            table,
            label,
            rule=rule,
            ignore=ignore,
            steps=steps,
            in_order=in_order,
            seed=seed,
            progress=progress,
            **vars(tuning),
        )
    )


@bandit.command(sort_key=8)
def estimate(
    log: Path,
    *,
    action: OptionalNames = None,
    reward: str | None = None,
    probability: str | None = None,
    policy: str = "uniform",
    minimize: bool = False,
    context: OptionalNames = None,
    ignore: Names = (),
    seed: int = 0,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Estimate what another policy would have earned.

    Args:
        log: A table, oldest row first; or a bandit's file, which needs no column names.
        action: The column of the action taken, or several as a,b.
        reward: The column of its reward.
        probability: The column of the probability that it had, or one number for all rows.
        policy: uniform, learn, or an arm to take always.
        minimize: Rewards are costs, so learn seeks the least.
        context: Columns known before each decision, as a,b. By default learn gets all the others.
        ignore: Columns to keep out of the context, as a,b.
        seed: For shuffling a log whose order says nothing.
    """
    chance: str | float | None = probability
    with suppress(ValueError):
        chance = probability and float(probability)
    output.run(
        lambda progress: upslope.bandits.estimate(
            log,
            action,
            reward,
            chance,
            policy,
            minimize=minimize,
            context=context,
            ignore=ignore,
            seed=seed,
            progress=progress,
        )
    )


def _arms(live: Any, typed: Sequence[str]) -> list[Any]:
    """A bandit made in Python may name its arms by numbers."""
    by_text = {str(arm): arm for arm in live.status().arms}
    return [by_text.get(name, name) for name in typed]
