"""Atari games on ALE's own vector environment, which stacks four grey 84 x 84 frames."""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np

from upslope.core.errors import InputError, import_extra
from upslope.envs.copies import Step
from upslope.envs.vector import VectorCopies

PREFIX = "ALE/"
FRAMES_PER_STEP = 4
LONGEST_GAME = 27_000


def make_games(name: str, count: int, env_args: dict[str, Any], horizon: int | None) -> Any:
    """Whole games with their true scores, and with the sticky actions that the id stands for."""
    import_extra("ale_py", "atari")
    from ale_py.vector_env import AtariVectorEnv

    try:
        registered = gymnasium.spec(name).kwargs
        settings = {
            "repeat_action_probability": registered["repeat_action_probability"],
            "max_num_frames_per_episode": FRAMES_PER_STEP * (horizon or LONGEST_GAME),
            "reward_clipping": False,
            "autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP,
        }
        for flag in ("episodic_life", "life_loss_info", "reward_clipping", "batch_size"):
            if env_args.get(flag):
                raise InputError(f"{flag} would falsify the games' scores; leave it out.")
        return AtariVectorEnv(registered["game"], count, **settings | env_args)
    except (gymnasium.error.Error, TypeError) as error:
        raise InputError(f"Cannot make the environment {name!r}: {error}") from error


class Games(VectorCopies):
    """A lost life ends the credit of earlier actions, and neither the game nor its score.

    Otherwise dying would cost nothing until the last life, far beyond the discount's reach.
    """

    def step(self, indices: Sequence[int], actions: np.ndarray) -> Step:
        lives = self.info["lives"].copy()
        step = super().step(indices, actions)
        lost = (self.info["lives"] < lives)[list(indices)]
        return step._replace(terminated=(lost | step.terminated).tolist())


class WatchedGame(gymnasium.Env):
    """One game that can be drawn. ALE's vector environment cannot, so a second one, with the
    same seed and actions, keeps its frames in colour and at full size."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 15}  # type: ignore[misc]

    def __init__(self, name: str, env_args: dict[str, Any], horizon: int | None) -> None:
        screen = {"grayscale": False, "img_height": 210, "img_width": 160, "stack_num": 1}
        self._played, self._shown = (
            make_games(name, 1, env_args | more, horizon) for more in ({}, screen)
        )
        self.observation_space = self._played.single_observation_space
        self.action_space = self._played.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._screen = self._shown.reset(seed=seed)[0]
        return self._played.reset(seed=seed)[0][0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        screen, *_, info = self._shown.step(np.array([action]))
        self._screen = info.get("final_obs", screen)
        observation, reward, terminated, truncated, _ = self._played.step(np.array([action]))
        return observation[0], reward[0], terminated[0], truncated[0], {}

    def render(self) -> Any:
        return self._screen[0, 0]
