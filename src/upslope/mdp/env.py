"""Models as Gymnasium environments, and tabular environments as models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete

from upslope.core.errors import InputError
from upslope.mdp.building import from_episodic_outcomes
from upslope.mdp.model import MDP, Grid
from upslope.mdp.simulation import Simulator
from upslope.mdp.sources import BUILT_IN

GRID_MOVES = {
    "FrozenLakeEnv": [(0, -1), (1, 0), (0, 1), (-1, 0)],
    "CliffWalkingEnv": [(-1, 0), (0, 1), (1, 0), (0, -1)],
}
"""What the actions of Gymnasium's grids mean, for drawing them."""


class ModelEnv(gymnasium.Env):
    """Observations and actions are positions in `mdp.states` and `mdp.actions`.

    An episode terminates in a terminal state, and is truncated at the model's horizon.
    `info["action_mask"]` marks the allowed actions. Gymnasium requires every action to work, so
    one that is not allowed acts as the state's first; staying put instead could be a free wait.
    """

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self.observation_space = Discrete(mdp.n_states)
        self.action_space = Discrete(mdp.n_actions)
        self.spec = EnvSpec("UpslopeModel-v0", f"{__name__}:ModelEnv", kwargs={"mdp": mdp})
        self._simulator = Simulator(mdp)
        self._state: int | None = None
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Begin an episode in a state that is drawn from the start distribution."""
        super().reset(seed=seed)
        self._state, self._steps = self._simulator.start(self.np_random), 0
        return self._state, self._info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take an action, and draw one of its outcomes."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if not 0 <= action < self.mdp.n_actions or action != int(action):
            raise InputError(f"Actions are 0 to {self.mdp.n_actions - 1}, not {action!r}.")
        reward, mask = 0.0, self.mdp.allowed[self._state]
        if not self.mdp.terminal[self._state]:
            taken = int(action) if mask[int(action)] else int(mask.argmax())
            self._state, reward = self._simulator.step(self._state, taken, self.np_random)
        self._steps += 1
        terminated = bool(self.mdp.terminal[self._state])
        truncated = self.mdp.horizon is not None and self._steps >= self.mdp.horizon
        return self._state, reward, terminated, truncated and not terminated, self._info()

    def action_masks(self) -> np.ndarray:
        """The allowed actions; all of them in a terminal state, where none has any effect."""
        return self.mdp.allowed[self._state] | self.mdp.terminal[self._state]

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().view(np.int8), "step": self._steps}


def from_env(env: gymnasium.Env | str) -> MDP:
    """Read the table `P[state][action] = [(probability, next_state, reward, terminated), ...]`."""
    if isinstance(env, str):
        try:
            made = gymnasium.make(env)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(
                f"{env!r} is not a file, a built-in model ({', '.join(BUILT_IN)}) or a Gymnasium "
                f"id. {error}"
            ) from error
        with made:
            return from_env(made)
    core: Any = env
    while isinstance(core, gymnasium.Wrapper):
        if isinstance(core, gymnasium.RewardWrapper | gymnasium.ActionWrapper):
            raise InputError(
                f"The transition table does not reflect the wrapper {type(core).__name__}; "
                "pass env.unwrapped to solve the environment without it."
            )
        core = core.env
    if isinstance(core, ModelEnv):
        return core.mdp
    name = core.spec.id if getattr(core, "spec", None) else type(core).__name__
    if not hasattr(core, "P") or not isinstance(core.observation_space, Discrete):
        raise InputError(
            f"{name} has no transition table P to solve; `upslope train` can learn it."
        )
    if getattr(core, "fickle_passenger", False):
        raise InputError(f"The table of {name} leaves out its fickle passenger.")
    states, actions = (
        range(int(space.start), int(space.start + space.n))
        for space in (core.observation_space, core.action_space)
    )
    try:
        outcomes = [
            (states.index(state), actions.index(action), states.index(int(successor)), p, r, ended)
            for state, offered in _items(core.P)
            for action, listed in _items(offered)
            for p, successor, r, ended in listed
        ]
        *columns, ended = map(np.array, zip(*outcomes, strict=True))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}.P[state][action] must list (probability, next_state, reward, terminated), "
            f"within its spaces: {error}."
        ) from error
    start = getattr(core, "initial_state_distrib", None)
    may_start = np.ones(len(states), np.bool_) if start is None else np.asarray(start) > 0
    mdp = from_episodic_outcomes(states, actions, may_start, *columns, ended.astype(np.bool_))
    shape = np.shape(core.desc) if hasattr(core, "nrow") else getattr(core, "shape", ())
    if type(core).__name__ in GRID_MOVES and np.prod(shape) == len(states):
        cells = np.arange(len(states)).reshape(shape)
        mdp = replace(mdp, grid=Grid(cells, GRID_MOVES[type(core).__name__]))
    if start is None:
        return mdp
    return mdp.with_details(start=np.pad(start, (0, mdp.n_states - len(states))))


def _items(table: Any) -> Any:
    return table.items() if isinstance(table, Mapping) else enumerate(table)
