"""Real models match ONNX Runtime. KILNN_TEST_MODELS=all adds the large ones, which take 2 GB."""

import os

import model_zoo
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_support import program

import kilnn

APART = ["minilm_quantized", model_zoo.DETECTOR]
QUICK = ["resnet18", "mobilenet_v2", "shufflenet_v2_x1_0", "minilm"]
NEWLY_EXPORTED = [
    name + model_zoo.NEW_EXPORTER for name in ("mobilenet_v2", "convnext_tiny", "vit")
]
ALL = [name for name in model_zoo.NAMES if name not in APART] + NEWLY_EXPORTED
NAMES = ALL if os.environ.get("KILNN_TEST_MODELS") == "all" else QUICK


@pytest.fixture(scope="module", autouse=True)
def files():
    model_zoo.make([*NAMES, *APART])


def both(source, optimizes=True):
    path = model_zoo.path_of(source) if isinstance(source, str) else source
    options = onnxruntime.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return kilnn.Model(path).run, lambda x: dict(zip(names, session.run(None, x), strict=True))


def assert_match(actual, expected, name):
    """Errors are a share of the largest value."""
    assert list(actual) == list(expected)
    for ours, theirs in zip(actual.values(), expected.values(), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        error = np.abs(ours - theirs).max() / np.abs(theirs).max()
        print(f"{name}: {error:.1e}")
        assert error < 1e-4


@pytest.mark.parametrize("name", NAMES)
def test_a_model_matches(name):
    ours, theirs = both(name)
    inputs = model_zoo.inputs_of(name)
    assert_match(ours(inputs), theirs(inputs), name)
    if name == "minilm":
        batch = {key: value.reshape(4, 32)[:3, :21].copy() for key, value in inputs.items()}
        batch["attention_mask"][1, 9:] = 0
        assert_match(ours(batch), theirs(batch), name)


def test_the_quantised_model_matches():
    """One value that rounds the other way moves later ones by whole steps, and so on: ONNX Runtime
    differs that much from itself when it fuses. So the first steps are compared, and the end is
    held to the error of quantising."""
    model, inputs = onnx.load(model_zoo.path_of("minilm_quantized")), model_zoo.inputs_of("minilm")
    steps = [node.output[0] for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    for name in steps[:4]:
        model.graph.output.add().name = name
    actual, expected = (run(inputs) for run in both(model.SerializeToString(), optimizes=False))
    for name in steps[:4]:
        errors = np.abs(actual[name].astype(int) - expected[name])
        assert errors.max() <= 2
        assert errors.mean() < 0.02
    [exact] = both("minilm")[1](inputs).values()
    [ours] = both("minilm_quantized")[0](inputs).values()
    theirs = expected["last_hidden_state"]
    assert np.linalg.norm(ours - theirs) < np.linalg.norm(exact - theirs)


def in_order(found):
    """Boxes with nearly equal scores may swap places, so they go by label and then by score."""
    order = np.lexsort((found["scores"], found["labels"]))
    return {name: values[order] for name, values in found.items()}


def test_the_detector_matches_with_boxes_and_without():
    ours, theirs = both(model_zoo.DETECTOR)
    blank = {"input": model_zoo.blank_image()}
    for inputs in (model_zoo.inputs_of(model_zoo.DETECTOR), blank) * 2:
        actual, expected = ours(inputs), theirs(inputs)
        assert (len(expected["boxes"]) == 0) == (inputs is blank)
        actual, expected = in_order(actual), in_order(expected)
        np.testing.assert_array_equal(actual["labels"], expected["labels"], strict=True)
        np.testing.assert_allclose(actual["scores"], expected["scores"], atol=1e-3, strict=True)
        np.testing.assert_allclose(actual["boxes"], expected["boxes"], atol=0.05, strict=True)


def test_the_c_example_prints_the_best_class(tmp_path):
    run = program("run_onnx")
    scores = both("resnet18")[1]({"input": np.full((1, 3, 224, 224), 0.5, np.float32)})
    done = run(model_zoo.path_of("resnet18"), text=True)
    assert (done.returncode, done.stdout) == (0, f"class {np.argmax(*scores.values())}\n")
    done = run(tmp_path / "absent.onnx", text=True)
    assert done.returncode == 1
    assert "absent.onnx: No such file" in done.stderr
