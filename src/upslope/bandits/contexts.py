"""Predicting each arm's reward from raw contexts, one reward at a time.

`predictions` has two rows, with a column for each arm: the mean reward and that mean's variance,
both in standard deviations of reward.
"""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from upslope.bandits.gaussian import GaussianModel
from upslope.bandits.history import History
from upslope.bandits.linear import LinearModel
from upslope.online.blas import one_blas_thread
from upslope.online.cleaning import Example
from upslope.online.recent import RecentRows
from upslope.online.scaling import feature_ids

MOST_ROWS, MOST_CELLS = 32_768, 2**22
TUNING_NEWS = 0.2
"""The share of rows that are new when hyperparameters are chosen again."""
UNPREDICTED = 9.0
"""The surprise of a reward that came before there was a model."""

Model = GaussianModel | LinearModel


class Predictor:
    """A model that learns from each reward, and is fitted afresh as the scales become known."""

    def __init__(self, arms: int, is_linear: bool, half_life: float | None = None) -> None:
        kind: type[Model] = LinearModel if is_linear else GaussianModel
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
        if (row := columns.ready_row(context)) is not None:
            return row
        if new := columns.unknown(context):
            self._kind.check_size(self._arms, columns.width + len(new))
            columns.admit(context)
        return columns.row(context)

    def add_arm(self) -> None:
        """Add an arm of which nothing is known."""
        self._kind.check_size(self._arms + 1, self._recent.columns.width)
        self._arms += 1
        if self._model is not None:
            self._model.add_arm()

    def predict(self, row: np.ndarray, predictions: np.ndarray) -> None:
        """Fill in `predictions` for a context."""
        if self._model is None:
            predictions[0], predictions[1] = 0, 1
        else:
            self._model.predict(self._recent.scale(row), predictions)

    def expected_rewards(self, contexts: list[Example]) -> np.ndarray:
        """By [context, arm], in the rewards' own units. The model must be a fitted Gaussian one."""
        assert isinstance(self._model, GaussianModel)
        features = np.array([self._recent.scale(self.row(context)) for context in contexts])
        return self._centre + self._unit * self._model.means(features)

    def count_silences(
        self, predictions: np.ndarray, heard: np.ndarray, made: np.ndarray, silence: float
    ) -> None:
        """Draw each prediction towards `silence`, by the share of decisions not yet heard from."""
        means, variances = predictions
        if self._model is None:  # all the rewards heard are equal
            variances /= 1 + heard
        share = (1 + heard) / (1 + made)
        gaps = means - (silence - self._centre) / self._unit
        means -= (1 - share) * gaps
        variances[:] = share**2 * (variances + gaps**2 * (1 - share) / (1 + heard))

    def turn_to_prospects(
        self, predictions: np.ndarray, counts: np.ndarray, top: float | None
    ) -> None:
        """Replace predictions by the default rule's scores; `top` is the most that can be had."""
        if isinstance(self._model, GaussianModel):
            goal = None if top is None else (top - self._centre) / self._unit
            self._model.turn_to_prospects(predictions, counts, goal)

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
        ends = np.bincount(arms.astype(np.int64), minlength=self._arms).cumsum()
        history = History(
            features,
            feature_ids(self._recent.scaling),
            (rewards - self._centre) / self._unit,
            np.broadcast_to(self._weight(latest - decisions), len(rewards)),
            surprises,
            np.split(np.argsort(arms, kind="stable"), ends[:-1]),
            has_grown,
        )
        with one_blas_thread():
            self._model = self._kind.fit(history, self._model)  # type: ignore[arg-type]
        self.refits += 1

    def to_state(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Arrays and a JSON header, for `restore`."""
        arrays, header = self._recent.to_state()
        if self._model is not None:
            arrays |= {field.name: getattr(self._model, field.name) for field in fields(self._kind)}
        return arrays, header | {"fit": [self._centre, self._unit, self._tuned_count, self.refits]}

    def restore(self, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
        """Become the predictor that `to_state` described."""
        self._recent.restore(arrays, header)
        self._centre, self._unit, self._tuned_count, self.refits = header["fit"]
        if self.refits:
            self._model = self._kind(*(arrays[field.name] for field in fields(self._kind)))
