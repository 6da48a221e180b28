"""The kernel of the default rule, and the choice of its parameters by marginal likelihood.

    k(x, y) = constant + linear × x·y + smooth × Matérn(sharpness × |x - y|²)

with each feature first weighted by its relevance (Rasmussen and Williams 2006, chapter 5). Where
the truth is linear the smooth part fades, and features that do not matter fade too.
"""

from collections.abc import Sequence

import numpy as np

CONSTANT, LINEAR, SMOOTH, NOISE, SHARPNESS, RELEVANCE = range(6)

# A normal prior on the logarithms of the five parameters above, and of each relevance.
PRIOR_MEANS = np.log([0.3, 0.5, 0.1, 0.3, 1.5, 1.0])
PRIOR_SPREADS = np.array([1.0, 1.0, 2.0, 1.5, 0.3, 0.4])
# Noise never vanishes: repeated rows would otherwise teach the model to interpolate.
LEAST_NOISE, NUGGET = 0.03, 0.06
STEPS = 4
"""Each fit starts from the last one's parameters, so more steps gain nothing."""


def prior(values: np.ndarray, features: int) -> np.ndarray:
    """The prior's means or spreads, with the last repeated for each feature."""
    return np.concatenate([values[:RELEVANCE], np.full(features, values[RELEVANCE])])


def total_noise(parameters: np.ndarray) -> float:
    """The variance of a reward around the function."""
    return float(parameters[NOISE] + LEAST_NOISE + NUGGET * parameters[SMOOTH])


def feature_weights(parameters: np.ndarray) -> np.ndarray:
    """What each feature is multiplied by."""
    relevances = parameters[RELEVANCE:]
    return np.sqrt(relevances / max(len(relevances), 1))


def kernel_matrix(left: np.ndarray, right: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """The kernel between rows whose features are already weighted."""
    products, radii, decays = _parts(left, right, parameters)
    return _combined(products, _matern(radii, decays), parameters)


def maximise_evidence(
    start: np.ndarray, blocks: Sequence[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Improve the parameters on independent blocks of (features, rewards), by a few Rprop steps."""
    features = len(start) - RELEVANCE
    means, spreads = prior(PRIOR_MEANS, features), prior(PRIOR_SPREADS, features)
    logs = np.log(start)
    steps, last_signs = np.full(len(logs), 0.25), np.zeros(len(logs))
    for _ in range(STEPS):
        gradient = sum(evidence_gradient(*block, np.exp(logs)) for block in blocks)
        signs = np.sign(np.round(gradient - (logs - means) / spreads**2, 9))
        steps *= np.select([signs * last_signs < 0, signs * last_signs > 0], [0.5, 1.2], 1.0)
        logs, last_signs = logs + signs * steps, signs
    return np.exp(logs)


def evidence_gradient(
    features: np.ndarray, rewards: np.ndarray, parameters: np.ndarray
) -> np.ndarray:
    """The gradient of the log marginal likelihood in the logarithms of the parameters."""
    x = features * feature_weights(parameters)
    products, radii, decays = _parts(x, x, parameters)
    matern = _matern(radii, decays)
    kernel = _combined(products, matern, parameters) + total_noise(parameters) * np.eye(len(x))
    inverse = np.linalg.inv(kernel)
    fitted = inverse @ rewards
    by_kernel = (np.outer(fitted, fitted) - inverse) / 2
    by_distance = by_kernel * (1 + radii) * decays
    by_distance *= -5 / 6 * parameters[SMOOTH] * parameters[SHARPNESS]
    by_product = parameters[LINEAR] * by_kernel - 2 * by_distance

    gradient = np.empty(len(parameters))
    gradient[CONSTANT] = parameters[CONSTANT] * by_kernel.sum()
    gradient[LINEAR] = parameters[LINEAR] * np.vdot(by_kernel, products)
    gradient[SMOOTH] = parameters[SMOOTH] * (
        np.vdot(by_kernel, matern) + NUGGET * by_kernel.trace()
    )
    gradient[NOISE] = parameters[NOISE] * by_kernel.trace()
    gradient[SHARPNESS] = np.vdot(by_distance, radii**2) / (5 * parameters[SHARPNESS])
    gradient[RELEVANCE:] = 2 * by_distance.sum(axis=1) @ x**2 + (x * (by_product @ x)).sum(axis=0)
    return gradient


def _parts(
    left: np.ndarray, right: np.ndarray, parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    products = left @ right.T
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products
    radii = np.sqrt(5 * parameters[SHARPNESS] * np.maximum(squares, 0))
    return products, radii, np.exp(-radii)


def _matern(radii: np.ndarray, decays: np.ndarray) -> np.ndarray:
    return (1 + radii * (1 + radii / 3)) * decays


def _combined(products: np.ndarray, matern: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    return parameters[CONSTANT] + parameters[LINEAR] * products + parameters[SMOOTH] * matern
