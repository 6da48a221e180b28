"""The one update: learn from a rollout, whichever collector and algorithm it is for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from upslope.core.errors import InputError
from upslope.deep import curiosity, scales
from upslope.deep.agent import Agent, Scale, Weights
from upslope.deep.batch import assess
from upslope.deep.loss import Samples, log_probability, surrogate
from upslope.deep.metrics import Diagnostics
from upslope.deep.rollout import Rollout
from upslope.deep.runtime import side_by_side
from upslope.deep.settings import Baseline, Credit, Settings

X = np.zeros(8, np.float32)
X[:5] = [0.5, 0.05, 2.0, 0.5, 1.0]

MOST_BATCH_NUMBERS = 1_000_000_000
_ADAM = optax.scale_by_adam(eps=1e-6)


@dataclass(frozen=True)
class Recipe:
    """The settings that shape the compiled update."""

    agent: Agent
    credit: Credit
    baseline: Baseline
    whole_episodes: bool
    epochs: int
    minibatch: int | None
    """None takes one step on the whole batch."""

    @staticmethod
    def of(agent: Agent, settings: Settings) -> "Recipe":
        assert settings.baseline is not None
        minibatch = settings.minibatch if settings.algo == "ppo" else None
        return Recipe(
            agent,
            settings.credit,
            settings.baseline,
            settings.whole_episodes,
            settings.epochs,
            minibatch,
        )

    def check_batch_size(self, samples: int) -> None:
        spaces = self.agent.spaces
        widest = max(getattr(self.agent.actor, "widths", [spaces.observations.features]))
        numbers = samples * (
            widest + 2 * spaces.observations.size + spaces.actions.size + self.epochs
        )
        if numbers > MOST_BATCH_NUMBERS:
            length = "horizon" if self.whole_episodes else "rollout"
            raise InputError(
                f"A batch of {samples:,} steps would hold {numbers:,} numbers and the limit is "
                f"{MOST_BATCH_NUMBERS:,}; lower envs or {length}."
            )

    def draw_orders(
        self, random: np.random.Generator, updates: int, samples: int
    ) -> np.ndarray | None:
        """[updates, gradient steps, minibatch]: a fresh shuffle for every epoch.

        Minibatches are of equal size, padded with the index `samples`. NumPy shuffles several
        times faster than XLA's sort.
        """
        if self.minibatch is None:
            return None
        count = -(-samples // self.minibatch)
        size = -(-samples // count)
        indices = np.minimum(np.arange(count * size), samples)
        orders = random.permuted(np.tile(indices, (updates * self.epochs, 1)), axis=1)
        return orders.astype(np.int32).reshape(updates, -1, size)


class Knobs(NamedTuple):
    """The settings that can change without compiling again."""

    steps: Any
    lr: Any
    gamma: Any
    gae_lambda: Any
    clip: Any
    entropy: Any
    x: Any

    @staticmethod
    def of(settings: Settings) -> "Knobs":
        rates = (np.float32(getattr(settings, name)) for name in Knobs._fields[1:-1])
        return Knobs(np.int32(settings.steps), *rates, X.copy())


class State(NamedTuple):
    weights: Weights
    actor_adam: Any
    critic_adam: Any
    credit_size: Any
    """[streams, 1]: the running size of whole-episode credit."""
    visits: Any
    steps: Any
    updates: Any

    @staticmethod
    def initial(agent: Agent, random: np.random.Generator) -> "State":
        weights = agent.initial(random)
        # In NumPy, because each eager JAX operation would be compiled by itself.
        actor_adam, critic_adam = (
            optax.ScaleByAdamState(np.int32(0), np.zeros_like(vector), np.zeros_like(vector))
            for vector in (weights.actor, weights.critic)
        )
        credit_size = np.zeros((agent.streams, 1), np.float32)
        visits = curiosity.no_visits(agent.streams > 1)
        return State(
            weights, actor_adam, critic_adam, credit_size, visits, np.int32(0), np.int32(0)
        )


def update(
    recipe: Recipe, knobs: Knobs, state: State, rollout: Rollout, order: Array | None
) -> tuple[State, Diagnostics]:
    agent, live = recipe.agent, rollout.live.ravel()
    count = live.sum(dtype=jnp.int32)
    remaining = (1 - state.steps / knobs.steps).astype(jnp.float32)
    samples_raw = _flat(rollout.observations)

    # The batch is read through the scale that chose its actions, so that the first ratio is 1.
    # Only the first batch, which had no scale, brings its own.
    share = (count / (state.steps + count)).astype(jnp.float32)
    seen = scales.blend(state.weights.observation_scale, scales.measure(samples_raw, live), share)
    used = jax.tree.map(
        lambda new, old: jnp.where(state.steps == 0, new, old),
        seen,
        state.weights.observation_scale,
    )
    weights = state.weights._replace(observation_scale=used)
    featurize = agent.featurizer(used)

    rewards, visits = rollout.rewards[None], state.visits
    if agent.streams > 1:
        arrived = featurize(_flat(rollout.next_observations))
        visits, bonus = curiosity.novelty(
            visits, arrived, live, bool(agent.spaces.observations.counts)
        )
        # Centred, or the bonus would be a reason to put off the episode's end.
        bonus -= scales.measure(bonus[None], live).mean[0]
        rewards = jnp.stack([rollout.rewards, bonus.reshape(rollout.rewards.shape)])

    assessment = assess(
        agent,
        weights,
        rollout,
        rewards,
        recipe.credit,
        recipe.baseline,
        knobs.gamma,
        knobs.gae_lambda,
    )
    credit, targets, values = (jnp.where(live, _flat(part), 0) for part in assessment)
    credit, credit_size = _unitless(recipe, credit, live, state.credit_size)
    if agent.streams > 1:
        credit = (
            credit[:1] + knobs.x[2] * jnp.maximum(1 - (1 - remaining) / knobs.x[3], 0) * credit[1:]
        )

    target_scale = scales.measure(targets, live)
    value_scale = scales.blend(
        weights.value_scale,
        target_scale,
        jnp.maximum(1 / (state.updates + 1), knobs.x[1]).astype(jnp.float32),
    )
    standard_targets = scales.divide(targets - value_scale.mean, value_scale.std)

    lr = knobs.lr * remaining
    masks = None if rollout.masks is None else _flat(rollout.masks)
    weight = (live[None] * (live.size / count)).astype(jnp.float32)
    entropy_weight = knobs.entropy * remaining if agent.discrete else 0.0

    def fit_actor(learner: Any) -> Any:
        old, _ = log_probability(
            agent, weights.actor, Samples(featurize(samples_raw), masks, _flat(rollout.actions))
        )

        def loss(parameters: Array, batch: Any) -> tuple[Array, Any]:
            raw, masks, actions, old, credit, weight = batch
            new, entropy = log_probability(
                agent, parameters, Samples(featurize(raw), masks, actions)
            )
            gain = (
                surrogate(new - old[0], credit[0], knobs.clip)
                + entropy_weight * weight[0] * entropy
            )
            return -gain.mean(), (weight[0], new - old[0], entropy)

        data = (samples_raw, masks, _flat(rollout.actions), old[None], credit, weight)
        learner, (counted, log_ratio, entropy) = _descend(
            loss, learner[:2], data, order, lr, knobs.x[0]
        )
        kl = jnp.expm1(log_ratio) - log_ratio
        averages = jnp.where(counted > 0, jnp.stack([entropy, kl]), 0).sum(1) / jnp.maximum(
            (counted > 0).sum(), 1
        )
        return (*learner, averages)

    def fit_critic(learner: Any) -> Any:
        def loss(parameters: Array, batch: Any) -> tuple[Array, None]:
            raw, targets, weight = batch
            errors = agent.critic.bind(parameters)(featurize(raw)) - targets
            return 0.5 * (weight * errors**2).mean(), None

        return _descend(
            loss,
            learner,
            (samples_raw, standard_targets, weight),
            order,
            lr * knobs.x[4],
            knobs.x[0],
        )[0]

    (actor, actor_adam, (entropy, kl)), (critic, critic_adam) = side_by_side(
        fit_actor,
        (weights.actor, state.actor_adam, jnp.zeros(2, jnp.float32)),
        fit_critic,
        (weights.critic, state.critic_adam),
    )
    weights = Weights(actor, critic, seen, value_scale)
    missed = scales.measure(targets[:1] - values[:1], live).std[0, 0]
    diagnostics = Diagnostics(
        entropy,
        kl,
        1 - (missed / target_scale.std[0, 0]) ** 2,
        jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(weights)])).all(),
    )
    state = State(
        weights,
        actor_adam,
        critic_adam,
        credit_size,
        visits,
        state.steps + count,
        state.updates + 1,
    )
    return state, diagnostics


def _unitless(recipe: Recipe, credit: Array, live: Array, size: Array) -> tuple[Array, Array]:
    """Credit of about unit size, and the running size to use next time."""
    if not recipe.whole_episodes:
        mean, std = scales.measure(credit, live)
        return jnp.where(live, scales.divide(credit - mean, std), 0), size
    # Centring would add a baseline that was not asked for. Dividing by this batch's own size or
    # length would favour batches of short episodes, so the size comes from earlier batches.
    now = abs(credit).sum(1, keepdims=True)
    size = jnp.where(size > 0, size, now)
    return scales.divide(credit, size / live.size), 0.8 * size + 0.2 * now


def _descend(
    loss: Callable[[Array, Any], tuple[Array, Any]],
    learner: tuple[Array, Any],
    data: Any,
    order: Array | None,
    lr: Array,
    longest: Array,
) -> tuple[tuple[Array, Any], Any]:
    """Take a step on each minibatch of `data`; also return what `loss` reported on the last."""

    def step(learner: tuple[Array, Any], batch: Any) -> tuple[tuple[Array, Any], Any]:
        parameters, adam = learner
        gradient, report = jax.grad(loss, has_aux=True)(parameters, batch)
        if order is not None:
            gradient *= jnp.minimum(1, longest * lax.rsqrt(gradient @ gradient))
        direction, adam = _ADAM.update(gradient, adam)
        return (parameters - lr * direction, adam), report

    if order is None:
        return step(learner, data)
    # One row per sample makes a minibatch a single gather; the extra row of zeros pads.
    parts, structure = jax.tree.flatten(data)
    table = jnp.pad(jnp.concatenate(parts, dtype=jnp.float32).T, ((0, 1), (0, 0)))
    ends = np.cumsum([len(part) for part in parts[:-1]])

    def minibatch_step(learner: tuple[Array, Any], indices: Array) -> tuple[tuple[Array, Any], Any]:
        columns = table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False).T
        return step(
            learner, structure.unflatten(jnp.split(lax.optimization_barrier(columns), ends))
        )

    learner, reports = lax.scan(minibatch_step, learner, order)
    return learner, jax.tree.map(lambda report: report[-1], reports)


def _flat(array: Array) -> Array:
    """[rows, T, E] -> [rows, samples]."""
    return array.reshape(len(array), -1)
