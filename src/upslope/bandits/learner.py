"""What a bandit has learned: its arms, their statistics and its model of contexts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

from upslope.bandits import rules
from upslope.bandits.contexts import Predictor
from upslope.bandits.kernel import KernelModel
from upslope.bandits.linear import LinearModel
from upslope.bandits.settings import MOST_ARMS, RULES, Settings
from upslope.core.errors import InputError
from upslope.online.columns import Example

Arm = str | int | float
Choice = tuple[int, float, np.ndarray | None]
"""An arm's position, the chance that it had, and the context as a row."""


def checked_arm(arm: object) -> Arm:
    """An arm's name as a plain value, which JSON gives back unchanged."""
    if isinstance(arm, str) and arm.strip():
        return str(arm)
    if isinstance(arm, Real) and math.isfinite(arm):
        return (
            arm if isinstance(arm, bool) else int(arm) if isinstance(arm, Integral) else float(arm)
        )
    raise InputError(f"An arm is named by a string or a number, not by {arm!r}.")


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
        self.settings, self.rule = settings, RULES[settings.rule]
        self.decisions = 0
        self.arms, self.common = rules.new_statistics(
            len(self.names), settings.reward_range or (0, 1), settings.epsilon, settings.half_life
        )
        self.predictor: Predictor | None = None

    def position(self, name: object) -> int:
        if isinstance(name, str | Real) and name in self._positions:
            return self._positions[name]
        known = ", ".join(map(repr, self.names[:20])) + (", ..." if len(self.names) > 20 else "")
        raise InputError(f"There is no arm {name!r}; the arms are {known}.")

    def add_arm(self, name: Arm) -> None:
        if name in self._positions and not self.arms[rules.ALLOWED, self._positions[name]]:
            self.arms[rules.ALLOWED, self._positions[name]] = 1
            return
        self._checked_new(name)
        if self.predictor is not None:
            self.predictor.add_arm()
        self._register(name)
        self.arms = rules.with_new_arm(self.arms, self.common)

    def retire_arm(self, name: Arm) -> None:
        position, allowed = self.position(name), self.arms[rules.ALLOWED]
        if allowed.sum() == allowed[position]:
            raise InputError(f"{name!r} is the only arm in use; add another before retiring it.")
        allowed[position] = 0

    def choose(self, context: Example | None) -> Choice:
        rule, row = self.rule.plain, None
        if context is not None or rule is None:
            rule, row = self.rule.contextual, self.row(context)
            self._predict(row)
        self.decisions += 1
        arm, chance = rules.choose(rule, self.arms, self.common, self.settings.seed, self.decisions)
        return arm, chance, row

    @contextmanager
    def limited_to(self, names: Iterable[object]) -> Iterator[None]:
        allowed = self.arms[rules.ALLOWED]
        listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        positions = [self.position(name) for name in listed]
        if not allowed[positions].any():
            raise InputError("arms must name at least one arm that is not retired.")
        in_use = allowed.copy()
        try:
            allowed[:] = 0
            allowed[positions] = in_use[positions]
            yield
        finally:
            allowed[:] = in_use

    def chances(self, choice: Choice) -> list[float | None]:
        """Every arm's chance in the choice just made; None for an arm that was not on offer."""
        arm, chance, _ = choice
        chances = self.arms[rules.CHANCE] if chance < 1 else np.arange(len(self.names)) == arm
        offers = zip(chances.tolist(), self.arms[rules.ALLOWED].tolist(), strict=True)
        return [float(chance) if allowed else None for chance, allowed in offers]

    def count_decision(self, arm: int, context: Example | None) -> None:
        """Follow a decision that was made elsewhere."""
        self.row(context)
        self.decisions += 1
        rules.count_decision(self.arms, self.common, arm)

    def learn(self, decision: int, choice: Choice, reward: float) -> None:
        arm, chance, row = choice
        rules.learn(self.arms, self.common, arm, reward, chance, self.decisions - decision)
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

    @property
    def reward_range(self) -> tuple[float, float] | None:
        """As stated, or 0 to 1 once both have been seen and nothing else."""
        seen = self.common[rules.LEAST_SEEN], self.common[rules.MOST_SEEN]
        is_yes_or_no = seen == (0, 1) and not self.common[rules.REAL_VALUED]
        return self.settings.reward_range or ((0.0, 1.0) if is_yes_or_no else None)

    def _predict(self, row: np.ndarray | None) -> None:
        assert self.predictor is not None and row is not None
        scores, variances = self.arms[rules.SCORE], self.arms[rules.VARIANCE]
        self.predictor.predict(row, scores, variances)
        if self.rule.contextual == rules.MODEL_ODDS:
            top = None if self.common[rules.REAL_VALUED] else 1.0
            self.predictor.turn_to_prospects(scores, variances, self.arms[rules.WEIGHT], top)

    def _new_predictor(self) -> Predictor:
        if self.rule.contextual is None:
            able = ", ".join(name for name, rule in RULES.items() if rule.contextual is not None)
            raise InputError(f"The rule {self.settings.rule} takes no context; these do: {able}.")
        kind = KernelModel if self.rule.contextual == rules.MODEL_ODDS else LinearModel
        return Predictor(kind, len(self.names), self.settings.half_life)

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
        arrays, header = ({}, None) if self.predictor is None else self.predictor.to_state()
        return (
            arrays | {"arms": self.arms, "common": self.common},
            {"names": self.names, "decisions": self.decisions, "predictor": header},
        )

    @classmethod
    def from_state(
        cls, settings: Settings, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]
    ) -> "Learner":
        learner = cls(header["names"], settings)
        learner.arms, learner.common = arrays["arms"], arrays["common"]
        learner.decisions = header["decisions"]
        if header["predictor"] is not None:
            learner.predictor = learner._new_predictor()
            learner.predictor.restore(arrays, header["predictor"])
        return learner
