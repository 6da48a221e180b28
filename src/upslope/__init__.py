"""Sequential decisions: learn a policy, solve an MDP, or decide online.

Names load on first use, so that `import upslope` costs nothing and solving never imports JAX.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "InputError": "core.errors",
    "UpslopeError": "core.errors",
    "MDP": "mdp",
    "solve": "mdp",
    "evaluate_policy": "mdp",
    "OnlineClassifier": "online",
    "stream": "online",
    "Bandit": "bandits",
    "train": "deep.train",
    "load": "deep.folder",
    "evaluate": "deep.replay",
    "watch": "deep.replay",
    "export": "deep.exporting",
    "explore": "experiments",
    "gradients": "experiments",
    "Settings": "deep.settings",
    "Metrics": "deep.metrics",
    "Policy": "deep.policy",
    "Run": "deep.run",
    "CompiledEnv": "deep.compiled.protocol",
}
_PACKAGES = ("bandits", "mdp", "online", "tabular")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES]
