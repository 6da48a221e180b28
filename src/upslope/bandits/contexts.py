"""Predicting each arm's reward from raw contexts, one reward at a time."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from upslope.bandits.history import History
from upslope.bandits.kernel import KernelModel
from upslope.bandits.linear import LinearModel
from upslope.online.columns import Example
from upslope.online.recent import RecentRows
from upslope.online.scaling import feature_ids

MOST_ROWS, MOST_CELLS = 32_768, 2**22
TUNING_NEWS = 0.2
"""The share of rows that are new when hyperparameters are chosen again."""
UNPREDICTED = 9.0
"""The surprise of a reward that came before there was a model."""

# The default rule's scores; see `turn_to_prospects`.
HEADROOM = 1.0  # the margin to beat, in standard deviations of reward
NOISE_SHARE = 0.7  # less of it favours arms that are little known
LOCAL_DITHER = 0.0025  # randomness per variance of the prediction
LEVEL_DITHER = 0.3  # and per variance of the arm's overall level

Model = KernelModel | LinearModel


class Predictor:
    """A model that learns from each reward, and is fitted afresh as the scales become known."""

    def __init__(self, kind: type[Model], arms: int, half_life: float | None = None) -> None:
        self._kind, self._arms, self._half_life = kind, arms, half_life
        rows = MOST_ROWS if half_life is None else min(MOST_ROWS, math.ceil(10 * half_life))
        self._recent = RecentRows(rows, MOST_CELLS, kind.GROWTH, kind.COMPRESS_TAILS)
        self._model: Model | None = None
        self._centre, self._unit = 0.0, 1.0
        self._tuned_count = 0
        self.refits = 0

    def row(self, context: Example) -> np.ndarray:
        """The context in this predictor's columns, which grow to hold it."""
        columns = self._recent.columns
        if isinstance(context, np.ndarray):
            new = len(context) if columns.length is None else 0
        else:
            new = len(columns.unknown(context))
        if new:
            self._kind.check_size(self._arms, len(columns.blank) + new)
            columns.admit(context)
        return columns.row(context)

    def add_arm(self) -> None:
        self._kind.check_size(self._arms + 1, len(self._recent.columns.blank))
        self._arms += 1
        if self._model is not None:
            self._model.add_arm()

    def predict(self, row: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        """Fill in each arm's mean reward and its variance, in standard deviations of reward."""
        if self._model is None:
            means[:], variances[:] = 0, 1
        else:
            self._model.predict(self._recent.scale(row), means, variances)

    def expected_rewards(self, row: np.ndarray) -> np.ndarray:
        means, variances = np.empty((2, self._arms))
        self.predict(row, means, variances)
        return self._centre + self._unit * means

    def turn_to_prospects(
        self, means: np.ndarray, variances: np.ndarray, counts: np.ndarray, top: float | None
    ) -> None:
        """Replace predictions by the default rule's scores and their variances.

        An arm's score says how likely it is to pay `top`, the most that can be had; where that is
        unknown, to beat the best prediction by a margin. An unknown arm is thus worth a try
        where the known ones fall short, and not where one already pays the most. The doubt about
        an arm's overall level dithers its score, so that a run of bad luck does not bury it.
        """
        if isinstance(self._model, KernelModel):
            goal = means.max() + HEADROOM if top is None else (top - self._centre) / self._unit
            noise = self._model.noise
            totals = variances + NOISE_SHARE * noise
            means[:] = (means - goal) / np.sqrt(totals)
            variances[:] = (LOCAL_DITHER * variances + LEVEL_DITHER * noise / (1 + counts)) / totals

    def learn(self, row: np.ndarray, arm: int, reward: float, decision: int, latest: int) -> None:
        """Take the reward of the `decision`-th decision of `latest` so far."""
        surprise = UNPREDICTED
        if self._model is not None:
            features, standard = self._recent.scale(row), (reward - self._centre) / self._unit
            surprise = self._model.learn(arm, features, standard, self._weight(latest - decision))
        self._recent.add(row, (arm, reward, decision, surprise))
        if self._model is None and (self._recent.count == 1 or reward == self._centre):
            self._centre = reward  # there is nothing to fit until rewards differ
        elif self._is_due():
            self._refit(latest)

    def _weight(self, age: Any) -> Any:
        return 1.0 if self._half_life is None else 0.5 ** (age / self._half_life) + 1e-9

    def _is_due(self) -> bool:
        recent = self._recent
        if self._half_life is not None and recent.since_refit >= self._half_life / 4:
            return True
        # Once rows have been dropped, a refit would lose what they taught.
        return (
            self._model is None
            or recent.has_new_columns
            or (recent.has_grown and recent.is_complete)
        )

    def _refit(self, latest: int) -> None:
        features, notes = self._recent.refit()
        arms, rewards, decisions, surprises = notes.T
        self._centre, self._unit = float(rewards.mean()), float(rewards.std()) or self._unit
        news = self._recent.count - self._tuned_count
        if has_grown := news >= TUNING_NEWS * len(rewards):
            self._tuned_count = self._recent.count
        history = History(
            features,
            feature_ids(self._recent.scaling),
            (rewards - self._centre) / self._unit,
            np.broadcast_to(self._weight(latest - decisions), len(rewards)),
            surprises,
            [np.flatnonzero(arms == arm) for arm in range(self._arms)],
            has_grown,
        )
        self._model = self._kind.fit(history, self._model)  # type: ignore[arg-type]
        self.refits += 1

    def to_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays, header = self._recent.to_state()
        if self._model is not None:
            arrays |= {field.name: getattr(self._model, field.name) for field in fields(self._kind)}
        return arrays, header | {"fit": [self._centre, self._unit, self._tuned_count, self.refits]}

    def restore(self, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
        self._recent.restore(arrays, header)
        self._centre, self._unit, self._tuned_count, self.refits = header["fit"]
        if self.refits:
            self._model = self._kind(*(arrays[field.name] for field in fields(self._kind)))
