"""Learning from a stream: raw examples as features, and the online classifier."""

from upslope.online.classifier import OnlineClassifier
from upslope.online.streaming import StreamResult, stream

__all__ = ["OnlineClassifier", "StreamResult", "stream"]
