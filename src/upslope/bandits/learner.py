"""What a bandit has learned: its arms, their tallies and its model of contexts."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.bandits import rules, tallies, tiers
from upslope.bandits.settings import MOST_ARMS, Settings
from upslope.bandits.tallies import ALLOWED, CHANCE, LOSS, REAL_VALUED, SCORE, VARIANCE, WEIGHT
from upslope.core.errors import InputError
from upslope.online.cleaning import LARGEST, Example

if TYPE_CHECKING:
    from upslope.bandits.contexts import Predictor

Arm = str | int | float
Choice = tuple[int, float, np.ndarray | None, np.ndarray | None]
"""An arm's position, its chance, the context as a row and, for EXP3, the arms not on offer."""


def checked_arm(arm: object) -> Arm:
    """An arm's name as a plain value, which JSON gives back unchanged."""
    if isinstance(arm, bool):
        return arm
    if isinstance(arm, str) and arm.strip():
        return str(arm)
    if isinstance(arm, Real) and -LARGEST <= arm <= LARGEST:  # type: ignore[operator]
        return int(arm) if isinstance(arm, Integral) else float(arm)
    raise InputError(f"An arm is named by a string or a number, not by {arm!r}.")


def some_names(names: list[Arm]) -> str:
    """The first few arms, for a message."""
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")


class Learner:
    """Every method checks its input before it changes anything."""

    def __init__(self, names: Iterable[object], settings: Settings) -> None:
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise InputError(f"arms must be a list of names, such as ['a', 'b'], not {names!r}.")
        self.names: list[Arm] = []
        self._positions: dict[Any, int] = {}
        for name in names:
            self._register(self._checked_new(name))
        if not self.names:
            raise InputError("A bandit needs at least one arm.")
        self.settings, self.rule = settings, rules.RULES[settings.rule]
        self.decisions = 0
        self.arms, self.common = tallies.new_tallies(
            len(self.names), settings.reward_range or (0, 1), settings.epsilon, settings.half_life
        )
        self.predictor: Predictor | None = None
        self.needs_offers = self.rule.plain == rules.EXP3
        """Whether a `Choice` must say which arms were not on offer."""

    def add_arm(self, name: Arm) -> None:
        """Add an arm, or bring back a retired one."""
        if name in self._positions and not self.arms[ALLOWED, self._positions[name]]:
            self.arms[ALLOWED, self._positions[name]] = 1
            return
        self._checked_new(name)
        if self.predictor is not None:
            self.predictor.add_arm()
        self._register(name)
        self.arms = tallies.with_new_arm(self.arms, self.common)

    def retire_arm(self, name: Arm) -> None:
        """Take an arm off offer, and keep what it has learned."""
        position, allowed = self._position(name), self.arms[ALLOWED]
        if allowed.sum() == allowed[position]:
            raise InputError(f"{name!r} is the only arm in use; add another before retiring it.")
        allowed[position] = 0

    @contextmanager
    def limited_to(self, names: Iterable[object]) -> Iterator[None]:
        """Offer only these arms for a while."""
        allowed = self.arms[ALLOWED]
        listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        positions = [self._position(name) for name in listed]
        if not allowed[positions].any():
            raise InputError("arms must name at least one arm that is not retired.")
        in_use = allowed.copy()
        try:
            allowed[:] = 0
            allowed[positions] = in_use[positions]
            yield
        finally:
            allowed[:] = in_use

    def choose(self, context: Example | None) -> Choice:
        """Make the next decision."""
        rule, row = self.rule.plain, None
        arms, common = self.arms, self.common
        if self.settings.expire_after is not None:
            arms, common = self.with_silences()
        if context is not None or rule is None:
            rule, row = self.rule.contextual, self.row(context)
            self._predict(row, arms, common)
        self.decisions += 1
        arm, chance = tiers.run.choose(rule, arms, common, self.settings.seed, self.decisions)
        if arms is not self.arms:
            self.arms[CHANCE] = arms[CHANCE]
            tiers.run.count_decision(self.arms, self.common, arm)
        absent = np.flatnonzero(arms[ALLOWED] == 0) if self.needs_offers else None
        return arm, chance, row, absent

    def chances(self, choice: Choice) -> list[float | None]:
        """Every arm's chance in the choice just made; None for an arm that was not on offer."""
        arm, chance, *_ = choice
        chances = self.arms[CHANCE] if chance < 1 else 1.0 * (np.arange(len(self.names)) == arm)
        offers = zip(chances.tolist(), self.arms[ALLOWED].tolist(), strict=True)
        return [chance if allowed else None for chance, allowed in offers]

    def follow(self, arm: int, context: Example | None) -> None:
        """Count a decision that was made elsewhere."""
        self.row(context)
        self.decisions += 1
        tiers.run.count_decision(self.arms, self.common, arm)

    def learn(self, decision: int, choice: Choice, reward: float) -> None:
        """Take a decision's reward."""
        arm, chance, row, absent = choice
        age = self.decisions - decision
        loss = tiers.run.count_reward(self.arms, self.common, arm, reward, chance, age)
        if absent is not None and len(absent):
            self.arms[LOSS, absent] += loss  # or an arm would gain by being away
        if row is not None and self.predictor is not None:
            self.predictor.learn(row, arm, reward, decision, self.decisions)

    def row(self, context: Example | None) -> np.ndarray | None:
        """The context for the model, or None for a decision that goes without one."""
        if context is None and self.rule.plain is not None:
            return None
        predictor = self.predictor or self._new_predictor()
        row = predictor.row({} if context is None else context)
        self.predictor = predictor
        return row

    def with_silences(self) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the tallies in which each open decision has earned `expire_reward`.

        Clicks come at once and silences only when they expire, so the rewards at hand would
        flatter whichever arm was chosen lately.
        """
        arms, common = self.arms.copy(), self.common.copy()
        tiers.run.count_silences(arms, common, self.settings.expire_reward)
        return arms, common

    def _predict(self, row: np.ndarray | None, arms: np.ndarray, common: np.ndarray) -> None:
        assert self.predictor is not None and row is not None
        predictions = arms[SCORE : VARIANCE + 1]
        self.predictor.predict(row, predictions)
        if arms is not self.arms:
            silence = self.settings.expire_reward
            self.predictor.count_silences(predictions, self.arms[WEIGHT], arms[WEIGHT], silence)
        if self.rule.contextual == rules.MODEL_ODDS:
            top = None if common[REAL_VALUED] else 1.0
            self.predictor.turn_to_prospects(predictions, arms[WEIGHT], top)

    def _new_predictor(self) -> "Predictor":
        if self.rule.contextual is None:
            able = [name for name, rule in rules.RULES.items() if rule.contextual is not None]
            raise InputError(
                f"The rule {self.settings.rule} takes no context; these do: {', '.join(able)}."
            )
        from upslope.bandits.contexts import Predictor  # which loads Numba

        is_linear = self.rule.contextual != rules.MODEL_ODDS
        return Predictor(len(self.names), is_linear, self.settings.half_life)

    def _position(self, name: object) -> int:
        if isinstance(name, str | Real) and name in self._positions:
            return self._positions[name]
        raise InputError(f"There is no arm {name!r}; the arms are {some_names(self.names)}.")

    def _checked_new(self, name: object) -> Arm:
        arm = checked_arm(name)
        if arm in self._positions:
            raise InputError(f"There is already an arm {arm!r}; each needs its own name.")
        if len(self.names) == MOST_ARMS:
            raise InputError(f"A bandit has at most {MOST_ARMS:,} arms.")
        return arm

    def _register(self, arm: Arm) -> None:
        self._positions[arm] = len(self.names)
        self.names.append(arm)

    def to_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Arrays and a JSON header, for `from_state`."""
        arrays, header = ({}, None) if self.predictor is None else self.predictor.to_state()
        return (
            arrays | {"arms": self.arms, "common": self.common},
            {"names": self.names, "decisions": self.decisions, "predictor": header},
        )

    @classmethod
    def from_state(
        cls, settings: Settings, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]
    ) -> "Learner":
        """The learner that `to_state` described."""
        learner = cls(header["names"], settings)
        learner.arms, learner.common = arrays["arms"], arrays["common"]
        learner.decisions = header["decisions"]
        if header["predictor"] is not None:
            learner.predictor = learner._new_predictor()
            learner.predictor.restore(arrays, header["predictor"])
        return learner
