from .classifier import OnlineClassifier as OnlineClassifier
from .hindsight import Hindsight as Hindsight
from .streaming import StreamResult as StreamResult, stream as stream
