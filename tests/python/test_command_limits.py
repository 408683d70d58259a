"""Models past a limit, or made to exhaust the loader, given to a process with little to spend."""

import os
import resource

import numpy as np
import onnx
import pytest
from onnx_support import bytes_of, model_of, program

RELU = "(float[2] x) => (y) { y = Relu(x) }"


def field(number, contents):
    """One of protobuf's fields, by hand, since its own writer refuses to nest deeply."""
    length, size = b"", len(contents)
    while size > 127:
        length, size = length + bytes([size % 128 + 128]), size >> 7
    return bytes([number * 8 + 2]) + length + bytes([size]) + contents


@pytest.fixture
def run(tmp_path):
    """Runs a model, and returns the exit status and the error."""

    def run_model(contents, *arguments, size=None, seconds=2):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (256 << 20,) * 2)
            resource.setrlimit(resource.RLIMIT_STACK, (512 << 10,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

        if os.environ.get("KILNN_SANITIZED") == "1":
            pytest.skip("a sanitizer needs more address space than this")
        path = tmp_path / "m.onnx"
        path.write_bytes(contents)
        os.truncate(path, size or len(contents))
        done = program("kilnn")("run", "--threads", "1", path, *arguments, preexec_fn=limit)
        return done.returncode, done.stderr.decode()

    return run_model


def assert_refused(result, cause):
    assert result[0] == 2
    assert cause in result[1]


def test_a_file_past_2_gib_is_not_read(run):
    assert_refused(run(bytes_of(RELU), size=1 << 31), "the limit is 2147483647")


def test_bodies_far_past_the_limit_of_depth(run):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"Loop") + field(5, field(1, b"body") + field(6, graph)))
    assert_refused(run(field(7, graph) + field(8, b"\x10\x12")), "limit of 16 deep")


def test_nested_types_are_not_followed(run):
    kind = b""
    for _ in range(5000):
        kind = field(4, field(1, kind))
    graph = field(11, field(1, b"x") + field(2, kind))
    assert_refused(run(field(7, graph) + field(8, b"\x10\x12")), "unsupported type sequence")


@pytest.mark.parametrize("in_a_body", [False, True])
def test_a_message_in_very_many_pieces(run, in_a_body):
    # Protobuf joins the pieces of a field that is given again, and copies them all each time.
    pieces = field(5, b"\x08\x01") * 300_000
    graph = field(1, field(4, b"Constant") + field(5, pieces))
    if in_a_body:
        graph = field(1, field(4, b"Loop") + field(5, field(6, graph)))
    assert_refused(run(field(7, graph) + field(8, b"\x10\x12")), "damaged")


def test_a_long_cycle(run):
    model = model_of("(float[2] x) => (v0) {}")
    for i in range(30_000):
        model.graph.node.add(op_type="Neg", input=[f"v{(i + 1) % 30_000}"], output=[f"v{i}"])
    assert_refused(run(model.SerializeToString()), "cycle")


@pytest.mark.parametrize("is_external", [False, True])
def test_declared_sizes_are_not_believed(run, tmp_path, is_external):
    model = model_of("(float[2] x) => (y) { y = Add(x, w) }", w=np.ones(2, np.float32))
    weights = model.graph.initializer[0]
    weights.dims[0] = 1 << 33
    if is_external:
        (tmp_path / "w.bin").write_bytes(weights.raw_data)
        onnx.external_data_helper.set_external_data(weights, "w.bin")
    assert_refused(run(model.SerializeToString()), "34359738368")


@pytest.mark.parametrize(("size", "cause"), [(1 << 35, "the limit"), (1 << 30, "out of memory")])
def test_a_constant_that_blows_up_when_folded(run, size, cause):
    text = "() => (y) { zeros = ConstantOfShape(size) y = Exp(zeros) }"
    assert_refused(run(bytes_of(text, size=np.array([size]))), cause)


def test_an_endless_loop_ends(run):
    body = "b (int64 i, bool on, float[2] s) => (on, s) {}"
    text = f'(float[2] x) => (y) {{ y = Loop("", on, x) <body = {body}> }}'
    result = run(bytes_of(text, on=np.array(True)), seconds=20)
    assert_refused(result, "limit of 1048576 trips")


def test_very_many_outputs_are_written(run, tmp_path):
    model = model_of(RELU)
    for i in range(3000):
        model.graph.node.add(op_type="Identity", input=["y"], output=[f"v{i}"])
        model.graph.output.add(name=f"v{i}")
    assert run(model.SerializeToString(), "--output-dir", tmp_path / "out") == (0, "")
    assert len(os.listdir(tmp_path / "out")) == 3001
