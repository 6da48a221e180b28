"""Robust scaling of raw columns, so that units, offsets and outliers do not matter."""

import math

import numpy as np

from upslope.core.compiling import exact_kernel

# A scaling has these rows, and a column for each feature that it makes.
SOURCE, FORM, CENTRE, UNIT, LIMIT, SHIFT, GAIN = range(7)
LINEAR, LOGARITHMIC, IS_MISSING = range(3)

SAMPLE_ROWS = 2048
HEAVY_TAIL = 4.5  # the 95th over the 50th percentile of deviations; 2.9 for a normal variable


def fit_scaling(rows: np.ndarray, compress_tails: bool) -> np.ndarray:
    """A scaling that gives each column mean 0 and about unit spread, and marks missing values."""
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    missing = np.isnan(sample)
    centre = _quantile(np.sort(sample, axis=0), 0.5, default=0.0)
    deviations = np.abs(sample - centre)
    deviations[deviations == 0] = math.nan  # in a sparse column, only the rest have a scale
    deviations.sort(axis=0)
    typical, far = (_quantile(deviations, share, default=1.0) for share in (0.5, 0.95))
    far = np.maximum(far, 1e-250)
    typical = np.maximum(typical, 1e-30 * far)  # squares of their ratio must stay finite
    heavy = compress_tails & (far > HEAVY_TAIL * typical)

    gaps = np.flatnonzero(missing.any(axis=0))
    width = rows.shape[1]
    scaling = np.zeros((GAIN + 1, width + len(gaps)))
    scaling[SOURCE] = np.concatenate([np.arange(width), gaps])
    scaling[FORM, width:] = IS_MISSING
    scaling[FORM, :width] = np.where(heavy, LOGARITHMIC, LINEAR)
    scaling[CENTRE, :width] = centre
    scaling[UNIT, :width] = typical / 3
    scaling[LIMIT, :width] = far * np.where(heavy, 100, 4)
    scaling[GAIN] = 1

    scaled = scale_rows(sample, scaling)
    squares, nonzero = (scaled**2).sum(axis=0), np.count_nonzero(scaled, axis=0)
    # The standard deviation alone would blow up a column that is rarely nonzero.
    spread = (scaled.std(axis=0) + np.sqrt(squares / np.maximum(nonzero, 1))) / 2
    scaling[SHIFT] = scaled.mean(axis=0)
    scaling[GAIN] = 1 / np.where(spread > 0, spread, 6.0)
    return scaling


def _quantile(ordered: np.ndarray, share: float, default: float) -> np.ndarray:
    """A value from each sorted column, whose NaNs come last."""
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    places = (share * np.maximum(counts - 1, 0)).astype(int)
    return np.where(counts > 0, ordered[places, np.arange(ordered.shape[1])], default)


def feature_ids(scaling: np.ndarray) -> np.ndarray:
    """A number for each feature that stays the same when the scaling is fitted again."""
    return (2 * scaling[SOURCE] + (scaling[FORM] == IS_MISSING)).astype(np.int64)


@exact_kernel
def scale_row(row: np.ndarray, scaling: np.ndarray, out: np.ndarray) -> None:
    """Write the row's features to `out`."""
    for feature in range(scaling.shape[1]):
        raw = row[int(scaling[SOURCE, feature])]
        if scaling[FORM, feature] == IS_MISSING:
            value = 1.0 if math.isnan(raw) else 0.0
        elif math.isnan(raw):
            value = 0.0
        else:
            limit = scaling[LIMIT, feature]
            value = min(max(raw - scaling[CENTRE, feature], -limit), limit) / scaling[UNIT, feature]
            if scaling[FORM, feature] == LOGARITHMIC:
                value = math.asinh(value)
        out[feature] = (value - scaling[SHIFT, feature]) * scaling[GAIN, feature]


def scale_rows(rows: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """The features, by [row, feature]."""
    scaled = np.empty((len(rows), scaling.shape[1]))
    _scale_each(np.ascontiguousarray(rows), scaling, scaled)
    return scaled


@exact_kernel
def _scale_each(rows: np.ndarray, scaling: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(rows)):
        scale_row(rows[index], scaling, out[index])
