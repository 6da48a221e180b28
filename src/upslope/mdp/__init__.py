"""Known models: build one, solve it exactly, score a policy on it, or simulate it.

Names load on first use, so that `is_model` can answer without Numba or SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
