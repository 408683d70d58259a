"""Turns a call of the extension, whose fields hold a graph's values, into that graph's operations.

A graph learns its values' types and ranks only with their sizes, which may be in a run. The array
functions need both at once, so they are worked out here.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from kilnn import _core
from kilnn._dtypes import BOOL, FLOAT32, FLOATS, INT32, INT64, DType
from kilnn._elementwise import _PREDICATES
from kilnn._shapes import shape_of
from kilnn._value import Value

Fields: TypeAlias = dict[str, Any]

# The tensors of the operations that take more than src, in the order of graph.h.
_INPUTS = {
    "attention": ("query", "key", "value", "mask"),
    "binary": ("a", "b"),
    "conv": ("src", "weights", "bias"),
    "gather": ("src", "indices"),
    "gather_elements": ("src", "indices"),
    "gather_nd": ("src", "indices"),
    "matmul": ("src", "weights", "bias"),
    "non_max_suppression": ("boxes", "scores"),
    "norm": ("src", "scale", "shift", "given_mean", "given_variance"),
    "roi_align": ("src", "regions", "images"),
    "scatter_elements": ("src", "indices", "updates"),
    "scatter_nd": ("src", "indices", "updates"),
    "select": ("condition", "a", "b"),
    "sequence_mask": ("src", "lengths"),
}
# Those that return a tuple, and its length. A graph cuts what is selected to its count itself.
_RESULTS = {"attention": 2, "non_max_suppression": 2, "norm": 5, "pool": 2, "top_k": 2}


def dtype_of(operand: Any) -> DType:  # noqa: ANN401
    if isinstance(operand, Value):
        return operand.dtype
    if not isinstance(operand, tuple):
        return _core.dtype_of(_core.as_array(operand))
    if len(operand) not in (2, 3):
        raise TypeError("graph: a tuple is not (array, scale) or (array, scale, zero_point)")
    dtype = dtype_of(operand[0])
    return dtype if dtype in FLOATS or operand[1] is None else FLOAT32


def value_in(graph: object, tensor: object) -> Value:
    """The value itself, or a new constant."""
    if not isinstance(tensor, Value):
        array = _core.as_array(tensor)
        return Value(graph, _core.graph_constant(graph, array), _core.dtype_of(array), array.ndim)
    if tensor._graph is not graph:
        raise ValueError("graph: values of two graphs meet")
    return tensor


def _graph_of(items: Iterable[object]) -> object:
    for item in items:
        if isinstance(item, Value):
            return item._graph
        if isinstance(item, list | tuple) and (graph := _graph_of(item)):
            return graph
    return None


def _rank(operation: str, fields: Fields, ranks: list[int]) -> int:
    match operation:
        case "binary" | "select":
            return max(ranks)
        case "matmul":
            return max(ranks[:2]) - (1 in ranks[:2])
        case "gather":
            return ranks[0] + ranks[1] - 1
        case "gather_nd":
            depth = shape_of(fields["indices"])[-1]
            if not isinstance(depth, int):
                raise ValueError("gather_nd: in a graph, the last size of indices must be known")
            return ranks[0] + ranks[1] - 1 - depth - int(fields.get("batch_axes", 0))
        case "reduce" if not fields.get("keep_axes"):
            return ranks[0] - np.size(fields["axes"]) if "axes" in fields else 0
        case "nonzero" | "non_max_suppression":
            return 2
    return ranks[0]


def _dtype(operation: str, fields: Fields) -> DType:
    """The type that graph.h gives the result."""
    if operation in ("nonzero", "non_max_suppression") or fields.get("kind") in (
        "argmin",
        "argmax",
    ):
        return INT64
    if isinstance(fields.get("function"), str) and fields["function"] in _PREDICATES:
        return BOOL
    first = fields["a" if operation == "select" else _INPUTS.get(operation, ("src",))[0]]
    dtype = FLOAT32 if _is_scaled(first) else dtype_of(first)
    if operation in ("conv", "matmul") and dtype not in FLOATS:
        return FLOAT32 if _is_scaled(fields["weights"]) else INT32
    if operation == "binary" and dtype not in FLOATS and dtype_of(fields["b"]) in FLOATS:
        return dtype_of(fields["b"])
    return dtype


def _is_scaled(operand: object) -> bool:
    return isinstance(operand, tuple) and operand[1] is not None


class _Recorder:
    def __init__(self, graph: object) -> None:
        self.graph = graph

    def coding(self, scale: object = None, zero_point: object = None) -> list[int]:
        if isinstance(scale, int | float):
            scale = np.float32(scale)
        if isinstance(zero_point, int | float):
            zero_point = (np.int32 if isinstance(zero_point, int) else np.float32)(zero_point)
        return [0 if part is None else self.number(part) for part in (scale, zero_point)]

    def number(self, operand: object) -> int:
        if isinstance(operand, tuple):
            scale, zero_point = self.coding(*operand[1:])
            return _core.graph_convert(self.graph, self.number(operand[0]), scale, zero_point)
        return 0 if operand is None else value_in(self.graph, operand)._id

    def convert(self, operand: Any, dtype: DType, *coding: object) -> Value:  # noqa: ANN401
        if isinstance(operand, Value) and operand.dtype == dtype and not coding:
            return operand
        scale, zero_point = self.coding(*coding)
        number = _core.graph_convert(self.graph, self.number(operand), scale, zero_point, dtype)
        return Value(self.graph, number, dtype, len(shape_of(operand)))

    def node(self, operation: str, **fields: object) -> list[Value]:
        """One operation, with its indices if the fields ask for them."""
        names = _INPUTS.get(operation, ("src",))
        operands: list[Any] = [fields.get(name) for name in names]
        ranks = [len(shape_of(operand)) for operand in operands if operand is not None]
        count = 2 if "indices" in fields and "indices" not in names else 1
        settings = {k: v for k, v in fields.items() if k not in (*names, "indices")}
        inputs = tuple(map(self.number, operands))
        numbers = _core.graph_add(self.graph, operation, settings, inputs, ranks[0], count)
        rank, dtypes = _rank(operation, fields, ranks), (_dtype(operation, fields), INT64)
        return [Value(self.graph, numbers[i], dtypes[i], rank) for i in range(count)]

    def binary(self, function: str, a: object, b: object) -> Value:
        operand = np.float32(b) if isinstance(b, int | float) else b
        return self.node("binary", function=function, a=a, b=operand)[0]

    def step(self, x: Value, step: object) -> Value:
        name = step[0] if isinstance(step, tuple) and step else step
        if isinstance(step, tuple) and len(step) == 2 and _core.takes_operand(name):
            result = self.binary(step[0], x, step[1])
        else:
            result = self.node("unary", src=x, function=step)[0]
        return self.convert(result, x.dtype)

    def linear(self, src: Any, weights: Any, bias: object = None) -> Value:  # noqa: ANN401
        rank = len(shape_of(weights))
        if rank > 2 and (isinstance(src, tuple) or isinstance(weights, tuple)):
            raise TypeError("linear: in a graph, quantised weights or inputs take a 2-D weight")
        if rank > 2:
            src = value_in(self.graph, src)
            src = src.reshape(*[None] * (src.ndim - rank + 1), -1)
            weights = value_in(self.graph, weights).reshape(None, -1)
        return self.node("matmul", src=src, weights=self.transposed(weights), bias=bias)[0]

    def transposed(self, matrix: Any) -> object:  # noqa: ANN401
        if isinstance(matrix, tuple):
            return tuple(map(self.transposed, matrix))
        if matrix is None or isinstance(matrix, int | float):
            return matrix
        array = _core.as_array(matrix)
        return (array[None] if array.ndim == 1 else array).transpose()

    def weighted_sum(self, src: list[Any], scales: Any = None) -> Value:  # noqa: ANN401
        terms = [self.convert(term, FLOAT32) for term in src]
        if scales is not None:
            factors = np.broadcast_to(np.asarray(scales, np.float32), len(src))
            terms = [self.binary("multiply", *pair) for pair in zip(terms, factors, strict=True)]
        return reduce(lambda a, b: self.binary("add", a, b), terms)

    def prelu(self, src: object, weights: object) -> Value:
        return self.binary("prelu", src, weights)

    def concat(self, src: list[object], axis: object = 0) -> Value:
        parts = [value_in(self.graph, part) for part in src]
        inputs = tuple(part._id for part in parts)
        number = _core.graph_add(self.graph, "concat", {"axis": axis}, inputs, 0, 1)[0]
        return Value(self.graph, number, parts[0].dtype, parts[0].ndim)

    def rnn(self, fields: Fields) -> tuple[Value, Value, Value | None, None]:
        """A graph takes a stack one layer at a time."""
        x, weights, layers = fields["src"], fields["weights"], fields["layers"]
        settings = {name: fields[name] for name in ("cell", "direction", "gate_order")}
        each, count = len(weights) // max(layers, 1), 3 if fields["final_cell"] else 2
        starts = [fields.get(name) for name in ("initial_state", "initial_cell")]
        finals = []
        for layer in range(max(layers, 1)):
            own = slice(layer * each // 6, (layer + 1) * each // 6 if layer + 1 < layers else None)
            states = [None if s is None else _core.as_array(s)[own] for s in starts]
            operands = [x, fields.get("lengths"), *states, *weights[layer * each :][:each]]
            inputs = tuple(map(self.number, operands))
            numbers = _core.graph_add(self.graph, "rnn", settings, inputs, 3, count)
            x, *last = (Value(self.graph, n, dtype_of(x), 3) for n in numbers[:count])
            finals.append(last)
        state, *cell = (self.concat(list(parts)) for parts in zip(*finals, strict=True))
        return x, state, cell[0] if cell else None, None

    def widen(self, operation: str, fields: Fields, dtype: DType, has_tail: bool) -> None:
        """A graph computes in its inputs' type, so they take on a result's that is wider."""
        names = ["a", "b"] if "a" in fields else ["src"]
        is_arithmetic = operation in ("binary", "select", "cumsum") or (
            operation == "reduce" and fields["kind"] in ("sum", "product")
        )
        if is_arithmetic and dtype != BOOL:
            dtype = FLOAT32 if has_tail and dtype not in FLOATS else dtype
            narrow = [name for name in names if dtype_of(fields[name]) != dtype]
        elif operation in ("conv", "matmul", "linear") and dtype == FLOAT32:
            narrow = ["src"] if dtype_of(fields["src"]) in FLOATS - {FLOAT32} else []
        else:
            return
        fields.update({name: self.convert(fields[name], dtype) for name in narrow})

    def call(self, operation: str, fields: Fields) -> list[Value]:
        """An operation, its tail, and the conversion to the dtype that was asked for."""
        target, post = fields.pop("dst", None), fields.pop("post", [])
        dtype, *coding = target if isinstance(target, tuple) else (target,)
        if dtype is not None and not isinstance(dtype, np.dtype):
            raise TypeError(f"{operation}: out is for arrays, and not for a graph")
        if operation == "reorder":
            src = fields["src"]
            return [self.convert(src, dtype_of(src) if dtype is None else dtype, *coding)]
        if dtype is not None:
            self.widen(operation, fields, dtype, bool(post))
        composite: Callable[..., Value] | None = None
        if operation in ("concat", "linear", "prelu", "weighted_sum"):
            composite = getattr(self, operation)
        result, *others = [composite(**fields)] if composite else self.node(operation, **fields)
        dtype = result.dtype if dtype is None else dtype
        if post and result.dtype not in FLOATS and (post != "relu" or coding):
            result = self.convert(result, FLOAT32)
        result = reduce(self.step, post if isinstance(post, list) else [post], result)
        return [self.convert(result, dtype, *coding), *others]


def record(operation: str, fields: Fields) -> object:
    """Returns what the extension would, with values for arrays."""
    if (
        "backward" in operation
        or "packed" in operation
        or operation == "fill"
        or "elements" in fields
    ):
        raise TypeError(f"{operation} is for arrays, and not for a graph")
    if any(isinstance(field, _core.Packed) for field in fields.values()):
        raise TypeError(f"{operation}: a graph packs its weights itself, so pass the plain ones")
    if any(name in fields for name in ("running_mean", "running_variance", "workspace")):
        raise TypeError(f"{operation}: a graph does not train")
    recorder = _Recorder(_graph_of(fields.values()))
    if operation == "non_max_suppression":
        del fields["selected"], fields["count"]
    if operation == "top_k" and not isinstance(fields["indices"], np.dtype):
        raise TypeError("top_k: out is for arrays, and not for a graph")
    if operation == "rnn" and "dst" not in fields:
        return recorder.rnn(fields)
    results = recorder.call(operation, fields)
    if operation not in _RESULTS:
        return results[0]
    return (*results, *[None] * (_RESULTS[operation] - len(results)))
