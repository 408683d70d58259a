"""usage: beside_torch.py shared|bundled kilnn|torch

Checks whose threads a wheel runs on beside PyTorch. The first argument says whether the wheel
shares the process's libgomp or bundles its own, and the second which package is imported first.
"""

import importlib
import os
import re
import sys
from pathlib import Path

is_bundled = sys.argv[1] == "bundled"
# PyTorch makes its runtime's symbols global, so they win over a copy that is loaded later.
is_shared = not is_bundled or sys.argv[2] == "torch"
os.environ.pop("OMP_WAIT_POLICY", None)
os.environ["OMP_NUM_THREADS"] = "2"
importlib.import_module(sys.argv[2])

import torch  # noqa: E402

import kilnn.torch  # noqa: E402


def count_threads():
    return len(list(Path("/proc/self/task").iterdir()))


runtimes = set(re.findall(r"/\S*libgomp\S*", Path("/proc/self/maps").read_text()))
assert len(runtimes) == (2 if is_bundled else 1), runtimes

torch.set_num_threads(3)
assert kilnn.info()["threads"] == (3 if is_shared else 2)

torch.manual_seed(0)
x, w = torch.randn(4, 64, 34, 34), torch.randn(64, 64, 3, 3) / 24
expected = torch.conv2d(x, w)
with_torch = count_threads()

# The switch runs on PyTorch's threads, whatever the wheel holds.
kilnn.torch.enable()
torch.testing.assert_close(torch.conv2d(x, w), expected, atol=1e-4, rtol=0)
assert kilnn.torch.stats()["convolution"] == {"kilnn": 1, "torch": 0}
assert count_threads() == with_torch

# Direct calls start a second team only on a second runtime.
torch.testing.assert_close(torch.from_numpy(kilnn.conv(x, w)), expected, atol=1e-4, rtol=0)
assert count_threads() == with_torch + (0 if is_shared else 1)
