"""The trainer's settings. PPO, A2C and REINFORCE are presets of this one class."""

import difflib
import json
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

from upslope.core.errors import InputError, check_choice, check_count, check_number

if TYPE_CHECKING:
    from upslope.envs.spaces import Spaces

Algo = Literal["ppo", "a2c", "reinforce"]
Credit = Literal["total", "immediate", "to-go", "advantage"]
Baseline = Literal["none", "mean", "value"]
Cnn = Literal["small", "nature"]

_NOT_SAVED = "<not saved: JSON cannot hold it>"
MOST_STEPS = 2_000_000_000  # the compiled loop counts them in 32 bits
LONG_RUN = 1_000_000
MOST_SEEDS = 10_000
DOCUMENT_VERSION = 1  # of a run's settings.json and scores.json


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each is a keyword of `train` and a flag of the command. The defaults are PPO's."""

    algo: Algo = "ppo"
    """The preset. A2C takes one step per batch; REINFORCE does so on whole episodes."""
    steps: int = 200_000
    """Environment steps to train for, over all copies."""
    stop_at: float | None = None
    """Stop once the greedy policy's whole interval is this good or better."""
    seed: int = 0
    """The same seed on the same machine gives the same run."""
    envs: int = 8
    """Copies of the environment. On whole episodes, the episodes in a batch."""
    rollout: int = 128
    """Steps of each copy in a batch."""
    epochs: int = 8
    """Passes over each batch (PPO)."""
    minibatch: int = 256
    """Samples in each gradient step (PPO)."""
    lr: float = 6e-4
    """The first learning rate; it falls to zero. A separate critic's is 6 times it."""
    gamma: float = 0.99
    """Discount. A model's own is used if it has one."""
    gae_lambda: float = 0.97
    """How far advantages trust rewards (1) over the learned value (0)."""
    clip: float = 0.2
    """How far an action's probability may move on one batch, as a ratio."""
    entropy: float = 0.01
    """Weight of the reward for keeping discrete actions open; it falls to zero over the run."""
    hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers, in the actor and in the critic."""
    cnn: Cnn = "small"
    """The convolutions for screen-sized images; nature is about three times the work."""
    recurrent: bool = False
    """Let the policy remember earlier observations of the episode."""
    credit: Credit = "advantage"
    """The rewards that an action answers for. All but advantage run on whole episodes."""
    baseline: Baseline | None = None
    """What is subtracted from the credit; mean unless given. Advantage takes none."""
    curious: bool = False
    """For sparse rewards: also seek unfamiliar observations, in the first half of the run."""
    clip_rewards: bool = False
    """Learn from the signs of rewards, as is usual in Atari. Returns and values stay true."""
    minimize: bool = False
    """Rewards are costs: seek the lowest return."""
    horizon: int | None = None
    """Cut episodes off after this many steps. On a model, they truly end there."""
    env_args: dict[str, Any] = field(default_factory=dict)
    """Keywords for the environment, as a JSON object."""
    compiled: bool = True
    """Train on the environment's compiled twin, if it has one."""
    workers: int | None = None
    """Processes that step a Python environment; unless given, one per core if it is slow."""
    episodes: int | None = None
    """Episodes that score the final policy; 20 to 200, by their length, unless given."""

    @property
    def whole_episodes(self) -> bool:
        return self.algo == "reinforce" or self.credit != "advantage"

    def to_dict(self) -> dict[str, Any]:
        """As JSON has it. A keyword for the environment that JSON cannot hold becomes a marker."""
        return json.loads(json.dumps(vars(self), default=_as_json))


def _as_json(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else _NOT_SAVED


PRESETS: dict[str, dict[str, Any]] = {
    "ppo": {},
    "a2c": {"rollout": 32, "epochs": 1, "lr": 1.5e-3, "entropy": 0.04},
    "reinforce": {"epochs": 1, "lr": 2.5e-3, "credit": "to-go", "entropy": 0.0},
}

_COUNTS = {
    "steps": (1, MOST_STEPS),
    "seed": (0, 2**63),
    "envs": (1, 100_000),
    "rollout": (1, 1_000_000),
    "epochs": (1, 1000),
    "minibatch": (1, 100_000_000),
    "horizon": (1, 100_000_000),
    "workers": (1, 1024),
    "episodes": (0, 1_000_000),
}
_NUMBERS: dict[str, tuple[float, ...]] = {
    "stop_at": (),
    "lr": (0, 1e30),
    "gamma": (0, 1),
    "gae_lambda": (0, 1),
    "clip": (0,),
    "entropy": (0,),
}
_SWITCHES = [setting.name for setting in fields(Settings) if setting.type is bool]


def choose_settings(given: dict[str, Any], spaces: "Spaces | None" = None) -> Settings:
    """The preset for `algo` and for the kind of task, changed by what was given, and checked."""
    given = checked(given)
    preset = PRESETS[given.get("algo", "ppo")] | _task_preset(Settings(**given), spaces)
    settings = Settings(**preset | given)
    if settings.algo != "ppo":
        for name, allowed in (("epochs", 1), ("minibatch", Settings.minibatch)):
            if getattr(settings, name) != allowed:
                raise InputError(
                    f"{settings.algo} takes one step on each whole batch; {name} is for ppo."
                )
    if settings.whole_episodes and settings.rollout != preset.get("rollout", Settings.rollout):
        raise InputError("A batch is one whole episode per copy here; set envs, not rollout.")
    if settings.credit == "advantage":
        if settings.baseline not in (None, "value"):
            raise InputError(
                "Advantage credit has the learned value built in and takes no other baseline; "
                "choose credit total, immediate or to-go."
            )
        return replace(settings, baseline="value")
    if settings.envs == 1 and settings.baseline == "mean":
        raise InputError("The mean baseline comes from the other episodes; envs must be 2 or more.")
    return replace(
        settings, baseline=settings.baseline or ("mean" if settings.envs > 1 else "value")
    )


def _task_preset(given: Settings, spaces: "Spaces | None") -> dict[str, Any]:
    image = spaces and spaces.observations.image
    preset: dict[str, Any] = {}
    if image:
        wide = 512 if given.cnn == "nature" else 256
        preset = {"hidden": (128 if min(image.grid[:2]) < 36 else wide,)}
    elif given.recurrent:
        preset = {"hidden": (64,)}
    if given.algo != "ppo":
        return preset
    if preset:  # a shared network costs more per sample: more copies, and fewer epochs
        shared = {"envs": 16, "rollout": 64, "gae_lambda": 0.95}
        return preset | shared | ({"epochs": 3} if image else {"epochs": 4, "lr": 2e-3})
    # In a long run, noise limits a discrete policy before the number of updates does.
    long_run = spaces and not spaces.actions.low and given.steps >= LONG_RUN
    return {"envs": 32, "minibatch": 512} if long_run and not given.whole_episodes else {}


def checked(given: dict[str, Any]) -> dict[str, Any]:
    """The settings that are not None, each in its proper type."""
    names = [setting.name for setting in fields(Settings)]
    for name in given.keys() - names:
        near = difflib.get_close_matches(name, names, n=1)
        hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(names)}."
        raise InputError(f"There is no setting {name!r}; {hint}")
    return {name: _checked(name, value) for name, value in given.items() if value is not None}


def _checked(name: str, value: Any) -> Any:
    if name in _COUNTS:
        return check_count(name, value, *_COUNTS[name])
    if name in _NUMBERS:
        return check_number(name, value, *_NUMBERS[name])
    if name == "hidden":
        widths = value if isinstance(value, tuple | list) else [value]
        return tuple(check_count("Each hidden width", width) for width in widths)
    if choices := {"algo": Algo, "credit": Credit, "baseline": Baseline, "cnn": Cnn}.get(name):
        check_choice(name, value, get_args(choices))
    elif name == "env_args" and not isinstance(value, dict):
        raise InputError(f"env_args must be a JSON object (a dict), not {value!r}.")
    elif name == "env_args" and _NOT_SAVED in repr(value):
        raise InputError("This run's env_args could not be saved as JSON; give them again.")
    elif name in _SWITCHES and value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return value
