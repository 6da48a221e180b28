"""A JAX function of batches as an ONNX graph, operation for operation."""

import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from upslope.core.errors import InputError

OPSET = 18
_SAME = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "neg": "Neg", "abs": "Abs",
    "max": "Max", "min": "Min", "pow": "Pow", "sqrt": "Sqrt", "exp": "Exp", "log": "Log",
    "tanh": "Tanh", "logistic": "Sigmoid", "erf": "Erf", "sin": "Sin", "cos": "Cos",
    "eq": "Equal", "gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual",
    "and": "And", "or": "Or", "not": "Not", "copy": "Identity", "stop_gradient": "Identity",
    "optimization_barrier": "Identity", "round": "Round",
}  # fmt: skip
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}

Value = Any
"""The name of a tensor in the graph, or a NumPy array that is already known."""


def to_onnx(
    function: Callable[..., list[Any]],
    inputs: dict[str, tuple[tuple[int, ...], str]],
    outputs: dict[str, str],
) -> Any:
    """`inputs` has each argument's shape, less the batch axis, and type; `outputs` each type."""
    (batch,) = jax.export.symbolic_shape("batch")
    arguments = [
        jax.ShapeDtypeStruct((batch, *shape), jax.dtypes.canonicalize_dtype(dtype))
        for shape, dtype in inputs.values()
    ]
    traced, graph = jax.make_jaxpr(function)(*arguments), _Graph(next(iter(inputs)))
    given = [
        graph.cast(name, argument.dtype) for name, argument in zip(inputs, arguments, strict=True)
    ]
    results = graph.run(traced, given)
    for (name, dtype), result in zip(outputs.items(), results, strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.cast(result, dtype)], [name]))
    declared = (
        [_declare(name, dtype, shape) for name, (shape, dtype) in inputs.items()],
        [
            _declare(name, dtype, found.shape[1:])
            for (name, dtype), found in zip(outputs.items(), traced.out_avals, strict=True)
        ],
    )
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "policy", *declared, initializer=graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="upslope",
    )


def _declare(name: str, dtype: Any, shape: Sequence[int]) -> Any:
    return helper.make_tensor_value_info(name, _type(dtype), ["batch", *shape])


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class _Graph:
    def __init__(self, first_input: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._batch = self.node("Shape", first_input, end=1)

    def node(self, operator: str, *operands: Value, **attributes: Any) -> str:
        names = [self._named(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [f"_{len(self.nodes)}"], **attributes))
        return f"_{len(self.nodes) - 1}"

    def cast(self, value: Value, dtype: Any) -> str:
        return self.node("Cast", value, to=_type(dtype))

    def run(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        known |= zip(jaxpr.constvars, map(np.asarray, closed.consts), strict=True)

        def read(variable: Any) -> Value:
            literal = isinstance(variable, Literal)
            return np.asarray(variable.val, variable.aval.dtype) if literal else known[variable]

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            known |= zip(equation.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, operands: list[Value]) -> list[Value]:
        primitive, params = equation.primitive, equation.params
        shapes = [variable.aval.shape for variable in equation.outvars]
        if primitive.name in ("jit", "custom_jvp_call", "custom_vjp_call"):
            return self.run(params.get("jaxpr") or params["call_jaxpr"], operands)
        fixed = all(isinstance(size, int) for shape in shapes for size in shape)
        if fixed and not any(isinstance(operand, str) for operand in operands):
            # Work on weights alone is done now, which leaves plain matrices in the file.
            found = primitive.bind(*operands, **params)
            return list(map(np.asarray, found if primitive.multiple_results else [found]))
        if primitive.name == "split":
            ends = np.cumsum(params["sizes"])
            spans = zip(ends - params["sizes"], ends, strict=True)
            return [
                self.node("Slice", operands[0], [first], [stop], [params["axis"]])
                for first, stop in spans
            ]
        return [self._translate(equation, shapes[0], *operands)]

    def _translate(self, equation: Any, shape: tuple[Any, ...], x: Value, *others: Value) -> str:
        node, params, dtype = self.node, equation.params, equation.outvars[0].aval.dtype
        one = np.ones((), dtype)
        match name := equation.primitive.name:
            case _ if name in _SAME:
                return node(_SAME[name], x, *others)
            case _ if name in _REDUCTIONS:
                return node(
                    _REDUCTIONS[name], x, list(params["axes"]), keepdims=0, noop_with_empty_axes=1
                )
            case "ne":
                return node("Not", node("Equal", x, *others))
            case "square" | "integer_pow":
                return node("Pow", x, one * params.get("y", 2))
            case "rsqrt":
                return node("Reciprocal", node("Sqrt", x))
            case "erfc":
                return node("Sub", one, node("Erf", x))
            case "log1p":
                return node("Log", node("Add", x, one))
            case "expm1":
                return node("Sub", node("Exp", x), one)
            case "select_n" if len(others) == 2:
                return node("Where", x, others[1], others[0])
            case "convert_element_type":
                return self.cast(x, dtype)
            case "argmax":
                return self.cast(node("ArgMax", x, axis=params["axes"][0], keepdims=0), dtype)
            case "transpose":
                return node("Transpose", x, perm=params["permutation"])
            case "reshape" | "squeeze" if params.get("dimensions") is None or name == "squeeze":
                return node("Reshape", x, self._shape(shape), allowzero=1)
            case "broadcast_in_dim":
                added = [
                    axis for axis in range(len(shape)) if axis not in params["broadcast_dimensions"]
                ]
                return node(
                    "Expand", node("Unsqueeze", x, added) if added else x, self._shape(shape)
                )
            case "slice" if params["strides"] is None:
                return node(
                    "Slice",
                    x,
                    self._shape(params["start_indices"]),
                    self._shape(params["limit_indices"]),
                )
            case "gather" if not isinstance(others[0], str) and others[0].ndim == 1:
                # With a batch axis of unknown length, JAX writes a plain slice as this.
                axes = list(params["dimension_numbers"].start_index_map)
                starts, sizes = others[0].tolist(), [params["slice_sizes"][axis] for axis in axes]
                stops = [start + size for start, size in zip(starts, sizes, strict=True)]
                return node(
                    "Reshape",
                    node("Slice", x, starts, self._shape(stops), axes),
                    self._shape(shape),
                )
            case "concatenate":
                return node("Concat", x, *others, axis=params["dimension"])
            case "stack":
                return node(
                    "Concat",
                    *(node("Unsqueeze", part, [params["axis"]]) for part in (x, *others)),
                    axis=params["axis"],
                )
            case "dot_general":
                if params["dimension_numbers"] == (((1,), (0,)), ((), ())) and len(shape) == 2:
                    return node("MatMul", x, *others)
                return node("Einsum", x, *others, equation=_einsum(equation))
        raise InputError(f"The network uses JAX's {name}, which export cannot write as ONNX.")

    def _shape(self, sizes: Sequence[Any]) -> str:
        """A size that is some multiple of the batch becomes -1, for `Reshape` to work out."""
        parts = (
            self._batch if str(size) == "batch" else [size if isinstance(size, int) else -1]
            for size in sizes
        )
        return self.node("Concat", *parts, axis=0)

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.array(value, np.int64) if isinstance(value, list) else np.asarray(value)
        self.constants.append(numpy_helper.from_array(array, f"_constant{len(self.constants)}"))
        return str(self.constants[-1].name)


def _einsum(equation: Any) -> str:
    """`dot_general`'s axes as letters. Its result has the shared axes, then each side's own."""
    summed, shared = equation.params["dimension_numbers"]
    letters = iter(string.ascii_lowercase)
    left, right = ([next(letters) for _ in operand.aval.shape] for operand in equation.invars)
    for mine, theirs in (*zip(*summed, strict=True), *zip(*shared, strict=True)):
        right[theirs] = left[mine]
    result = [left[axis] for axis in shared[0]]
    result += [letter for letter in left + right if (letter in left) != (letter in right)]
    return f"{''.join(left)},{''.join(right)}->{''.join(result)}"
