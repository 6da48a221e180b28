"""Sequential decisions: learn a policy, solve an MDP, or decide online.

Names load on first use, so that `import upslope` costs nothing and solving never imports JAX.
"""

from upslope.core.lazy import lazy_names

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
    "report": "reports.reporting",
    "Settings": "deep.settings",
    "Metrics": "deep.metrics",
    "Policy": "deep.policy",
    "Run": "deep.run",
    "Runs": "deep.seeds",
    "sweep": "sweeps.sweeping",
    "Sweep": "sweeps.record",
    "CompiledEnv": "deep.compiled.protocol",
}
_PACKAGES = ("bandits", "mdp", "online", "tabular")

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES | {name: name for name in _PACKAGES})
