"""Training on a known MDP, where a policy's value is computed and not estimated."""

import hashlib
import json
import math
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from upslope.core.errors import InputError
from upslope.core.files import PathLike
from upslope.core.intervals import Interval
from upslope.core.result import bound_text, text_table
from upslope.deep.folder import load
from upslope.deep.policy import Origin, Policy
from upslope.deep.scoring import Evaluation, Score
from upslope.deep.task import Task
from upslope.envs.actions import Actions
from upslope.envs.layout import Layout
from upslope.envs.observations import Observations
from upslope.envs.spaces import Spaces
from upslope.mdp import MDP, evaluate_policy, open_model, solve
from upslope.mdp.criterion import check_direction, choose_criterion

_LONGEST_TRAINING_EPISODE = 1000
_FEATURES_AT_ONCE = 2**24


@dataclass(frozen=True, repr=False)
class ExactEvaluation(Evaluation):
    """Values from the start, under the model's discount. Intervals are proven error bounds."""

    optimum: Score
    """The value of the best policy."""

    @property
    def gap(self) -> float:
        """How far the greedy policy falls short of the optimum."""
        return abs(self.optimum.mean_return - self.mean_return)

    def summary(self) -> str:
        """Describe the greedy, sampled and optimal values in a table."""
        best = self.optimum.mean_return
        scores = {"greedy": self.greedy, "sampled": self.sampled, "optimal": self.optimum}
        rows = []
        for name, score in scores.items():
            value, bound = score.mean_return, score.interval.high - score.mean_return
            rows.append((name, f"{value:.7g}", f"{abs(best - value):.3g}", bound_text(bound)))
        return text_table(["policy", "exact value", "gap", "error bound"], rows)

    def to_dict(self) -> dict[str, Any]:
        """Give what `--json` prints, with the exact value, the optimum and the gap."""
        bound = max(
            score.interval.high - score.mean_return for score in (self.greedy, self.optimum)
        )
        exact = {"value": self.mean_return, "optimum": self.optimum.mean_return, "gap": self.gap}
        return super().to_dict() | exact | {"error_bound": bound}


def model_task(source: Any, given: dict[str, Any], for_training: bool) -> Task:
    """What the trainer needs to learn a model, and to judge its policies exactly."""
    env_args, minimize = given.get("env_args", {}), given.get("minimize", False)
    if env_args.keys() - {"start"}:
        raise InputError('A model takes one of env_args, {"start": STATE}.')
    if given.get("recurrent"):
        raise InputError("A model shows its whole state, so memory adds nothing; drop recurrent.")
    mdp = open_model(source).with_details(**env_args)
    check_direction(mdp, minimize)
    criterion = choose_criterion(mdp, given.get("gamma"), given.get("horizon"))
    gamma, horizon = criterion.gamma, criterion.horizon
    spaces = _spaces(mdp, horizon)

    @cache
    def optimum() -> Score:
        return _score(solve(mdp, gamma, horizon=horizon, minimize=minimize))

    def value(policy: Policy, sample: bool) -> Score:
        table = action_table(policy, mdp, horizon, sample)
        return _score(evaluate_policy(mdp, table, gamma, horizon=horizon))

    def judge(policy: Policy) -> ExactEvaluation:
        scores = []
        for sample in (False, True):
            try:
                scores.append(value(policy, sample))
            except InputError as never_ends:
                warnings.warn(f"The learned policy has no value. {never_ends}", stacklevel=2)
                scores.append(Score.of([]))
        return ExactEvaluation(scores[0], scores[1], optimum())

    compiled = None
    if for_training:
        from upslope.deep.compiled.model import CompiledModel

        optimum()  # a model without one is refused before training, not after
        compiled = CompiledModel.of(mdp, horizon)
    # With no horizon, episodes restart once the discount has left about a twentieth.
    limit = horizon or min(_LONGEST_TRAINING_EPISODE, max(10, math.ceil(3 / max(1 - gamma, 1e-9))))
    own = isinstance(source, MDP)
    origin = Origin(repr(source) if own else source, own, _fingerprint(mdp))
    fixed = {"gamma": gamma, "horizon": horizon}
    return Task(origin, spaces, lambda **_: mdp.to_env(horizon), limit, compiled, judge, fixed)


def policy_table(run: PathLike | Policy, mdp: MDP, horizon: int | None) -> np.ndarray:
    """A run's greedy policy as probabilities [S, A], or [H, S, A] if it reads the step."""
    policy = run if isinstance(run, Policy) else load(run)
    trained, name = policy.agent.spaces, policy.origin.name
    if policy.agent.memory:
        raise InputError("A recurrent policy has no exact value; upslope evaluate estimates it.")
    if policy.origin.model is None:
        return _table_from_simulator(policy, mdp)
    if policy.origin.model != _fingerprint(mdp):
        raise InputError(f"This run was trained on {name}, whose states or actions differ.")
    if trained.observations.horizon not in (None, horizon):
        raise InputError(
            f"This run acts for {trained.observations.horizon} steps; give that horizon."
        )
    return action_table(policy, mdp, trained.observations.horizon, sample=False)


def action_table(policy: Policy, mdp: MDP, horizon: int | None, sample: bool) -> np.ndarray:
    """Action probabilities [S, A] or, for a policy that reads the step, [H, S, A]."""
    steps = horizon if policy.agent.spaces.observations.horizon else None
    times, states = np.divmod(np.arange((steps or 1) * mdp.n_states), mdp.n_states)
    raw = np.stack([states, times] if steps else [states])
    masks = mdp.allowed | ~mdp.allowed.any(1, keepdims=True)
    table = _probabilities(policy, raw, masks[states].T, sample) * mdp.allowed[states]
    return table.reshape(steps, mdp.n_states, -1) if steps else table


def _table_from_simulator(policy: Policy, mdp: MDP) -> np.ndarray:
    """For a run on a Gymnasium environment, whose model may have added a state for endings."""
    observations, actions = policy.agent.spaces.observations, policy.agent.spaces.actions
    fits = observations.layout == Layout("discrete") and actions.is_one_choice
    count = observations.features
    if not (
        fits
        and actions.size == mdp.n_actions
        and count <= mdp.n_states
        and mdp.terminal[count:].all()
    ):
        raise InputError(
            f"This run was trained on {policy.origin.name}, which does not have this model's "
            f"{mdp.n_states:,} states and {mdp.n_actions:,} actions."
        )
    states = np.arange(mdp.n_states).clip(max=count - 1) + observations.starts[0]
    masks = mdp.allowed
    if policy.needs_mask and masks[~mdp.terminal].all():
        masks = masks & _simulator_masks(policy, states)
    masks = masks | ~masks.any(1, keepdims=True)
    return _probabilities(policy, states[None], masks.T, sample=False) * mdp.allowed


def _simulator_masks(policy: Policy, states: np.ndarray) -> np.ndarray:
    """Masks that the model lacks. Gymnasium's Taxi can give them for any state."""
    if policy.origin.portable:
        with gymnasium.make(policy.origin.name, **policy.settings.env_args) as env:
            if callable(mask_of := getattr(env.unwrapped, "action_mask", None)):
                return np.array([mask_of(state) for state in states.tolist()], bool)
    raise InputError("This run was trained with action masks, and this model has none.")


def _probabilities(policy: Policy, raw: np.ndarray, masks: np.ndarray, sample: bool) -> np.ndarray:
    """[samples, actions], a part at a time, since one-hot states make wide features."""
    parts = 1 + raw.shape[1] * policy.agent.spaces.observations.features // _FEATURES_AT_ONCE
    pieces = (np.array_split(whole, parts, axis=1) for whole in (raw.astype(np.float32), masks))
    table = np.hstack(list(map(policy.probability_columns, *pieces))).T
    return table if sample else 1.0 * (table.argmax(1)[:, None] == np.arange(table.shape[1]))


def _spaces(mdp: MDP, horizon: int | None) -> Spaces:
    observations = Observations(Layout("discrete"), (mdp.n_states,), (0,), horizon)
    return Spaces(observations, Actions.one_of(mdp.n_actions))


def _score(solution: Any) -> Score:
    value, bound = solution.start_value, solution.error_bound
    return Score(value, Interval(value - bound, value + bound))


def _fingerprint(mdp: MDP) -> str:
    """A policy knows states and actions by position, so their names and order must match."""
    return hashlib.sha256(json.dumps([mdp.states.texts, mdp.actions.texts]).encode()).hexdigest()
