"""Gymnasium's classic control tasks in JAX. Tests hold each to the original, step for step."""

import math

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete
from jax import Array, random

from upslope.deep.compiled.protocol import CompiledEnv

Outcome = tuple[Array, Array | float, Array | bool]


def _box(low: list[float], high: list[float]) -> Box:
    return Box(np.array(low, np.float32), np.array(high, np.float32))


def _symmetric(*high: float) -> Box:
    return _box([-bound for bound in high], list(high))


def _uniform(key: Array, *radii: float) -> Array:
    """Up to four numbers, each uniform within its radius of 0.

    They are cut from the key's own 64 random bits. Running JAX's generator for them would take
    a tenth of the training time and of the compile time.
    """
    first, second = random.key_data(key)
    parts = jnp.stack([first >> 16, second >> 16, first & 0xFFFF, second & 0xFFFF][: len(radii)])
    return ((parts + 0.5) / 2**15 - 1) * np.array(radii, np.float32)


def _wrapped(angle: Array) -> Array:
    """The same angle, in -π..π."""
    return angle - 2 * math.pi * jnp.round(angle / (2 * math.pi))


class CartPole(CompiledEnv):
    """The state is the cart's position and speed, then the pole's angle and spin."""

    observation_space = _symmetric(4.8, math.inf, math.radians(24), math.inf)
    action_space = Discrete(2)
    horizon = 500

    def reset(self, key: Array) -> Array:
        return _uniform(key, 0.05, 0.05, 0.05, 0.05)

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        gravity, mass, pole_mass, half_length, dt = 9.8, 1.1, 0.1, 0.5, 0.02
        _, speed, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (20.0 * action - 10 + pole_mass * half_length * spin**2 * sin) / mass
        inertia = half_length * (4 / 3 - pole_mass * cos**2 / mass)
        spin_rate = (gravity * sin - cos * push) / inertia
        speed_rate = push - pole_mass * half_length * spin_rate * cos / mass
        state = state + dt * jnp.stack([speed, speed_rate, spin, spin_rate])
        return state, 1.0, (abs(state[0]) > 2.4) | (abs(state[2]) > math.radians(12))


class Acrobot(CompiledEnv):
    """The state is the two joints' angles, then their spins (Sutton and Barto's equations)."""

    observation_space = _symmetric(1, 1, 1, 1, 4 * math.pi, 9 * math.pi)
    action_space = Discrete(3)
    horizon = 500

    def reset(self, key: Array) -> Array:
        return _uniform(key, 0.1, 0.1, 0.1, 0.1)

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        def rates(state: Array) -> Array:
            # Links of unit mass, length and inertia, with their weight at the middle.
            upper, lower, upper_spin, lower_spin = state
            sin, cos = jnp.sin(lower), jnp.cos(lower)
            inertia, coupling = 3.5 + cos, 1.25 + cos / 2
            lower_pull = 4.9 * jnp.sin(upper + lower)
            upper_pull = lower_pull + 14.7 * jnp.sin(upper)
            upper_pull -= sin * lower_spin * (lower_spin / 2 + upper_spin)
            torque = action - 1 + coupling / inertia * upper_pull - lower_pull
            lower_rate = (torque - sin * upper_spin**2 / 2) / (1.25 - coupling**2 / inertia)
            upper_rate = -(coupling * lower_rate + upper_pull) / inertia
            return jnp.stack([upper_spin, lower_spin, upper_rate, lower_rate])

        dt = 0.2  # one step of fourth-order Runge-Kutta
        k1 = rates(state)
        k2 = rates(state + dt / 2 * k1)
        k3 = rates(state + dt / 2 * k2)
        k4 = rates(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        fastest = self.observation_space.high[4:]
        state = jnp.concatenate([_wrapped(state[:2]), state[2:].clip(-fastest, fastest)])
        raised = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, raised - 1.0, raised

    def observe(self, state: Array) -> Array:
        upper, lower, *spins = state
        return jnp.stack([jnp.cos(upper), jnp.sin(upper), jnp.cos(lower), jnp.sin(lower), *spins])


class _Valley(CompiledEnv):
    """The state is the car's position and speed."""

    observation_space = _box([-1.2, -0.07], [0.6, 0.07])

    def reset(self, key: Array) -> Array:
        return _uniform(key, 0.1, 0) - jnp.array([0.5, 0])

    def _drive(self, state: Array, push: Array, goal: float) -> tuple[Array, Array]:
        speed = (state[1] + push - 0.0025 * jnp.cos(3 * state[0])).clip(-0.07, 0.07)
        position = (state[0] + speed).clip(-1.2, 0.6)
        speed = jnp.where((position <= -1.2) & (speed < 0), 0, speed)
        return jnp.stack([position, speed]), (position >= goal) & (speed >= 0)


class MountainCar(_Valley):
    action_space = Discrete(3)
    horizon = 200

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        state, arrived = self._drive(state, 0.001 * (action - 1), goal=0.5)
        return state, -1.0, arrived


class MountainCarContinuous(_Valley):
    action_space = _symmetric(1)
    horizon = 999

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        state, arrived = self._drive(state, 0.0015 * action[0], goal=0.45)
        return state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived


class Pendulum(CompiledEnv):
    """The state is the angle from upright, and the spin."""

    observation_space = _symmetric(1, 1, 8)
    action_space = _symmetric(2)
    horizon = 200

    def reset(self, key: Array) -> Array:
        return _uniform(key, math.pi, 1)

    def step(self, state: Array, action: Array, key: Array) -> Outcome:
        (angle, spin), torque, dt = state, action[0], 0.05
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = (spin + dt * (15 * jnp.sin(angle) + 3 * torque)).clip(-8, 8)
        return jnp.stack([angle + dt * spin, spin]), -cost, False

    def observe(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])


TWINS: dict[str, tuple[type[CompiledEnv], str]] = {
    "CartPole-v1": (CartPole, "cartpole:CartPoleEnv"),
    "Acrobot-v1": (Acrobot, "acrobot:AcrobotEnv"),
    "MountainCar-v0": (MountainCar, "mountain_car:MountainCarEnv"),
    "MountainCarContinuous-v0": (
        MountainCarContinuous,
        "continuous_mountain_car:Continuous_MountainCarEnv",
    ),
    "Pendulum-v1": (Pendulum, "pendulum:PendulumEnv"),
}


def find_twin(name: str) -> CompiledEnv | None:
    """The twin of a registered id, unless someone has registered something else under it."""
    if name not in TWINS:
        return None
    twin, entry_point = TWINS[name]
    spec = gymnasium.spec(name)
    original = spec.entry_point == f"gymnasium.envs.classic_control.{entry_point}"
    return twin() if original and not spec.kwargs and not spec.additional_wrappers else None
