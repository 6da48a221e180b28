"""Deciding from feedback alone: live bandits, simulations, and estimates from logs.

Names load on first use, so that a live decision waits for neither Numba nor Polars.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
