"""Learning from a stream: raw examples as features, and the online classifier.

Names load on first use, so that a bandit can check a context without Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
