"""`upslope.export`: the greedy policy as ONNX, traced from the code that `policy.act` runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from upslope.core.errors import InputError, import_extra
from upslope.core.files import PathLike, atomic_path, check_writable
from upslope.core.result import Result, text_table
from upslope.deep.folder import NetworkSource
from upslope.deep.policy import Policy
from upslope.deep.run import Run, find_policy


@dataclass(frozen=True, repr=False)
class Export(Result):
    """What `export` wrote."""

    out: Path
    """The ONNX file."""
    inputs: dict[str, str]
    """The type and shape of each, by name."""
    outputs: dict[str, str]
    """Likewise."""

    def summary(self) -> str:
        rows = [
            (name, kind, form)
            for kind, named in (("input", self.inputs), ("output", self.outputs))
            for name, form in named.items()
        ]
        return f"Wrote {self.out}\n{text_table(['name', 'kind', 'type'], rows)}"

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def export(
    run: PathLike | Run | Policy,
    *,
    out: PathLike,
    network: NetworkSource = None,
    overwrite: bool = False,
) -> Export:
    """Write an ONNX model from a batch of raw observations to actions ready for `env.step`.

    Inputs are `obs`, then `step`, `memory` and `action_mask` if the policy needs them. Outputs are
    `action`, `value` and `next_memory`. A `Dict` or `Tuple` space gives one name for each part,
    such as `obs.position`.

    Args:
        run: A run's folder, a `Run` or a `Policy`.
        out: The .onnx file to write.
        network: The network of your own that the run was trained with, if it had one.
        overwrite: Replace `out` if it exists.
    """
    onnx = import_extra("onnx", "onnx")
    from upslope.deep.onnx_graph import to_onnx

    path = check_writable(out, overwrite)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"out must end in .onnx, not {path.name!r}.")
    policy = find_policy(run, network)
    agent, (observations, actions) = policy.agent, vars(policy.agent.spaces).values()
    names = observations.layout.names("obs")
    inputs = {
        name: (leaf.shape, leaf.dtype)
        for name, leaf in zip(names, observations.layout.leaves, strict=True)
    }
    if observations.horizon:
        inputs["step"] = ((), "int64")
    if agent.memory:
        inputs["memory"] = ((agent.memory,), "float32")
    if policy.needs_mask:
        inputs["action_mask"] = ((sum(actions.counts),), "bool")
    outputs = {
        name: leaf.dtype
        for name, leaf in zip(actions.layout.names("action"), actions.layout.leaves, strict=True)
    }

    def flat(given: dict[str, Any]) -> Any:
        seen = observations.layout.build(given[name] for name in names)
        seen = jnp.stack([seen, given["step"]]) if observations.horizon else seen
        return observations.flatten(seen, jnp), observations.frame(seen, jnp)

    def act(*arrays: Any) -> list[Any]:
        given, weights = (
            dict(zip(inputs, arrays, strict=True)),
            jax.tree.map(jnp.asarray, policy.weights),
        )
        raw, frames = jax.vmap(flat, out_axes=(1, 0))(given)
        masks, memory = (
            given[name].T if name in given else None for name in ("action_mask", "memory")
        )
        chosen, computed = agent.decider(weights)(raw, masks, None, frames, memory)
        if agent.critic:
            values = agent.values(weights, raw)
        else:
            values = weights.value_scale.restore(agent.values_in(computed))
        remembered = [computed[-agent.memory :].T] if agent.memory else []
        return [*actions.layout.take(actions.to_env(chosen)), values[0], *remembered]

    outputs |= dict.fromkeys(["value", "next_memory"][: 1 + bool(agent.memory)], "float32")
    model = to_onnx(act, inputs, outputs)
    with atomic_path(path) as scratch:
        onnx.save(model, scratch)

    def described(values: Any) -> dict[str, str]:
        return {value.name: onnx.helper.printable_type(value.type) for value in values}

    return Export(path, described(model.graph.input), described(model.graph.output))
