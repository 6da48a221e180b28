"""A sparse Gaussian process for each arm: the model of the default rule.

Each arm keeps a bounded set of contexts, its centres. With k the kernel between a context x and
the centres, the posterior has mean k·weights and variance k(x, x) - kᵀ certainty k, and a reward
changes both by one rank (Csató and Opper 2002).
"""

import math
from dataclasses import dataclass

import numpy as np

from upslope.bandits import evidence
from upslope.bandits.evidence import CONSTANT, LINEAR, RELEVANCE, SHARPNESS, SMOOTH
from upslope.bandits.history import History
from upslope.core.compiling import compiler
from upslope.core.errors import InputError

MOST_CENTRES, FEWEST_CENTRES = 256, 64
FIRST_CENTRES = 0.8
MOST_ENTRIES = 2**26
EVIDENCE_ROWS = 3000
"""Hyperparameters are chosen on about this many rows, in blocks of 160 to 320 of one arm."""

# The default rule's scores; see `turn_to_prospects`.
HEADROOM = 1.0  # the margin to beat, in standard deviations of reward
NOISE_SHARE = 0.7  # less of it favours arms that are little known
LOCAL_DITHER = 0.0025  # randomness per variance of the prediction
LEVEL_DITHER = 0.3  # and per variance of the arm's overall level

_compiled = compiler(fastmath=True)


@dataclass
class GaussianModel:
    """Rewards are in standard deviations."""

    GROWTH = 1.3
    COMPRESS_TAILS = True

    parameters: np.ndarray
    feature_ids: np.ndarray
    sizes: np.ndarray
    """The number of centres in use, by arm."""
    centres: np.ndarray
    """By [arm, feature, centre], with the features weighted by their relevance."""
    weights: np.ndarray
    certainties: np.ndarray
    inverse_kernels: np.ndarray

    def __post_init__(self) -> None:
        self.noise = evidence.total_noise(self.parameters)
        self._feature_weights = evidence.feature_weights(self.parameters)
        self._scratch = np.empty((3, self.weights.shape[1] + 1))

    @classmethod
    def fit(cls, history: History, previous: "GaussianModel | None") -> "GaussianModel":
        """Choose the centres and hyperparameters afresh, the latter starting from `previous`."""
        arms, features = len(history.rows_by_arm), len(history.feature_ids)
        affordable = np.clip(2048 // math.sqrt(arms), FEWEST_CENTRES, MOST_CENTRES)
        room = int(min(affordable, 2 * len(history.rewards) + 16))
        model = cls(
            _parameters(history, previous),
            history.feature_ids,
            sizes=np.zeros(arms, np.int64),
            centres=np.zeros((arms, features, room)),
            weights=np.zeros((arms, room)),
            certainties=np.zeros((arms, room, room)),
            inverse_kernels=np.zeros((arms, room, room)),
        )
        for arm, rows in enumerate(history.rows_by_arm):
            if len(rows):
                model._fit_arm(arm, rows, history)
        return model

    def _fit_arm(self, arm: int, rows: np.ndarray, history: History) -> None:
        x = history.features[rows] * self._feature_weights
        # Surprising rows lie where the function has detail. Some room stays for later ones.
        telling = history.surprises[rows] * history.weights[rows]
        places = int(FIRST_CENTRES * self.weights.shape[1])
        centres = x[np.argsort(-telling, kind="stable")[:places]]
        size = self.sizes[arm] = len(centres)
        identity = np.eye(size)
        kernel = evidence.kernel_matrix(centres, centres, self.parameters)
        whiten = np.linalg.inv(np.linalg.cholesky(kernel + 1e-3 * self.noise * identity))
        white = evidence.kernel_matrix(x, centres, self.parameters) @ whiten.T
        weighted = white.T * (history.weights[rows] / self.noise)
        covariance = np.linalg.inv(identity + weighted @ white)
        self.centres[arm, :, :size] = centres.T
        self.weights[arm, :size] = whiten.T @ (covariance @ (weighted @ history.rewards[rows]))
        self.certainties[arm, :size, :size] = whiten.T @ (identity - covariance) @ whiten
        self.inverse_kernels[arm, :size, :size] = whiten.T @ whiten

    @staticmethod
    def check_size(arms: int, columns: int) -> None:
        """Refuse a model that would take too much memory."""
        if arms * (columns + 2 * FEWEST_CENTRES) * FEWEST_CENTRES > MOST_ENTRIES:
            raise InputError(
                f"{arms:,} arms with {columns:,} columns are too many: arms × (columns + "
                f"{2 * FEWEST_CENTRES}) is at most {MOST_ENTRIES // FEWEST_CENTRES:,}."
            )

    def add_arm(self) -> None:
        """Add an arm without centres."""
        for name in ("sizes", "centres", "weights", "certainties", "inverse_kernels"):
            array = getattr(self, name)
            setattr(self, name, np.concatenate([array, np.zeros_like(array[:1])]))

    def predict(self, features: np.ndarray, predictions: np.ndarray) -> None:
        """Fill in each arm's mean and variance."""
        x = features * self._feature_weights
        posterior = self.sizes, self.centres, self.weights, self.certainties
        _predict(self.parameters, *posterior, x, self._scratch, predictions)

    def means(self, features: np.ndarray) -> np.ndarray:
        """By [row, arm]. Without the variances they cost several times less."""
        x, means = features * self._feature_weights, np.empty((len(features), len(self.sizes)))
        _means(self.parameters, self.sizes, self.centres, self.weights, x, self._scratch, means)
        return means

    def turn_to_prospects(
        self, predictions: np.ndarray, counts: np.ndarray, goal: float | None
    ) -> None:
        """Replace predictions by the default rule's scores and their variances.

        An arm's score says how likely it is to pay `goal`, the most that can be had; where that is
        unknown, to beat the best prediction by a margin. An unknown arm is thus worth a try
        where the known ones fall short, and not where one already pays the most. The doubt about
        an arm's overall level dithers its score, so that a run of bad luck does not bury it.
        """
        if goal is None:
            goal = max(predictions[0].tolist()) + HEADROOM
        _prospects(predictions, counts, goal, self.noise)

    def learn(self, arm: int, features: np.ndarray, reward: float, weight: float) -> float:
        """Take a reward, and return how far off and how unsure the model was."""
        self.sizes[arm], surprise = _learn(
            self.parameters,
            self.sizes[arm],
            self.centres[arm],
            self.weights[arm],
            self.certainties[arm],
            self.inverse_kernels[arm],
            features * self._feature_weights,
            reward,
            self.noise / weight,
            self._scratch,
        )
        return float(surprise)


def _parameters(history: History, previous: GaussianModel | None) -> np.ndarray:
    parameters = np.exp(evidence.prior(evidence.PRIOR_MEANS, len(history.feature_ids)))
    if previous is not None:
        _, now, then = np.intersect1d(history.feature_ids, previous.feature_ids, False, True)
        parameters[:RELEVANCE] = previous.parameters[:RELEVANCE]
        parameters[RELEVANCE + now] = previous.parameters[RELEVANCE + then]
    if not history.has_grown:
        return parameters

    random = np.random.default_rng(len(history.rewards))
    arms = len(history.rows_by_arm)
    block_rows = int(np.clip(EVIDENCE_ROWS // arms, 160, 320))
    blocks, total = [], 0
    for rows in (history.rows_by_arm[arm] for arm in random.permutation(arms)):
        if len(rows) and total < EVIDENCE_ROWS:
            telling = history.surprises[rows] * history.weights[rows] * random.random(len(rows))
            rows = rows[np.argsort(-telling)[:block_rows]]
            blocks.append((history.features[rows], history.rewards[rows]))
            total += max(len(rows), 40)  # a small block is not free
    return evidence.maximise_evidence(parameters, blocks)


@_compiled
def _kernels(
    parameters: np.ndarray, centres: np.ndarray, size: int, x: np.ndarray, scratch: np.ndarray
) -> float:
    """`evidence.kernel_matrix` for one context: fills `scratch[0]`, and returns k(x, x)."""
    k, squares = scratch[0], scratch[1]
    for centre in range(size):
        k[centre] = squares[centre] = 0
    length = 0.0
    for feature, value in enumerate(x):
        length += value * value
        column = centres[feature]
        for centre in range(size):
            k[centre] += column[centre] * value
            squares[centre] += (column[centre] - value) ** 2
    constant, linear, smooth = parameters[CONSTANT], parameters[LINEAR], parameters[SMOOTH]
    sharpness = parameters[SHARPNESS]
    for centre in range(size):
        radius = math.sqrt(5 * sharpness * squares[centre])
        matern = (1 + radius * (1 + radius / 3)) * math.exp(-radius)
        k[centre] = constant + linear * k[centre] + smooth * matern
    return float(constant + linear * length + smooth)


@_compiled
def _dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@_compiled
def _predict(
    parameters: np.ndarray,
    sizes: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    certainties: np.ndarray,
    x: np.ndarray,
    scratch: np.ndarray,
    predictions: np.ndarray,
) -> None:
    k = scratch[0]
    for arm, size in enumerate(sizes):
        variance = _kernels(parameters, centres[arm], size, x, scratch)
        for i in range(size):  # half of the symmetric matrix is enough
            row = certainties[arm, i]
            variance -= k[i] * (2 * _dot(row, k, i) + row[i] * k[i])
        predictions[0, arm], predictions[1, arm] = _dot(weights[arm], k, size), max(variance, 1e-9)


@_compiled
def _means(
    parameters: np.ndarray,
    sizes: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    scratch: np.ndarray,
    means: np.ndarray,
) -> None:
    for arm, size in enumerate(sizes):
        for row in range(len(rows)):
            _kernels(parameters, centres[arm], size, rows[row], scratch)
            means[row, arm] = _dot(weights[arm], scratch[0], size)


@_compiled
def _prospects(predictions: np.ndarray, counts: np.ndarray, goal: float, noise: float) -> None:
    for arm, count in enumerate(counts):
        mean, variance = predictions[0, arm], predictions[1, arm]
        total = variance + NOISE_SHARE * noise
        predictions[0, arm] = (mean - goal) / math.sqrt(total)
        predictions[1, arm] = (LOCAL_DITHER * variance + LEVEL_DITHER * noise / (1 + count)) / total


@_compiled
def _learn(
    parameters: np.ndarray,
    size: int,
    centres: np.ndarray,
    weights: np.ndarray,
    certainty: np.ndarray,
    inverse_kernel: np.ndarray,
    x: np.ndarray,
    reward: float,
    noise: float,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """Returns the new number of centres, and how surprising the reward was."""
    prior_variance = _kernels(parameters, centres, size, x, scratch)
    k, direction, projection = scratch[0], scratch[1], scratch[2]
    for i in range(size):
        direction[i] = -_dot(certainty[i], k, size)
        projection[i] = _dot(inverse_kernel[i], k, size)
    variance = max(prior_variance + _dot(direction, k, size), 1e-9)
    novelty = prior_variance - _dot(projection, k, size)
    error = reward - _dot(weights, k, size)

    # The last places are for contexts on which the model errs.
    is_wanted = size < FIRST_CENTRES * len(weights) or error**2 > noise + variance
    if is_wanted and size < len(weights) and novelty > 0.01 * noise:
        for feature, value in enumerate(x):
            centres[feature, size] = value
        direction[size], projection[size] = 1, -1
        size += 1
        _add_outer(inverse_kernel, projection, 1 / novelty, size)
    else:
        for i in range(size):
            direction[i] += projection[i]
    for i in range(size):
        weights[i] += direction[i] * error / (variance + noise)
    _add_outer(certainty, direction, 1 / (variance + noise), size)
    return size, abs(error) + math.sqrt(variance)


@_compiled
def _add_outer(matrix: np.ndarray, vector: np.ndarray, factor: float, size: int) -> None:
    for i in range(size):
        scaled = factor * vector[i]
        for j in range(size):
            matrix[i, j] += scaled * vector[j]
