"""ONNX files as exporters write them, and files that are wrong."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_support import bytes_of, model_of

import kilnn

X = np.array([-1, 2], np.float32)
WEIGHTS = np.array([10, 20], np.float32)


def graph(body):
    return f"(float[2] x) => (float[2] y) {{ {body} }}"


def result_of(model, **more):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return kilnn.Model(source).run({"x": X, **more})["y"].tolist()


def test_nodes_may_come_in_any_order():
    assert result_of(model_of(graph("y = Neg(r) r = Relu(x)"))) == [0, -2]


def test_an_initializer_that_is_listed_as_an_input_is_not_asked_for():
    text = "(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }"
    assert result_of(model_of(text, 7, w=WEIGHTS)) == [9, 22]


def test_optional_inputs_may_be_omitted_and_weights_be_f16():
    body = "w = Cast<to = 1>(h) s = Mul(x, w) y = Clip(s, , top)"
    model = model_of(graph(body), h=WEIGHTS.astype(np.float16), top=np.float32(30))
    assert result_of(model) == [-10, 30]


def test_bodies_read_the_names_around_them():
    body = """y = Loop(trips, , x) <body = b (int64 i, bool go, float[2] s) => (bool on, t) {
        on = Identity(go)
        t = If(adds) <then_branch = p () => (u) { u = Add(s, w) },
                      else_branch = q () => (v) { v = Mul(s, x) }>
    }>"""
    text = f"(float[2] x, int64 trips, bool adds) => (float[2] y) {{ {body} }}"
    model = model_of(text, w=WEIGHTS)
    assert result_of(model, trips=np.array(3), adds=np.array(True)) == [29, 62]
    assert result_of(model, trips=np.array(2), adds=np.array(False)) == [-1, 8]
    assert result_of(model, trips=np.array(0), adds=np.array(True)) == [-1, 2]


def test_every_truncation_is_refused():
    contents = bytes_of(graph("y = Add(x, w)"), w=WEIGHTS)
    for length in range(len(contents)):
        with pytest.raises(ValueError, match=r"truncated|empty"):
            kilnn.Model(contents[:length])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Add(x, absent)", '"absent" is read'),
        ("y = Relu(x) y = Neg(x)", '"y" is defined twice'),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Add(x, three)", r"\(3\).*\(2\)"),
        ("y = Softmax<axis = 0.5>(x)", "axis must be an integer"),
        ("y = ConstantOfShape(huge)", "limit"),
    ],
)
def test_an_inconsistent_graph_is_explained(body, words):
    constants = {"three": np.ones(3, np.float32), "huge": np.array([1 << 20, 1 << 20])}
    with pytest.raises(ValueError, match=words):
        kilnn.Model(bytes_of(graph(body), **constants))


def test_a_name_in_an_error_is_plain_text():
    contents = bytes_of(graph("y = Add(x, absent)")).replace(b"absent", b"\xc3\xa9\n\x1b%\xff")
    with pytest.raises(ValueError, match=re.escape(r'"é\x0a\x1b%\xff" is read')):
        kilnn.Model(contents)


def test_a_tensor_must_have_the_bytes_of_its_shape():
    model = model_of(graph("y = Add(x, w)"), w=WEIGHTS)
    model.graph.initializer[0].dims[0] = 1 << 30
    with pytest.raises(ValueError, match=r"w: .*needs 4294967296 bytes, but has 8"):
        result_of(model)


def test_bodies_nest_to_a_limit():
    def nested(depth):
        body = "y = Relu(x)"
        for _ in range(depth):
            branches = f"then_branch = t () => (y) {{ {body} }}, else_branch = e () => (x) {{}}"
            body = f"y = If(c) <{branches}>"
        return model_of(graph(body), c=np.array(True))

    assert result_of(nested(16)) == [0, 2]
    with pytest.raises(ValueError, match="limit of 16 deep"):
        result_of(nested(17))


def test_what_is_unsupported_is_named():
    inner = "then_branch = t () => (y) { y = Det(x) }, else_branch = e () => (x) {}"
    body = f"a = Unique(x) b = Unique(x) c = my.ops.Fancy(x) y = If(c) <{inner}>"
    with pytest.raises(NotImplementedError, match=r"operators: Unique, my\.ops\.Fancy, Det$"):
        kilnn.Model(bytes_of(graph(body)))
    with pytest.raises(NotImplementedError, match=r"w: .*double"):
        kilnn.Model(bytes_of(graph("y = Add(x, w)"), w=np.ones(2)))
    with pytest.raises(NotImplementedError, match="opset 99"):
        kilnn.Model(bytes_of(graph("y = Relu(x)"), 99))


@pytest.fixture
def with_external_data(tmp_path):
    """Writes a model in a folder, with weights.bin both in that and beside it."""
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (tmp_path, folder):
        (place / "weights.bin").write_bytes(b"pad" + WEIGHTS.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "weights.bin")

    def write(**entries):
        model = model_of(graph("y = Add(x, w)"), w=WEIGHTS)
        weights = model.graph.initializer[0]
        weights.ClearField("raw_data")
        weights.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": "weights.bin", "offset": "3", **entries}.items():
            weights.external_data.add(key=key, value=value)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    return write


def test_external_data_stays_inside_the_folder(with_external_data, tmp_path):
    assert result_of(with_external_data()) == [9, 22]
    (tmp_path / "model.bin").write_bytes(b"pad" + WEIGHTS.tobytes())  # starts as the folder does
    for location in ("../weights.bin", "../model.bin", "link.bin", str(tmp_path / "weights.bin")):
        with pytest.raises(ValueError, match="inside the model's folder"):
            result_of(with_external_data(location=location))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"offset": "4"}, "has 11 bytes, but 8 are needed from offset 4"),
        ({"offset": "-1"}, "count of bytes"),
        ({"length": "4"}, "length is 4"),
        ({"location": "absent.bin"}, r"absent\.bin"),
    ],
)
def test_wrong_external_data_is_explained(with_external_data, entries, words):
    with pytest.raises(ValueError, match=words):
        result_of(with_external_data(**entries))


def test_the_manual_lists_exactly_the_operators():
    root = Path(__file__).parents[2]
    table = re.findall(r'^    \{"(\w+)"', (root / "src/onnx/operators.c").read_text(), re.MULTILINE)
    section = (root / "docs/onnx.md").read_text().split("## Operators")[1].split("\n## ")[0]
    assert sorted(re.findall(r"`([A-Z]\w+)`", section)) == table


@pytest.mark.parametrize("scales", [(0.6, 0.6), (1.7, 0.6), (2, 1.5)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11_rounds_as_onnx_runtime_does(scales, mode):
    text = f'(float[1,2,5,7] x) => (float[?,?,?,?] y) {{ y = Resize<mode = "{mode}">(x, s) }}'
    model = bytes_of(text, opset=10, s=np.array([1, 1, *scales], np.float32))
    x = np.arange(70, dtype=np.float32).reshape(1, 2, 5, 7)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    np.testing.assert_allclose(kilnn.Model(model).run({"x": x})["y"], expected, rtol=1e-5)
