"""`upslope solve`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from upslope.cli.common import PlottedOutput
from upslope.core.errors import InputError
from upslope.core.result import Progress, Result


def solve(
    model: str,
    /,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    minimize: bool = False,
    tol: float | None = None,
    start: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    method: Literal["auto", "value-iteration", "policy-iteration"] = "auto",
    policy: str | None = None,
    monte_carlo: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    output: PlottedOutput = PlottedOutput(),
) -> None:
    """Solve a known MDP, or score a policy on it, with a proven error bound.

    Args:
        model: A built-in name (star-grid, river-swim, inventory, deep-sea, shooter), a table of
            state,action,next_state,probability,reward, an .npz, a text map, or a Gymnasium id.
        gamma: The discount. 1 sums rewards until termination.
        horizon: Stop after this many steps.
        average: Optimise the long-run reward per step.
        minimize: Read rewards as costs.
        tol: Prove this error, or fail. Without it, 1e-6 or as near as doubles allow.
        start: The state from which the start value is taken.
        method: Auto chooses from the model; the others are the textbook methods.
        policy: Score this policy, which is a file, the folder of a saved run, or "uniform".
        monte_carlo: Also estimate the start value from this many simulated episodes.
        seed: For --monte-carlo.
        out: Write every state's value and action as a table (.csv, .tsv, .parquet or .arrow).
    """

    def work(progress: Progress) -> Result:
        from upslope.mdp import open_model, solving
        from upslope.mdp.criterion import choose_criterion

        mdp = open_model(model)
        scored: Any = policy
        if policy not in (None, "uniform") and Path(scored).is_dir():
            from upslope.deep.model_runs import policy_table

            steps = choose_criterion(mdp, gamma, horizon, average).horizon
            scored = policy_table(Path(scored), mdp, steps)
        return solving.solve(
            mdp,
            gamma,
            horizon=horizon,
            average=average,
            minimize=minimize,
            tol=tol,
            start=start,
            method=method,
            policy=scored,
            monte_carlo=monte_carlo,
            seed=seed,
            out=out,
            overwrite=output.overwrite,
            progress=progress,
        )

    if out is not None and out.suffix.lower() == ".json":
        raise InputError("--out writes a table; for JSON, use --json and redirect it to a file.")
    output.run(work)
