"""Each step's part in the trainer's gradient, from the trainer's own credit and loss.

The networks are swapped for stand-ins. The critic looks its value up. The actor's parameters are
the logits of the samples themselves, so one backward pass keeps every sample's gradient apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from upslope.deep.agent import Agent, Scale, Weights
from upslope.deep.batch import assess
from upslope.deep.loss import FORBIDDEN, ActorSamples, actor_loss, log_probability
from upslope.deep.recipe import Knobs, Recipe
from upslope.deep.rollout import Rollout
from upslope.deep.runtime import choose_compile_cache
from upslope.deep.settings import Baseline, Credit, Settings, choose_settings
from upslope.envs.actions import Actions
from upslope.envs.layout import Layout
from upslope.envs.observations import Observations
from upslope.envs.spaces import Spaces

ESTIMATORS: tuple[tuple[Any, Any], ...] = tuple(
    (credit, baseline)
    for credit in get_args(Credit)
    for baseline in get_args(Baseline)
    if credit != "advantage" or baseline == "value"
)


class Steps(NamedTuple):
    """Whole episodes. The last two axes are [step, episode]."""

    logits: Any
    """[actions, ...], of the policy whose gradient is wanted."""
    old_logits: Any
    """Those that the loss takes its ratio against."""
    actions: Any
    rewards: Any
    values: Any
    lengths: Any
    """[episode]."""


@dataclass(frozen=True)
class _Logits:
    actions: int
    size: int

    def bind(self, parameters: Array, product: Any = None) -> Callable[[Array], Array]:
        return lambda _: parameters.reshape(self.actions, -1)


class _StandIn(Agent):
    """What it observes is the state's value."""

    def featurizer(self, scale: Scale) -> Callable[[Array], Array]:
        return lambda raw: raw

    def values(self, weights: Weights, raw: Array, frames: Any = None, memory: Any = None) -> Array:
        return raw


def reinforce_settings(**given: Any) -> Settings:
    """The trainer's settings for whole episodes; None leaves one at its default."""
    choose_compile_cache()
    return choose_settings({"algo": "reinforce"} | given)


def logits_of(policy: np.ndarray) -> np.ndarray:
    """The trainer's logits for these probabilities."""
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(policy), FORBIDDEN).astype(np.float32)


def step_gradients(steps: Steps, settings: Settings, clip: float) -> Any:
    """[estimator, action, step, episode], where each `settings.envs` episodes are one batch."""
    return _step_gradients(steps, Knobs.of(settings), clip, settings.envs)


@partial(jax.jit, static_argnums=3)
def _step_gradients(steps: Steps, knobs: Knobs, clip: Array, envs: int) -> Array:
    actions, horizon, _ = steps.logits.shape
    network: Any = _Logits(actions, steps.logits.size)
    spaces = Spaces(Observations(Layout("real")), Actions.one_of(actions))
    agent = _StandIn(spaces, network, network)
    times, unused = jnp.arange(horizon)[:, None], jnp.zeros((0, 1))
    live, last, values = times < steps.lengths, times == steps.lengths - 1, steps.values[None]
    chosen, rewards, nothing = steps.actions[None], steps.rewards, Scale(unused, unused)
    rollout = Rollout(values, None, chosen, steps.logits, rewards, values, last, last, live)
    batches = jax.tree.map(lambda part: part.reshape(*part.shape[:-1], -1, envs), rollout)

    def credit_of(credit: Credit, baseline: Baseline) -> Array:
        recipe = Recipe(agent, credit, baseline, whole_episodes=True, epochs=1, minibatch=None)
        weights = Weights(unused, unused, nothing, nothing)

        def of_batch(batch: Rollout) -> Array:
            return assess(recipe, knobs, weights, batch, batch.rewards[None]).credit

        return jnp.where(live.ravel(), jax.vmap(of_batch, -2, -2)(batches).reshape(1, -1), 0)

    taken, weight = chosen.reshape(1, -1), live.reshape(1, -1)
    old, _ = log_probability(agent, steps.old_logits.reshape(actions, -1), unused, None, taken)
    descent = jax.grad(actor_loss(agent, nothing, clip, entropy_weight=0), has_aux=True)

    def ascent(credit: Array) -> Array:
        samples = ActorSamples(unused, None, taken, old[None], credit, weight)
        return -live.size * descent(steps.logits.ravel(), samples)[0]  # the loss is a mean

    credits = jnp.stack([credit_of(*estimator) for estimator in ESTIMATORS])
    return jax.vmap(ascent)(credits).reshape(-1, *steps.logits.shape)
