"""Random numbers for the rules. A NumPy generator would cost more to pass in than a decision.

Each function returns its draw and the key for the next one. They are plain Python, which
`tiers` also compiles with upslope.core.compiling.
"""

import math

import numpy as np

Key = np.uint64
"""A random stream's state."""

_STRIDE = Key(0x9E3779B97F4A7C15)

# Marsaglia and Tsang's ziggurat (2000): 256 layers of equal area under the normal density.
_TAIL, _AREA = 3.654152885361009, 0.004928673233974655
_edges = [_AREA / math.exp(-(_TAIL**2) / 2), _TAIL]
while len(_edges) < 256:
    _edges.append(math.sqrt(-2 * math.log(_AREA / _edges[-1] + math.exp(-(_edges[-1] ** 2) / 2))))
_EDGES = np.array([*_edges, 0.0])
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


def key_for(seed: int, decision: int) -> Key:
    """A decision's stream comes from the seed and its id, so no generator is stored."""
    return Key(seed) + _mix(Key(decision))


def _mix(key: Key) -> Key:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    key = (key ^ (key >> Key(30))) * Key(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> Key(27))) * Key(0x94D049BB133111EB)
    return key ^ (key >> Key(31))


def _fraction(bits: Key) -> float:
    return float(np.int64(bits >> Key(11))) * 2.0**-53


def uniform(key: Key) -> tuple[float, Key]:
    """From 0 up to 1."""
    key += _STRIDE
    return _fraction(_mix(key)), key


def normal(key: Key) -> tuple[float, Key]:
    """With mean 0 and variance 1."""
    while True:
        key += _STRIDE
        bits = _mix(key)
        layer = bits & Key(255)
        above = layer + Key(1)
        x = (2 * _fraction(bits) - 1) * _EDGES[layer]
        if abs(x) < _EDGES[above]:
            return x, key
        if layer == 0:
            size, key = _normal_tail(key)
            return math.copysign(size, x), key
        u, key = uniform(key)
        if _HEIGHTS[layer] + u * (_HEIGHTS[above] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
            return x, key


def _normal_tail(key: Key) -> tuple[float, Key]:
    while True:
        u, key = uniform(key)
        v, key = uniform(key)
        beyond = -math.log(1 - u) / _TAIL
        if -2 * math.log(1 - v) > beyond * beyond:
            return _TAIL + beyond, key


def gamma(shape: float, key: Key) -> tuple[float, Key]:
    """Marsaglia and Tsang's method (2000), for a shape of at least 1."""
    mode = shape - 1 / 3
    scale = math.sqrt(mode)
    while True:
        x, key = normal(key)
        u, key = uniform(key)
        root, square = scale + x * (1 / 3), x * x
        draw = root * root * root / scale
        # Rejection is less likely than x⁴ / (108 scale min(root, scale)), so logarithms are rare.
        if u * 108 * scale * min(root, scale) > square * square:
            return draw, key
        if root > 0 and math.log(1 - u) < square / 2 + mode - draw + mode * math.log(draw / mode):
            return draw, key
