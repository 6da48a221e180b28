"""Learning from a stream: raw examples as features, and the online classifier.

Names load on first use, so that a bandit can check a context without Numba.
"""

from typing import TYPE_CHECKING

from upslope.core.lazy import lazy_names

if TYPE_CHECKING:
    from upslope.online.classifier import OnlineClassifier
    from upslope.online.hindsight import Hindsight
    from upslope.online.streaming import StreamResult, stream

_HOMES = {
    "OnlineClassifier": "classifier",
    "stream": "streaming",
    "StreamResult": "streaming",
    "Hindsight": "hindsight",
}

__all__ = ["Hindsight", "OnlineClassifier", "StreamResult", "stream"]
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
