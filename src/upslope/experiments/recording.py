"""The record of an exploration, which `out` saves and `report` reads."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from upslope.core.regret_record import Contender, RegretRecord
from upslope.core.versions import installed_versions
from upslope.experiments.exploration import Learning
from upslope.mdp import MDP, is_model
from upslope.tabular.world import World


def record_exploration(
    model: Any, world: World, listed: Any, learners: Mapping[str, Learning], seed: int
) -> RegretRecord:
    """`model` and `listed` are as the user gave them to `explore`."""
    labelled = listed.items() if isinstance(listed, Mapping) else ()
    meanings = {str(label): learner for label, learner in labelled if isinstance(learner, str)}
    contenders = {}
    for label, found in learners.items():
        checkpoints, sums = found.cumulative()
        contenders[label] = Contender.of(
            sums, found.seconds, {"learner": meanings.get(label, label)}
        )
    name = Path(model).name if is_model(model) else str(model)
    problem = {
        "horizon": world.horizon,
        "gamma": float(world.gamma),
        "minimize": bool(world.minimize),
        "model": _digest(world.mdp),
    }
    versions = installed_versions("numba", "numpy")
    return RegretRecord("explore", name, problem, seed, checkpoints, contenders, versions)


def _digest(mdp: MDP) -> str:
    """A name does not tell models apart: a file can be edited, and the start can be moved."""
    rows, digest = mdp.rows, hashlib.sha256()
    structure = rows.first_pair, rows.first_outcome, rows.next_state
    for array in (*structure, rows.probability, mdp.rewards(), mdp.start):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]
