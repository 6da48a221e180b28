"""What a call optimises, from its arguments and the model's own settings."""

from dataclasses import dataclass

from upslope.core.errors import InputError
from upslope.mdp.model import MDP


@dataclass(frozen=True)
class Criterion:
    """What is being summed, and which way is better."""

    gamma: float
    """The discount."""
    horizon: int | None
    """The number of steps, or None for no end."""
    average: bool
    """Whether it is the long-run reward per step."""
    minimize: bool
    """Whether rewards are costs."""

    def __str__(self) -> str:
        kind = "cost" if self.minimize else "reward"
        if self.average:
            return f"average {kind} per step"
        if self.horizon is not None:
            return f"{kind} over {self.horizon:,} steps, gamma {self.gamma:.15g}"
        if self.gamma == 1:
            return f"{kind} until termination"
        return f"{kind}, gamma {self.gamma:.15g}"


def choose_criterion(
    mdp: MDP,
    gamma: float | None,
    horizon: int | None,
    average: bool = False,
    minimize: bool = False,
) -> Criterion:
    """γ comes from the caller or the model, or is 1 with a horizon; it is never guessed."""
    if average:
        if horizon is not None or gamma not in (None, 1):
            raise InputError(
                "The average reward has no gamma and no horizon; give one of the three."
            )
        return Criterion(1.0, None, True, minimize)
    given = mdp.with_details(gamma=gamma, horizon=horizon)
    horizon = None if gamma is not None and horizon is None else given.horizon
    if given.gamma is None and horizon is None:
        raise InputError(
            "This model has no discount of its own; give --gamma (1 sums until termination), "
            "--horizon or --average."
        )
    return Criterion(1.0 if given.gamma is None else given.gamma, horizon, False, minimize)


def check_direction(mdp: MDP, minimize: bool) -> None:
    """Refuse to maximise what the model's source called costs."""
    if mdp.has_costs and not minimize:
        raise InputError("This model's table lists costs; pass --minimize, or call them rewards.")
