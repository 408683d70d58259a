"""Lets the manual's shell lines run quickly, in a folder that looks like a reader's checkout."""

import os
import re
import shlex

import numpy as np
import onnx
from manual import ROOT

ONEDNN = os.environ["KILNN_DNNL_ROOT"]

# The lines that do not run here, and why. Every other line must run and succeed.
NOT_RUN = {
    r"sudo |micromamba ": "these change the machine",
    r"cmake -B build|cmake --build build": "that is the build under test",
    r"python3 -m venv|pip install|python -m build|auditwheel": "tests/package/wheel.sh does it",
    r".*\./onednn_program": "tests/dnnl/installed.sh does it",
    r"build/bin/train_digits": "tests/examples does it",
    r'python bench/|.*dnnl_overhead|.*bench/summary \S+ "\S+" +#': "these only time, and for long",
}

# A benchmark is cut down to its first few problems, and times each as briefly as it can.
QUICK_KILNN = """#!/bin/sh
[ "$1" != bench ] || set -- "$@" --only 1-2 --time 0.001
exec {} "$@"
"""

# Small stand-ins for the reader's own files.
MODELS = {
    "resnet18.onnx": "(float[1, 3, 8, 8] image) => (float[1, 3, 8, 8] y) { y = Relu(image) }",
    "encoder.onnx": """
        (int64[1, sequence_length] input_ids, int64[1, sequence_length] attention_mask)
        => (int64[1, sequence_length] y) { y = Mul(input_ids, attention_mask) }""",
}
ARRAYS = {
    "image.npy": np.ones((1, 3, 8, 8), np.float32),
    "ids.npy": np.ones((1, 5), np.int64),
    "mask.npy": np.ones((1, 5), np.int64),
}


def runnable(line):
    """The line, or what stands in for it."""
    if re.match("|".join(NOT_RUN), line) or (not ONEDNN and "dnnl" in line):
        return ":"
    if script := re.match(r"(?:\w+=\S+ )*(scripts/\S+)([^#]*)", line):
        # The project's scripts take minutes, so only their stages and options are looked up.
        words = [word for word in script[2].split() if re.fullmatch(r"[a-z-][-a-z0-9_]*", word)]
        checks = [f"grep -qwe {word} usage" for word in words if word != "--help"]
        return "; ".join([f"{shlex.quote(str(ROOT / script[1]))} --help >usage", *checks])
    return line


def furnish(folder, build):
    """Fills the folder, and returns the environment in which it is the reader's home."""
    programs = folder / "build/bin"
    programs.mkdir(parents=True)
    (programs / "kilnn").write_text(QUICK_KILNN.format(shlex.quote(str(build / "bin/kilnn"))))
    (programs / "kilnn").chmod(0o755)
    for name in ("lib", "cmake_install.cmake"):
        (folder / "build" / name).symlink_to(build / name)
    (folder / "bench").symlink_to(ROOT / "bench")
    if ONEDNN:
        (folder / "dnnl").symlink_to(ONEDNN)
    for name, text in MODELS.items():
        header = '<ir_version: 10, opset_import: ["": 18]> net '
        onnx.save(onnx.parser.parse_model(header + text), folder / name)
    for name, array in ARRAYS.items():
        np.save(folder / name, array)
    return os.environ | {"HOME": str(folder), "PATH": f"{programs}:{os.environ['PATH']}"}
