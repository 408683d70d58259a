"""Runs PyTorch code with kilnn and without, and compares values and strides."""

import contextlib

import torch
from torch.utils._pytree import tree_leaves

import kilnn.torch

# Of the largest value. PyTorch's own errors count too: its layer norm of one element has a gradient
# of 1.5e-4 and not 0, and its bfloat16 kernels round more often than kilnn's.
TOLERANCES = {torch.float32: 2e-4, torch.bfloat16: 4e-2, torch.float16: 5e-3}


@contextlib.contextmanager
def enabled():
    kilnn.torch.enable()
    try:
        yield
    finally:
        kilnn.torch.disable()


def calls(side):
    """The operators that ran on "kilnn" or on "torch", with their counts."""
    return {name: counts[side] for name, counts in kilnn.torch.stats().items() if counts[side]}


def with_gradients(function, *inputs):
    """The results, and then their gradients for the inputs that need one."""
    results = [r for r in tree_leaves(function()) if isinstance(r, torch.Tensor)]
    sources = [x for x in tree_leaves(inputs) if isinstance(x, torch.Tensor) and x.requires_grad]
    outputs = [r for r in results if r.requires_grad]
    if not outputs or not sources:
        return results
    generator = torch.Generator().manual_seed(0)
    grads = [torch.empty_like(r).copy_(torch.randn(r.shape, generator=generator)) for r in outputs]
    return results + list(torch.autograd.grad(outputs, sources, grads, allow_unused=True))


def strides(tensor):
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def assert_alike(actual, expected, dtype):
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs is None:
            assert ours is None
            continue
        finite = theirs.detach().double().nan_to_num(0, 0, 0).abs()
        bound = TOLERANCES[dtype] * max([1, *finite.flatten().topk(min(1, finite.numel()))[0]])
        bound = float(bound) if theirs.is_floating_point() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound, equal_nan=True)
        assert strides(ours) == strides(theirs) or not theirs.numel()


def check(function, *inputs, dtype=torch.float32):
    """Returns the operators that ran on kilnn."""
    torch.manual_seed(0)
    expected = with_gradients(function, *inputs)
    with enabled():
        torch.manual_seed(0)
        assert_alike(with_gradients(function, *inputs), expected, dtype)
    return set(calls("kilnn"))
