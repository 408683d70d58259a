"""Loads a model into kilnn or one of its peers, each set up for the least latency in full f32.

pip install onnxruntime && pip install --no-deps openvino MNN ncnn pnnx
"""

import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]
Run = Callable[[], list[NDArray[Any]]]

# The peers would send usage statistics. pnnx has ONNX Runtime inside, and OpenVINO does without
# a module that it cannot import. MNN's reports are in `MNN.tools`, which is never imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def _kilnn(kilnn: ModuleType, path: Path, inputs: Inputs, threads: int) -> Run:
    model = kilnn.Model(path, threads)
    return lambda: list(model.run(inputs).values())


def _onnx_runtime(ort: ModuleType, path: Path, inputs: Inputs, threads: int) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def _openvino(openvino: ModuleType, path: Path, inputs: Inputs, threads: int) -> Run:
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # it would choose bf16 where the CPU has that
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


def _mnn(mnn: ModuleType, path: Path, inputs: Inputs, threads: int) -> Run:
    expr, settings = mnn.expr, {"backend": "CPU", "precision": "high", "numThread": threads}
    runtime = mnn.nn.create_runtime_manager((settings,))
    module = mnn.nn.load_module_from_file(
        str(path), list(inputs), [], runtime_manager=runtime, shape_mutable=False
    )
    feeds = [
        expr.const(value, value.shape, expr.NCHW, expr.float)
        if value.dtype == np.float32
        else expr.const(value.astype(np.int32), value.shape, expr.NCHW, expr.int)
        for value in inputs.values()
    ]
    return lambda: [expr.convert(y, expr.NCHW).read().copy() for y in module.forward(feeds)]


def _ncnn(ncnn: ModuleType, path: Path, inputs: Inputs, threads: int) -> Run:
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise RuntimeError("it refuses the converted file")
    arrays = [x[0] if x.dtype == np.float32 else x[0].astype(np.int32) for x in inputs.values()]
    feeds = [ncnn.Mat(x).clone() for x in arrays]

    def run() -> list[NDArray[Any]]:
        with net.create_extractor() as extractor:
            for name, feed in zip(net.input_names(), feeds, strict=True):
                extractor.input(name, feed)
            return [np.array(extractor.extract(name)[1]) for name in net.output_names()]

    return run


def _mnn_converter(onnx: Path, inputs: Inputs) -> list[str]:
    options = ["-f", "ONNX", "--modelFile", str(onnx), "--MNNModel", "model.mnn"]
    return [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)", *options]


def _ncnn_converter(onnx: Path, inputs: Inputs) -> list[str]:
    shapes = ",".join(
        f"{list(x.shape)}{'f32' if x.dtype == np.float32 else 'i64'}".replace(" ", "")
        for x in inputs.values()
    )
    program = Path(sys.executable).with_name("pnnx")
    return [str(program), onnx.name, f"inputshape={shapes}", "fp16=0"]


@dataclass(frozen=True)
class Library:
    module: str
    load: Callable[[ModuleType, Path, Inputs, int], Run]
    # For one with a format of its own: the command that converts, and the files that it leaves.
    converter: Callable[[Path, Inputs], list[str]] | None = None
    files: tuple[str, ...] = ()

    def imported(self) -> ModuleType:
        return importlib.import_module(self.module)

    def file_for(self, onnx: Path, inputs: Inputs) -> Path:
        """Converts once, into a folder beside the model. A failure leaves only the log there."""
        if not self.converter:
            return onnx
        folder = onnx.absolute().with_suffix(f".{self.module}")
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as place:
                work, link = Path(place) / "work", Path(place) / "work" / "model.onnx"
                work.mkdir()
                for part in onnx.parent.glob(f"{onnx.name}*"):
                    (link if part == onnx else work / part.name).symlink_to(part.absolute())
                with (work / "log").open("w") as log:
                    command = self.converter(link, inputs)
                    subprocess.run(command, cwd=work, stdout=log, stderr=log, check=False)
                for file in work.iterdir():
                    if file.name not in (*self.files, "log"):
                        file.unlink()
                work.rename(folder)
        if not all((folder / name).exists() for name in self.files):
            raise RuntimeError(f"it cannot convert the file: see {folder / 'log'}")
        return folder / self.files[0]


LIBRARIES = {
    "kilnn": Library("kilnn", _kilnn),
    "ORT": Library("onnxruntime", _onnx_runtime),
    "OpenVINO": Library("openvino", _openvino),
    "MNN": Library("MNN", _mnn, _mnn_converter, ("model.mnn",)),
    "ncnn": Library("ncnn", _ncnn, _ncnn_converter, ("model.ncnn.param", "model.ncnn.bin")),
}
