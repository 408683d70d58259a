"""The manual's samples run, and it lists every function."""

import re
from pathlib import Path

import pytest

import kilnn
import kilnn.torch

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["python.md", "pytorch.md"])
def test_the_samples_run(page):
    samples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert samples
    try:
        exec(compile("\n".join(samples), page, "exec"), {})
    finally:
        kilnn.torch.disable()
        kilnn.set_threads(0)


def test_every_function_is_listed():
    listed = set(re.findall(r"\w+", (DOCS / "python.md").read_text()))
    names = {name.removesuffix("_backward") for name in kilnn.__all__ if name.islower()}
    assert names <= listed
