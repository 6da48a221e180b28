"""Sequential decisions: learn a policy, solve an MDP, or decide online.

The public names are listed in `__init__.pyi`. They load on first use, so that `import upslope`
costs nothing and solving never imports JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
