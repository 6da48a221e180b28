"""How training programs are compiled, and how they use several CPU cores."""

import contextlib
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax import lax
from jax._src.xla_bridge import backends_are_initialized  # JAX has no public way to ask
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.xla_client import make_cpu_client

from upslope.core.cores import cores

First = TypeVar("First")
Second = TypeVar("Second")

_AXIS = "learner"
_WHOLE, _SPLIT = PartitionSpec(), PartitionSpec(_AXIS)
_CPU_LANES = 4
"""For each core. Their rollouts share XLA's fixed cost per kernel; more would gain little."""
_GPU_LANES = 256
_CACHE_BYTES = 500_000_000
_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
_CPU_DRAFT_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 2,
}
if jax.__version_info__ < (0, 11):  # later releases have only the emitters that are slow to compile
    _CPU_DRAFT_OPTIONS["xla_cpu_use_fusion_emitters"] = False


def choose_compile_cache() -> None:
    """Keep compiled programs on disk, unless JAX has started or the user has chosen a place."""
    if backends_are_initialized() or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with contextlib.suppress(OSError):  # with no writable home, every process compiles
        folder = platformdirs.user_cache_path("upslope", ensure_exists=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder / "jax"))
            jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


class Program(NamedTuple):
    tuned: Callable[..., Any]
    draft: Callable[..., Any]
    """On a CPU, it compiles several times sooner and runs at a fifth of the speed."""


def compile_program(function: Callable[..., Any], paired: bool) -> Program:
    """Jit `function`, inside which `side_by_side` may be called. Each device runs all of it."""
    return _compile(function, 1 + paired, _WHOLE, _WHOLE)


def on_devices(tree: First, paired: bool) -> First:
    """Place arrays as a program returns them, so that its first call is like all the others."""
    return across_devices(jax.device_get(tree), 1 + paired, split=False)


def choose_lanes(runs: int) -> tuple[int, int]:
    """The devices that share this many independent runs, and how many each takes at a time."""
    devices, widest = (min(cores(), runs), _CPU_LANES) if _on_cpu() else (1, _GPU_LANES)
    return devices, min(widest, -(-runs // devices))


def compile_lanes(function: Callable[..., Any], devices: int) -> Program:
    """Jit `function(shared, a, b, c)`. Each device takes a part of the others' first axis."""
    return _compile(function, devices, (_WHOLE, *[_SPLIT] * 3), _SPLIT)


def across_devices(tree: First, devices: int, split: bool) -> First:
    return jax.device_put(tree, NamedSharding(_mesh(devices), _SPLIT if split else _WHOLE))


def map_lanes(function: Callable[..., Any], *lanes: Any) -> Any:
    """A CPU is faster taking lanes in turn, each in its cache; a GPU takes them all at once."""
    if _on_cpu():
        return lax.map(lambda one: function(*one), lanes)
    return jax.vmap(function)(*lanes)


def side_by_side(
    improve_first: Callable[[First], First],
    first: First,
    improve_second: Callable[[Second], Second],
    second: Second,
    paired: bool,
) -> tuple[First, Second]:
    """Run two independent jobs, each on a device of its own if `paired`.

    The devices meet once, where splitting each minibatch would have them meet at every step.
    """
    if not paired:
        return improve_first(first), improve_second(second)
    (flat_first, unravel_first), (flat_second, unravel_second) = map(ravel_pytree, (first, second))
    size = max(flat_first.size, flat_second.size)

    def padded(tree: Any) -> jax.Array:
        flat = ravel_pytree(tree)[0]
        return jnp.pad(flat, (0, size - flat.size))

    mine = lax.cond(
        lax.axis_index(_AXIS) == 0,
        lambda: padded(improve_first(first)),
        lambda: padded(improve_second(second)),
    )
    both = lax.all_gather(mine, _AXIS)
    return unravel_first(both[0, : flat_first.size]), unravel_second(both[1, : flat_second.size])


def own_half(array: jax.Array) -> jax.Array:
    """In a paired program: the half of the first axis that falls to this device."""
    return lax.dynamic_slice_in_dim(
        array, lax.axis_index(_AXIS) * (len(array) // 2), len(array) // 2
    )


def add_halves(array: jax.Array) -> jax.Array:
    return lax.psum(array, _AXIS)


def has_spare_core() -> bool:
    return _on_cpu() and cores() > 1


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _compile(function: Callable[..., Any], devices: int, inputs: Any, outputs: Any) -> Program:
    if jax.default_backend() != "cpu":
        return Program(*[jax.jit(function)] * 2)
    if devices > 1:
        function = jax.shard_map(
            function, mesh=_mesh(devices), in_specs=inputs, out_specs=outputs, check_vma=False
        )
    return Program(
        *(
            jax.jit(function, compiler_options=options)
            for options in (_CPU_OPTIONS, _CPU_DRAFT_OPTIONS)
        )
    )


@cache
def _mesh(devices: int) -> Mesh:
    """JAX's first device, or several CPU devices of our own.

    A client of our own leaves the caller's device count alone, and works after JAX has started.
    """
    source: Any = make_cpu_client(num_devices=devices) if devices > 1 else jax
    return Mesh(np.array(source.local_devices()[:devices]), (_AXIS,))
