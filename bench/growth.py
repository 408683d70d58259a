"""Times each kind of work at a usual size, and at ten times that along each axis in turn.

The figure is the time for each unit of work at the large size, over that at the usual one. Up to
about 3 is the cost of leaving the caches; 10 would be quadratic. Planning is included, and so are
loading, compiling and the first run of a model. Times are one thread's CPU time.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_node

import kilnn

Job = Callable[[], object]


class Case(NamedTuple):
    """The work is the product of the sizes, but for those in `squared`, which count twice."""

    make: Callable[..., Job]
    sizes: dict[str, int]
    squared: tuple[str, ...] = ()


def data(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).random(shape, np.float32)


def conv(batch: int, channels: int, filters: int, length: int, kernel: int) -> Job:
    x = kilnn.channels_last(data(batch, channels, length + kernel - 1))
    return partial(kilnn.conv, x, data(filters, channels, kernel))


def conv_2d(batch: int, channels: int, height: int, width: int) -> Job:
    x = kilnn.channels_last(data(batch, channels, height, width))
    return partial(kilnn.conv, x, data(64, channels, 3, 3), padding=1)


def depthwise(channels: int, length: int, kernel: int) -> Job:
    x = kilnn.channels_last(data(1, channels, length + kernel - 1))
    return partial(kilnn.conv, x, data(channels, 1, kernel), groups=channels)


def transposed(channels: int, length: int, kernel: int) -> Job:
    x, w = data(1, channels, length), data(channels, 16, kernel)
    return partial(kilnn.conv_transpose, x, w, stride=4)


def weight_gradient(batch: int, channels: int, length: int, kernel: int) -> Job:
    grad, x = data(batch, 64, length), data(batch, channels, length + kernel - 1)
    return partial(kilnn.conv_backward_weights, grad, x, (64, channels, kernel))


def matmul(m: int, k: int, n: int) -> Job:
    return partial(kilnn.matmul, data(m, k), data(k, n))


def attention(heads: int, sequence: int, depth: int) -> Job:
    x = data(heads, sequence, depth)
    return partial(kilnn.attention, x, x, x)


def pool(batch: int, channels: int, length: int, kernel: int) -> Job:
    return partial(kilnn.avg_pool, data(batch, channels, length + kernel - 1), kernel, 1)


def on_rows(function: Callable[[NDArray[np.float32]], object], rows: int, length: int) -> Job:
    return partial(function, data(rows, length))


def concat(inputs: int, length: int) -> Job:
    return partial(kilnn.concat, [data(4, length) for _ in range(inputs)], 1)


def graph(nodes: int) -> Job:
    def job() -> object:
        built = kilnn.Graph()
        x = built.input("x", ("n", 8))
        for _ in range(nodes // 2):
            x = kilnn.add(x, kilnn.softmax(x))  # type: ignore[assignment]
        return built.compile({"y": x}).run({"x": data(2, 8)})

    return job


def model(
    nodes: Iterable[onnx.NodeProto],
    constants: dict[str, NDArray[np.generic]] | None = None,
    inputs: Iterable[str] = ("x0",),
    outputs: Iterable[str] = ("y",),
) -> Job:
    feeds = {name: data(1, 8, 4) for name in inputs}
    proto = onnx.helper.make_graph(
        list(nodes),
        "growth",
        [onnx.helper.make_tensor_value_info(name, 1, ["n", 8, 4]) for name in feeds],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opset = onnx.helper.make_opsetid("", 18)
    saved = onnx.helper.make_model(proto, opset_imports=[opset]).SerializeToString()

    def job() -> object:
        loaded = kilnn.Model(saved)
        return loaded.run(feeds), loaded.run(feeds)

    return job


def onnx_chain(operator: str, nodes: int, weights: tuple[int, ...] | None = None) -> Job:
    constants = {f"w{i}": data(*weights) / 4 for i in range(nodes)} if weights else {}
    chain = (
        make_node(operator, [f"x{i}", *[f"w{i}"] * bool(weights)], [f"x{i + 1}"])
        for i in range(nodes)
    )
    return model(chain, dict(constants), outputs=[f"x{nodes}"])


def onnx_branches(operator: str, branches: int, **attributes: int) -> Job:
    names = [f"b{i}" for i in range(branches)]
    join = make_node(operator, names, ["y"])
    join.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    return model([*(make_node("Softmax", ["x0"], [name]) for name in names), join])


def onnx_terminals(inputs: int) -> Job:
    xs, ys = ([f"{letter}{i}" for i in range(inputs)] for letter in "xy")
    return model((make_node("Abs", [x], [y]) for x, y in zip(xs, ys, strict=True)), {}, xs, ys)


def onnx_split(parts: int) -> Job:
    names = [f"p{i}" for i in range(parts)]
    nodes = [
        make_node("Tile", ["x0", "repeats"], ["wide"]),
        make_node("Split", ["wide"], names, axis=2, num_outputs=parts),
        make_node("Concat", names[::-1], ["y"], axis=1),
    ]
    return model(nodes, {"repeats": np.array([1, 1, parts])})


ROWS = {"rows": 64, "length": 2000}
CASES = {
    "conv": Case(conv, {"batch": 2, "channels": 64, "filters": 64, "length": 1000, "kernel": 7}),
    "conv_2d": Case(conv_2d, {"batch": 1, "channels": 64, "height": 56, "width": 56}),
    "depthwise": Case(depthwise, {"channels": 128, "length": 1000, "kernel": 31}),
    "transposed": Case(transposed, {"channels": 64, "length": 1000, "kernel": 16}),
    "weight_gradient": Case(
        weight_gradient, {"batch": 2, "channels": 64, "length": 1000, "kernel": 7}
    ),
    "matmul": Case(matmul, {"m": 128, "k": 768, "n": 768}),
    "attention": Case(attention, {"heads": 4, "sequence": 256, "depth": 64}, ("sequence",)),
    "pool": Case(pool, {"batch": 1, "channels": 8, "length": 16000, "kernel": 5}),
    "softmax": Case(partial(on_rows, kilnn.softmax), ROWS),
    "layer_norm": Case(partial(on_rows, lambda x: kilnn.layer_norm(x, x.shape[1])), ROWS),
    "sum": Case(partial(on_rows, lambda x: kilnn.sum(x, 0)), ROWS),
    "transpose": Case(partial(on_rows, lambda x: kilnn.channels_last(x[None])), ROWS),
    "top_k": Case(partial(on_rows, lambda x: kilnn.top_k(x, x.shape[1] // 10)), ROWS),
    "concat": Case(concat, {"inputs": 1000, "length": 64}),
    "graph": Case(graph, {"nodes": 1000}),
    "onnx_unary": Case(partial(onnx_chain, "Tanh"), {"nodes": 2000}),
    "onnx_views": Case(partial(onnx_chain, "Transpose"), {"nodes": 2000}),
    "onnx_initializers": Case(partial(onnx_chain, "Mul", weights=(8, 1)), {"nodes": 2000}),
    "onnx_matmul": Case(partial(onnx_chain, "MatMul", weights=(4, 4)), {"nodes": 1000}),
    "onnx_conv": Case(partial(onnx_chain, "Conv", weights=(8, 8, 1)), {"nodes": 1000}),
    "onnx_concat": Case(partial(onnx_branches, "Concat", axis=1), {"branches": 2000}),
    "onnx_sum": Case(partial(onnx_branches, "Sum"), {"branches": 2000}),
    "onnx_split": Case(onnx_split, {"parts": 2000}),
    "onnx_terminals": Case(onnx_terminals, {"inputs": 1000}),
}


def seconds(job: Job) -> float:
    """The best of a few runs, or of two long ones."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 10 and math.fsum(times) < 0.05):
        start = time.thread_time()
        job()
        times.append(time.thread_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}")
    kilnn.set_threads(1)
    for name in names:
        make, sizes, squared = CASES[name]
        usual = seconds(make(**sizes))
        print(f"{name:18}{usual * 1e3:7.2f} ms", end="")
        for axis, size in sizes.items():
            large = seconds(make(**sizes | {axis: 10 * size}))
            print(f"  {axis} {large / usual / (100 if axis in squared else 10):.1f}", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
