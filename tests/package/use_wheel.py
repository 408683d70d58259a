"""Uses the installed package, in an environment that has only what it asked for."""

import importlib.metadata
import importlib.util
import sys
from pathlib import Path

import numpy as np

import kilnn

# An ONNX file of one Relu.
RELU = "080a3a210a0c0a0178120179220452656c751201675a090a017812040a02080162030a017942040a001012"

package = Path(kilnn.__file__).parent
assert package.is_relative_to(sys.prefix) and not importlib.util.find_spec("torch")
assert all((package / name).exists() for name in ("py.typed", "_core.pyi", "torch/__init__.py"))
assert importlib.metadata.version("kilnn") == kilnn.__version__
folders = {file.parts[0] for file in importlib.metadata.files("kilnn")}
assert folders - {"kilnn.libs"} == {"kilnn", f"kilnn-{kilnn.__version__}.dist-info"}
assert b"libprotobuf" not in (package / "_core.abi3.so").read_bytes()

ones = np.ones((1, 64, 34, 34), np.float32)
kilnn.set_threads(2)
threads = len(list(Path("/proc/self/task").iterdir()))
assert np.allclose(kilnn.conv(ones, np.ones((64, 64, 3, 3), np.float32), activation="relu"), 576)
assert len(list(Path("/proc/self/task").iterdir())) == threads + 1
assert kilnn.Model(bytes.fromhex(RELU)).run({"x": -ones})["y"].max() == 0
