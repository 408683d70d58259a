"""Attributes and optional inputs that the onnx package's own tests leave out, or barely vary."""

import numpy as np
import onnxruntime
import pytest
from onnx_support import bytes_of
from support import random

import kilnn

TYPES = {"float32": "float", "uint8": "uint8", "int8": "int8", "int32": "int32", "int64": "int64"}


def check(body, x, outputs="y", opset=18, atol=1e-5, **constants):
    """Compares with ONNX Runtime, with fixed sizes and with free ones."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    for sizes in (map(str, x.shape), "?" * x.ndim):
        text = f"({TYPES[x.dtype.name]}[{','.join(sizes)}] x) => ({outputs}) {{ {body} }}"
        model = bytes_of(text, opset, **constants)
        expected = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
        for ours, theirs in zip(kilnn.Model(model).run({"x": x}).values(), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=atol, strict=True)


def small_integers(*shape, dtype):
    least = 0 if dtype == np.uint8 else -20
    return np.random.default_rng(shape).integers(least, 20, shape).astype(dtype)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "attributes"),
    [("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset = 1"), ("LSTM", 4, "")],
)
def test_recurrent_layers_with_lengths_and_a_first_state(operator, gates, attributes, direction):
    count = 2 if direction == "bidirectional" else 1
    settings = f'hidden_size = 4, direction = "{direction}"{attributes}'
    check(
        f"y, last = {operator}<{settings}>(x, w, r, b, lengths, first)",
        random(5, 3, 2),
        "y, last",
        w=random(count, 4 * gates, 2),
        r=random(count, 4 * gates, 4),
        b=random(count, 8 * gates),
        lengths=np.array([5, 1, 3], np.int32),
        first=random(count, 3, 4),
    )


@pytest.mark.parametrize("weight_scale", [0.25, [0.25, 0.5, 0.125]])
def test_a_quantised_convolutions_bias_has_the_scale_of_its_sums(weight_scale):
    check(
        "y = QLinearConv<pads = [1, 0, 1, 0]>(x, xs, xz, w, ws, wz, ys, yz, b)",
        small_integers(1, 2, 4, 5, dtype=np.uint8),
        xs=np.float32(0.5),
        xz=np.uint8(7),
        w=small_integers(3, 2, 3, 2, dtype=np.uint8),
        ws=np.array(weight_scale, np.float32),
        wz=np.full(np.shape(weight_scale), 9, np.uint8),
        ys=np.float32(2.01),
        yz=np.uint8(120),
        b=np.array([300, -200, 100], np.int32),
    )


@pytest.mark.parametrize(("operator", "shape"), [("Conv", (4, 3, 2)), ("MatMul", (7, 4))])
def test_a_product_of_dequantised_bytes_keeps_both_zero_points(operator, shape):
    check(
        f"q = QuantizeLinear(x, s, xz) a = DequantizeLinear(q, s, xz) "
        f"b = DequantizeLinear(w, s, wz) y = {operator}(a, b)",
        random(2, 3, 7),
        s=np.float32(1 / 32),
        xz=np.uint8(100),
        w=small_integers(*shape, dtype=np.int8),
        wz=np.int8(-9),
    )
