"""The extension when each of the interpreter's allocations fails in turn."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
from onnx_support import bytes_of
from support import random

import kilnn
from kilnn import _core

_testcapi = pytest.importorskip("_testcapi", reason="this Python lacks its own test module")

X, W = random(1, 4, 40, 40), random(4, 4, 3, 3)
FILE = bytes_of("(float[size] x) => (float[size] y) { y = Neg(x) }")
MODEL = _core.model_parse(FILE)


class Foreign:
    """Another library's tensor, which may keep a negation as a flag."""

    def __init__(self, is_negated):
        self.is_neg = is_negated.__bool__
        self.__dlpack__ = X.__dlpack__


def refuse_a_negated_tensor():
    with contextlib.suppress(TypeError):
        return _core.as_array(Foreign(is_negated=True))
    return "refused"


def run(model, x):
    return _core.session_run(_core.session(model, 1), ((b"x", x),))[0]


def build_and_run():
    graph = _core.graph()
    x = _core.graph_terminal(graph, "x", X.dtype, ("größe", 4, 40, 40))
    inputs = (x, _core.graph_constant(graph, W))
    y, _, _ = _core.graph_add(graph, "conv", {"stride": 2, "padding": [1, 0]}, inputs, 4, 1)
    y = _core.graph_view(graph, "reshape", y, [-1])
    _core.graph_terminal(graph, "y", X.dtype, ("?",), y)
    return run(_core.graph_compile(graph), X)


CALLS = {
    "options": lambda: kilnn.conv(X, W, padding=[1, 1], activation=[("add", X), ("elu", 0.5)]),
    "tensors": lambda: kilnn.concat([X, X.astype(">f4")], axis=1),
    "two results": lambda: kilnn.max_pool(X, 2, return_indices=True)[1],
    "packing": lambda: kilnn.unpack(kilnn.pack_conv(X, W)),
    "four bits": lambda: kilnn.dequantize(kilnn.quantize(W, 0.5, dtype=ml_dtypes.int4), 0.5),
    "dlpack": lambda: _core.as_array(Foreign(is_negated=False)),
    "negated": refuse_a_negated_tensor,
    "graph": build_and_run,
    "model": lambda: run(_core.model_parse(FILE), X[0, 0, 0]),
    "signatures": lambda: _core.model_signatures(MODEL)[0][0][2],
}


def outcome_of(call, first, last):
    """None if it ran out of memory."""
    try:
        _testcapi.set_nomemory(first, last)
        return call()
    except MemoryError:
        return None
    finally:
        _testcapi.remove_mem_hooks()


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_right_or_raises_memory_error(name):
    call, failures = CALLS[name], 0
    expected = call()
    for first in range(400):
        outcome = outcome_of(call, first, first + 1)
        failures += outcome is None
        np.testing.assert_array_equal(call() if outcome is None else outcome, expected, strict=True)
    assert failures > 0
    assert outcome is not None
