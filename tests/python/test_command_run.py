"""kilnn run, on files that NumPy and onnx write."""

import csv
import io
import json
import os
import re
import subprocess
from itertools import pairwise, product
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_support import model_of, program
from support import BF16, assert_close, assert_same, random

DIFFERENCE = "(float[n, 3] a, float[n, 3] b) => (y, z) { y = Sub(a, b) z = Identity(b) }"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs m.onnx in an empty folder, and returns what is printed, or with a status the error."""
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(DIFFERENCE), "m.onnx")
    kilnn = program("kilnn")

    def run_model(*arguments, status=0, **options):
        done = kilnn("run", "m.onnx", *arguments, **options)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run_model


def save_identity(dtype):
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(element).lower()
    onnx.save(model_of(f"({name}[] x) => (y) {{ y = Identity(x) }}"), "m.onnx")


def test_files_go_by_name_or_in_order(run):
    a, b = random(2, 3), random(2, 3, seed=1)
    np.save("a.npy", a)
    np.save("b=1.npy", b)
    for inputs in (["a.npy", "./b=1.npy"], ["b=b=1.npy", "a=a.npy"], ["./b=1.npy", "a=a.npy"]):
        assert "output y  f32 2x3  y.npy" in run(*inputs, "-o", "z=z.npy", "--output", "y.npy")
        assert_same(np.load("y.npy"), a - b)
        assert_same(np.load("z.npy"), b)
    with open("a.npy", "rb") as file:
        run("/dev/stdin", "./b=1.npy", "--output-dir", "out", input=file.read())
    assert_same(np.load("out/y.npy"), a - b)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "u1", "i2", "i4", "i8", "?"])
def test_files_as_numpy_saves_them(run, dtype):
    save_identity(dtype)
    cube = np.abs(random(2, 3, 4) * 50).astype(dtype)
    swapped = cube.astype(cube.dtype.newbyteorder())
    forms = [cube, cube.T, swapped, swapped.T, cube[0, 0, 0, ...], cube[:0], cube[0, 0]]
    for array, version in product([*forms, cube[:0].T, cube[:, ::2, ::-1]], (1, 2, 3)):
        with open("x.npy", "wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))
        run("x.npy", "-o", "y.npy")
        assert_same(np.load("y.npy"), array.astype(dtype))


def test_bfloat16_is_read_and_written_as_float32(run):
    save_identity(BF16)
    np.save("x.npy", random(5))
    run("x.npy", "-o", "y.npy")
    assert_same(np.load("y.npy"), random(5).astype(BF16).astype(np.float32))


def test_any_byte_but_zero_is_true(run):
    save_identity(bool)
    np.save("x.npy", np.array([0, 1, 255], np.uint8).view(bool))
    run("x.npy", "-o", "y.npy")
    assert np.load("y.npy").view(np.uint8).tolist() == [0, 1, 1]


def test_bytes_for_a_4_bit_input_must_fit(run):
    save_identity(ml_dtypes.int4)
    np.save("x.npy", np.array([-8, 7, 3], np.int8))
    run("x.npy", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [-8, 7, 3]
    np.save("x.npy", np.array([-8, 8], np.int8))
    assert "it holds 8, but s4 goes from -8 to 7" in run("x.npy", status=2)


def test_a_free_size_that_is_too_small_gets_advice(run):
    text = "(float[n, 1, length] x) => (y) { y = Conv(x, w) }"
    onnx.save(model_of(text, w=random(1, 1, 7)), "m.onnx")
    assert 'axis 2 of "x" was seeded as 1, which --size' in run(status=2)
    run("--size", "length=7")


def test_a_bad_file_gets_its_cause(run, tmp_path):
    def error_for(name):
        return run(name, "-o", "y.npy", status=2)

    for array, cause in [
        (np.ones((2, 3)), r'input "a" \(f32\): cannot read a.npy: it holds float64.*astype'),
        (np.ones(2, np.uint64), "holds uint64"),
        (np.ones((2, 3), np.int64), r'"a" is s64 \(2,3\), but the model expects f32'),
        (np.ones(2, np.complex64), "holds complex64"),
        (np.array(["text"]), "holds text"),
        (np.zeros(2, [("shape", "f4")]), "holds a structured array"),
        (np.array([{"a": 1}]), "holds Python objects"),
        (np.zeros(2, "datetime64[s]"), "holds dates"),
        (np.ones(2, BF16), "as NumPy saves bfloat16"),
        (np.ones((1,) * 13, np.float32), "more than 12 axes"),
        (random(2, 4), r'"a" is f32 \(2,4\), but the model expects f32 \(n,3\)'),
    ]:
        np.save("a.npy", array)
        assert re.search(cause, error_for("a.npy"))
    whole = (tmp_path / "a.npy").read_bytes()
    huge = whole.replace(b"(2, 4), }" + b" " * 12, b"(2000000000000, 4), }")
    for contents, cause in [
        *((whole[:length], "truncated") for length in (0, 7, 9, 60, 128, len(whole) - 1)),
        (huge, "truncated: its data has 32 of 32000000000000 bytes"),
        (whole + whole, "more data than its header says"),
        (whole[:6] + b"\4" + whole[7:], "version 4"),
        (whole.replace(b"(2, 4)", b"(2,-4)"), "damaged shape"),
        (b"1.0, 2.0, 3.0\n", "not an .npy file"),
    ]:
        (tmp_path / "a.npy").write_bytes(contents)
        assert cause in error_for("a.npy")
    np.savez("a.npz", a=random(2, 3))
    assert ".npz: save each array with numpy.save" in error_for("a.npz")
    assert "No such file" in error_for("absent.npy")
    assert not os.path.exists("y.npy")


def test_seeded_inputs_and_their_sizes(run):
    def seeded(*arguments):
        run(*arguments, "-o", "z=z.npy")
        return np.load("z.npy")

    assert seeded().shape == (1, 3)
    values = seeded("--size", "n=2000")
    assert values.shape == (2000, 3)
    assert -1 <= values.min() < -0.99 < 0.99 < values.max() <= 1
    assert_same(seeded("--size", "a=2000x3", "--size", "b=2000x3"), values)
    assert (seeded("--size", "n=2000", "--seed", "1") != values).any()
    np.save("a.npy", random(7, 3))
    assert seeded("a.npy").shape == (7, 3)
    save_identity(np.int64)
    assert "gives it no shape" in run(status=2)
    run("--size", "x=9x9", "-o", "y.npy")
    assert set(np.load("y.npy").flat) == {0, 1}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--size", "m=2"], "m=2 names neither"),
        (["--size", "n=two"], "expected a size"),
        (["--size", "n=2x2"], "n is one size"),
        (["--size", "n=99999999999"], "past the limit"),
        (["c=c.npy"], 'names no input; the model\'s inputs are: "a" "b"'),
        (["-o", "w=w.npy"], 'names no output; the model\'s outputs are: "y" "z"'),
        (["1.npy", "2.npy", "3.npy"], "3.npy is one input too many"),
        (["a=1.npy", "a=2.npy"], '"a" is given twice'),
        (["--repeat", "0"], "expected a whole number"),
        (["--trace"], "needs a value"),
        (["--csv"], "unknown option"),
        (["-o", "absent/y.npy"], "cannot write absent/y.npy"),
    ],
)
def test_bad_arguments(run, arguments, cause):
    assert cause in run(*arguments, status=2)


def test_nothing_that_is_read_is_overwritten(run, tmp_path):
    model = model_of("(float[3] x) => (y, z) { y = Add(x, w) z = Neg(x) }", w=random(3))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    np.save("y.npy", random(3))
    os.symlink("y.npy", "link.npy")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for option in (["-o", "./y.npy"], ["-o", "link.npy"], ["--output-dir", "."]):
        assert "would overwrite the input y.npy" in run("y.npy", *option, status=2)
    assert "would overwrite the input m.onnx" in run("--trace", "m.onnx", status=2)
    assert "w.bin exists and is not an .npy file" in run("-o", "w.bin", status=2)
    assert "w.bin exists and is not JSON" in run("--trace", "w.bin", status=2)
    assert "written twice" in run("-o", "new.npy", "-o", "./new.npy", status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_profile_and_the_trace_have_each_fused_layer(run, tmp_path):
    text = """(float[1, 16, 30, 30] x) => (y) {
        [first] sums = Conv(x, w)
        [second] positive = Relu(sums)
        [third] y = GlobalMaxPool(positive)
    }"""
    onnx.save(model_of(text, w=random(32, 16, 3, 3)), "m.onnx")
    lines = run("--profile", "--trace", "t.json", "--threads", "1").splitlines()
    time, _, rate, share, *words = next(line for line in lines if "conv+relu" in line).split()
    peak = float(re.search(r"the peak is (\d+) GFLOP/s", lines[-1])[1])
    assert words[2:] == ["f32", "1x32x28x28", "first"]
    flops = 2 * 32 * 28 * 28 * 16 * 9
    assert float(rate) == pytest.approx(flops / float(time) / 1e3, rel=0.05, abs=0.1)
    assert float(share[:-1]) == pytest.approx(100 * float(rate) / peak, rel=0.5 / peak, abs=2)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"][1:]
    assert [event["args"]["name"] for event in events] == ["x", "first", "third"]
    assert {event["ph"] for event in events} == {"X"}
    assert all(a["ts"] < a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(events))


def test_names_from_a_model_stay_plain_text(run, tmp_path):
    names = [
        "../up",
        "/root",
        "a/b",
        "a_b",
        ".",
        "-rf",
        "%n%s",
        "=1,2",
        'é"\\%s\x1b[2J\n\x9b\u202e',
        "n" * 300,
    ]
    model = model_of("(float[2] x) => (y) { y = Neg(x) }")
    for i, name in enumerate(names):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(i), f"c{i}"))
        model.graph.node.append(onnx.helper.make_node("Add", ["y", f"c{i}"], [name], name + "??"))
        model.graph.output.add().name = name
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"??", b"\xff\xc3"))
    printed = run("--profile", "--trace", "t.json", "--output-dir", "out")
    escaped = 'é"\\%s\\x1b[2J\\x0a\\xc2\\x9b\\xe2\\x80\\xae'
    for text in (printed, run("-o", "absent=y.npy", status=2)):
        assert escaped in text
        assert text.replace("\n", "").isprintable()
    events = json.loads((tmp_path / "t.json").read_bytes())["traceEvents"]
    assert escaped + "\\xff\\xc3" in [event["args"]["name"] for event in events]
    assert {"%n%s\\xff\\xc3", "=1,2\\xff\\xc3"} < {event["args"]["name"] for event in events}
    assert sorted(os.listdir()) == ["m.onnx", "out", "t.json"]
    paths = [line.split()[-1] for line in printed.splitlines() if line.startswith("output")]
    assert all(re.fullmatch(r"out/\w[\w.+-]*\.npy", path) for path in paths)
    for i, path in enumerate(paths[1:]):
        assert_close(np.load(path), np.load("out/y.npy") + i)


def test_names_stay_plain_text_in_errors_and_the_log(run, tmp_path):
    model = model_of("(float[2] x) => (y) { [name] y = Neg(x) }")
    contents = model.SerializeToString().replace(b"name", b"\n\x1b%\xff")
    (tmp_path / "m.onnx").write_bytes(contents)
    log = program("kilnn")("run", "m.onnx", env={**os.environ, "KILNN_VERBOSE": "2"}).stderr
    assert re.fullmatch(rb"(kilnn: [ -~]+\n)+", log)
    assert b"kilnn: run unary" in log
    (tmp_path / "m.onnx").write_bytes(contents.replace(b"Neg", b"Add"))
    assert run(status=2) == "kilnn: m.onnx: \\x0a\\x1b%\\xff: Add: input 1 is missing\n"


@pytest.mark.parametrize(
    ("name", "field"),
    [
        *((name, "'" + name) for name in ("=1+1", "+1", "-1", "@a", " =1")),
        ('é, "b" %s%n', 'é, "b" %s%n'),
        (os.fsdecode(b"\t=\r\n\x1b[2J\xff"), r"\x09=\x0d\x0a\x1b[2J\xff"),
    ],
)
def test_the_name_of_a_suite_stays_plain_text(tmp_path, name, field):
    (tmp_path / name).write_text("fill dims=3\ngelu dims=3 dir=bwd_d type=int8\n")
    for form in ([], ["--csv"]):
        done = program("kilnn")("bench", "--time", "0", *form, "--", name, cwd=tmp_path)
        assert (done.stdout + done.stderr).decode().replace("\n", "").isprintable()
        assert field.lstrip("'") + ":2: " in done.stderr.decode()
    (row,) = csv.DictReader(io.StringIO(done.stdout.decode(), newline=""), strict=True)
    assert (row["suite"], row["problem"], row["ratio"]) == (field, "fill dims=3", "")


def test_every_seed_of_the_fuzzer_runs(tmp_path):
    fuzz = Path(__file__).parents[1] / "fuzz"
    subprocess.run(["sh", fuzz / "seeds_onnx.sh", tmp_path], check=True)
    (tmp_path / "weights.txt").write_bytes((fuzz / "onnx/external/weights.txt").read_bytes())
    errors = [program("kilnn")("run", seed).stderr for seed in tmp_path.glob("*.onnx")]
    assert set(errors) == {b""}
