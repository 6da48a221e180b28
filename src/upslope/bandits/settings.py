"""What is fixed when a bandit is made."""

from dataclasses import dataclass

from upslope.bandits.rules import RULES
from upslope.core.errors import InputError, check_choice, check_count, check_number
from upslope.online.cleaning import LARGEST

MOST_ARMS = 100_000


@dataclass(frozen=True)
class Settings:
    """The options of `Bandit`, checked and with their defaults filled in."""

    rule: str
    seed: int
    reward_range: tuple[float, float] | None
    epsilon: float
    half_life: float | None
    expire_after: float | None
    expire_reward: float

    @classmethod
    def checked(
        cls,
        rule: str,
        seed: int,
        reward_range: tuple[float, float] | None = None,
        epsilon: float | None = None,
        half_life: float | None = None,
        expire_after: float | None = None,
        expire_reward: float = 0.0,
    ) -> "Settings":
        """Take the options as `Bandit` does."""
        check_choice("rule", rule, RULES)
        if reward_range is not None:
            reward_range = _checked_range(reward_range)
        elif RULES[rule].needs_range:
            reward_range = (0.0, 1.0)
        if epsilon is None:
            epsilon = 0.1 if rule == "epsilon-greedy" else 0.0
        if expire_after is not None:
            expire_after = check_number("expire_after", expire_after, 0)
            limits = reward_range or (-LARGEST, LARGEST)
            expire_reward = check_number("expire_reward", expire_reward, *limits)
        elif expire_reward != 0:
            raise InputError("expire_reward needs expire_after, the seconds to wait for a reward.")
        return cls(
            rule,
            check_count("seed", seed, 0, 2**63 - 1),
            reward_range,
            check_number("epsilon", epsilon, 0, 1),
            None if half_life is None else check_number("half_life", half_life, 1, 1e12),
            expire_after,
            float(expire_reward),
        )


def _checked_range(limits: tuple[float, float]) -> tuple[float, float]:
    if hasattr(limits, "__len__") and len(limits) == 2:
        low, high = (check_number("reward_range", end, -LARGEST, LARGEST) for end in limits)
        if low < high:
            return low, high
    raise InputError(f"reward_range must be a low and a higher number, not {limits!r}.")
