"""The ways to reach kilnn from Python, behind one set of methods on NumPy arrays.

Shapes and options are PyTorch's. An interface has a method only if it can express that call.
"""

import os

import pytest

from interfaces.arrays import Arrays, Graphs
from interfaces.drop_in import DropIn
from interfaces.onnx_models import Onnx
from interfaces.torch_switch import Switch

ALL = {"numpy": Arrays(), "graph": Graphs(), "onnx": Onnx(), "torch": Switch(), "dnnl": DropIn()}
NEEDS_DROP_IN = pytest.mark.skipif(
    "KILNN_DNNL" not in os.environ, reason="KILNN_DNNL does not name the drop-in's file"
)


def through(names="", but=""):
    """Runs a test once for each of these interfaces, by default all, which it takes as `api`."""
    chosen = [name for name in names.split() or ALL if name not in but.split()]
    return pytest.mark.parametrize(
        "api",
        [pytest.param(ALL[n], id=n, marks=[NEEDS_DROP_IN] * (n == "dnnl")) for n in chosen],
    )
