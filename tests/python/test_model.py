"""kilnn.Model: loading, inputs and sessions."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from onnx_support import bytes_of, model_of
from support import BF16, arrays, assert_close, assert_same, double, random, run_python

import kilnn

W = random(8, 3, 3, 3)
NETWORK = model_of(
    """(float[batch, 3, height, ?] image) => (float[batch, 8, ?, ?] features) {
        sums = Conv<pads = [1, 1, 1, 1]>(image, w)
        features = Relu(sums)
    }""",
    w=W,
)


def features_of(image):
    return F.relu(F.conv2d(double(image), double(W), padding=1))


@pytest.fixture(scope="module")
def model():
    return kilnn.Model(NETWORK.SerializeToString())


def test_a_model_comes_from_a_path_or_bytes(tmp_path):
    path, image = tmp_path / "réseau.onnx", random(1, 3, 5, 6)
    onnx.save(NETWORK, path)
    contents = path.read_bytes()
    for source in (path, str(path), contents, bytearray(contents), memoryview(contents)):
        outputs = kilnn.Model(source, threads=2).run({"image": image})
        assert list(outputs) == ["features"]
        assert_close(outputs["features"], features_of(image))


def test_external_data_needs_a_path(tmp_path):
    path, copy, image = tmp_path / "m.onnx", onnx.ModelProto(), random(1, 3, 4, 4)
    copy.CopyFrom(NETWORK)
    onnx.save(copy, path, save_as_external_data=True, size_threshold=0)
    assert_close(kilnn.Model(path).run({"image": image})["features"], features_of(image))
    with pytest.raises((ValueError, NotImplementedError), match="external"):
        kilnn.Model(path.read_bytes())


def test_inputs_and_outputs_are_described(model):
    assert model.inputs == {"image": ("image", np.float32, ("batch", 3, "height", "?"))}
    assert model.outputs["features"].shape == ("batch", 8, "?", "?")
    model.outputs.clear()
    assert model.outputs["features"].dtype == np.float32


def test_errors_in_loading(tmp_path):
    contents = NETWORK.SerializeToString()
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        kilnn.Model(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="not a regular file"):
        kilnn.Model(tmp_path)
    with pytest.raises(ValueError, match="truncated"):
        kilnn.Model(contents[:500])
    with pytest.raises(NotImplementedError, match=r"(?=.*Det)(?=.*StringSplit)"):
        kilnn.Model(bytes_of("(float[2,2] x) => (y) { d = Det(x) y, z = StringSplit(d) }", 20))
    with pytest.raises(ValueError, match="threads has 0, but must be from 1"):
        kilnn.Model(contents, threads=0)
    with pytest.raises(TypeError, match="not ModelProto"):
        kilnn.Model(NETWORK)


@pytest.mark.parametrize(
    ("inputs", "error", "parts"),
    [
        ({"image": random(1, 4, 5, 5)}, ValueError, ["image", "f32 (1,4,5,5)", "(batch,3,height"]),
        ({"image": random(3, 5, 5)}, ValueError, ["image", "(3,5,5)", "f32 (batch,3,height,?)"]),
        ({"image": np.ones((1, 3, 5, 5), int)}, ValueError, ["image", "s64 (1,3,5,5)", "f32"]),
        ({"image": np.ones((1, 3, 5))}, TypeError, ["image", "float64 (1, 3, 5)", "float32 ('b"]),
        ({"image": torch.ones(2).double()}, TypeError, ["image", "float64 (2,)", "float32"]),
        ({"image": [1.0]}, TypeError, ["image", "list", "float32"]),
        ({"photo": random(1, 3, 5, 5)}, ValueError, ["no input 'photo'", "['image']"]),
        ({}, ValueError, ['"image" is missing', "f32 (batch,3,height,?)"]),
        (random(1, 3, 5, 5), TypeError, ["must be a dict of ['image']"]),
    ],
)
def test_a_wrong_input_is_named_and_harms_nothing(model, inputs, error, parts):
    with pytest.raises(error, match=".*".join(map(re.escape, parts))):
        model.run(inputs)
    image = random(1, 3, 5, 5)
    assert_close(model.run({"image": image})["features"], features_of(image))


@given(image=arrays((2, 3, 5, 4)))
def test_inputs_have_any_strides_and_byte_order_and_may_be_tensors(model, image):
    expected = model.run({"image": image.copy()})["features"]
    tensor = torch.from_numpy(image.copy()).contiguous(memory_format=torch.channels_last)
    for form in (image, image.astype(image.dtype.newbyteorder()), tensor):
        assert_same(model.run({"image": form})["features"], expected)


def test_results_are_the_callers_own():
    model = kilnn.Model(bytes_of("(bfloat16[n] x) => (a, b) { a = Identity(x) b = Identity(x) }"))
    x = random(5000, dtype=BF16)
    first = model.run({"x": x})
    first["a"][:] = 0
    model.run({"x": -x})
    del model
    assert_same(first["b"], x)


def test_threads_share_a_model(model):
    images = [random(1 + i % 2, 3, 20 + i % 5, 24, seed=i) for i in range(60)]
    alone = [model.run({"image": image})["features"] for image in images]
    fresh = kilnn.Model(NETWORK.SerializeToString(), threads=1)
    for shared in (model, fresh):
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(shared.run, ({"image": image} for image in images))
            for result, expected in zip(results, alone, strict=True):
                assert_close(result["features"], expected)


def test_other_threads_go_on_during_a_run(model):
    """With so long an interval, the other thread gets the GIL only if a run gives it up."""
    image, gate, has_run = random(4, 3, 100, 100), threading.Event(), []
    other = threading.Thread(target=lambda: has_run.append(gate.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        assert any(model.run({"image": image}) and has_run for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_memory_stays_flat_over_thousands_of_sizes_and_models(tmp_path):
    onnx.save(NETWORK, tmp_path / "m.onnx")
    growth = run_python(
        f"""
        import mmap, pathlib, numpy as np, kilnn
        def resident():
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
        path, image = {str(tmp_path / "m.onnx")!r}, np.ones((1, 3, 64, 64), np.float32)
        model = kilnn.Model(path, threads=1)
        for height in range(64, 0, -1):
            if height == 56:
                before = resident()
            for width in range(64, 0, -1):
                model.run({{"image": image[:, :, :height, :width]}})
            for _ in range(10):
                kilnn.Model(path, threads=1).run({{"image": image}})
        print(resident() - before)
        """
    )
    assert int(growth) < 1 << 20
