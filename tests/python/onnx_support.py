"""Small ONNX models, written as text."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest


def model_of(text, opset=18, **constants):
    """From a graph in ONNX's syntax, such as "(float[n] x) => (float[n] y) { y = Relu(x) }"."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> graph {text}')
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def bytes_of(text, opset=18, **constants):
    return model_of(text, opset, **constants).SerializeToString()


def program(name):
    """A function that runs a program from the build's bin folder, which $KILNN_BIN names."""
    if "KILNN_BIN" not in os.environ:
        pytest.skip("KILNN_BIN does not name the folder of the programs")
    path = Path(os.environ["KILNN_BIN"]).resolve() / name

    def run(*arguments, **options):
        return subprocess.run([path, *arguments], capture_output=True, timeout=300, **options)

    return run
