"""Input past the stated limits, and problems too large for the memory, as under ulimit."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx_support import bytes_of, model_of, program

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="others do not limit memory")

SCRIPT = """
import sys, numpy as np, kilnn
def ones(*shape): return np.broadcast_to(np.float32(1), shape)
def relu_of(*shape):
    graph = kilnn.Graph()
    return graph.compile({"y": kilnn.relu(graph.input("x", shape))})
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print("no error")
    except Exception as error:
        print(type(error).__name__, error)
print(kilnn.relu(ones(2)))
"""


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


CONFINED = {
    "preexec_fn": confine,
    "env": os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    "text": True,
}


def assert_raised(kind, words_by_statement):
    """Runs the statements in a process of their own, which must still work afterwards."""
    command = [sys.executable, "-c", SCRIPT, *words_by_statement]
    done = subprocess.run(command, capture_output=True, **CONFINED)
    assert done.stdout.endswith("[1. 1.]\n"), done.stderr
    for words, error in zip(
        words_by_statement.values(), done.stdout.splitlines()[:-1], strict=True
    ):
        assert error.startswith(kind)
        assert words in error


def test_python_names_the_limit():
    statements = {
        "kilnn.relu(ones(*[1] * 13))": "at most 12",
        "kilnn.relu(ones(2**56 + 1))": "limit is 2^56",
        "kilnn.add(ones(2**30, 1), ones(2**30))": "limit is 2^56",
        "kilnn.max_pool(ones(1, 1, 2**33), 2**31)": "2147483647",
        "kilnn.interpolate(ones(1, 1, 4), 2**31)": "2147483647",
        "kilnn.weighted_sum([ones(1)] * 65537)": "65536",
        "relu_of(*[1] * 13)": "at most 12",
        "relu_of(2**35)": "limit of 68719476736 bytes",
    }
    assert_raised("ValueError", statements)


def test_python_runs_out_of_memory(models):
    statements = {
        "kilnn.relu(ones(2**30))": "4.00 GiB",
        "kilnn.attention(ones(1, 2**30), ones(1, 2**30), ones(1, 1))": "scratch",
        "relu_of('n').run({'x': ones(2**30)})": "out of memory",
        running(models / "memory"): "out of memory",
    }
    assert_raised("MemoryError", statements)


def running(path):
    return f"kilnn.Model({str(path)!r}).run({{'x': ones(1)}})"


def expansion(*shape):
    return bytes_of("(float[1] x) => (y) { y = Expand(x, shape) }", shape=np.array(shape))


def field(key, content):
    length = bytes(len(content) >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7))
    return key + length + content


GRAPH, NODE, ATTRIBUTE, BODY = b"\x3a", b"\x0a", b"\x2a", b"\x32"
MOST_NODES = (NODE + b"\0") * 2**22


def too_many_nodes():
    """They are in a second graph field, which protobuf merges with the first."""
    return expansion(1) + field(GRAPH, MOST_NODES)


def too_many_nodes_in_a_body():
    return expansion(1) + field(GRAPH, field(NODE, field(ATTRIBUTE, field(BODY, MOST_NODES))))


def too_many_inputs():
    model = model_of("(float[1] x) => (y) { y = Abs(x) }")
    for i in range(16384):
        model.graph.input.append(onnx.helper.make_tensor_value_info(f"x{i}", 1, [1]))
    return model.SerializeToString()


MODELS = {
    "rank": (lambda: bytes_of(f"(float{[1] * 13} x) => (y) {{ y = Abs(x) }}"), "12"),
    "rank of a result": (lambda: expansion(*[1] * 13), "12"),
    "elements": (lambda: expansion(2**30, 2**30), "limit is 2^56"),
    "bytes": (lambda: expansion(2**35), "limit of 68719476736 bytes"),
    "nodes": (too_many_nodes, "limit of 4194304 nodes"),
    "nodes in a body": (too_many_nodes_in_a_body, "limit of 4194304 nodes"),
    "inputs": (too_many_inputs, "limit of 16384 inputs"),
    "memory": (lambda: expansion(2**30), "out of memory"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _) in MODELS.items():
        (folder / name).write_bytes(make())
    return folder


def test_onnx_names_the_limit(models):
    past = {running(models / name): case[1] for name, case in MODELS.items() if name != "memory"}
    assert_raised("ValueError", past)


@pytest.mark.parametrize("name", MODELS)
def test_the_command_names_the_cause(models, name):
    done = program("kilnn")("run", name, cwd=models, **CONFINED)
    assert done.returncode in (1, 2)
    assert MODELS[name][1] in done.stderr
