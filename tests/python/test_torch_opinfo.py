"""PyTorch's own samples for each routed operator, with kilnn against without."""

import functools
import random

import pytest
import torch
from support import SCALE
from torch.testing._internal.common_methods_invocations import SampleInput, op_db
from torch_support import check, enabled

import kilnn.torch

SAMPLES = max(1, round(40 * SCALE))

# Each OpInfo, with the operators that its samples must reach on kilnn. A + adds the gradient's.
_F = "nn.functional."
_FLASH = "_scaled_dot_product_flash_attention_for_cpu+"
REACHES = {
    **{f"{_F}conv{kind}{n}d": "convolution+" for kind in ("", "_transpose") for n in (1, 2, 3)},
    **{name: name for name in ("mm", "addmm", "bmm", "baddbmm")},
    "matmul": "mm bmm",
    f"{_F}linear": "addmm mm",
    f"{_F}scaled_dot_product_attention": _FLASH,
    **{f"{_F}max_pool{n}d": f"max_pool{max(n, 2)}d_with_indices+" for n in (1, 2, 3)},
    **{f"{_F}avg_pool{n}d": f"avg_pool{max(n, 2)}d+" for n in (1, 2, 3)},
    **{f"{_F}adaptive_max_pool{n}d": f"adaptive_max_pool{max(n, 2)}d+" for n in (1, 2, 3)},
    **{f"{_F}adaptive_avg_pool{n}d": f"_adaptive_avg_pool{max(n, 2)}d+" for n in (1, 2, 3)},
    **{f"{_F}{kind}_norm": f"native_{kind}_norm+" for kind in ("batch", "layer", "group")},
    **{f"native_{kind}_norm": f"native_{kind}_norm+" for kind in ("batch", "layer")},
    f"{_F}instance_norm": "native_batch_norm+",
    **{name: f"_{name} _{name}_backward_data" for name in ("softmax", "log_softmax")},
    **{name: f"{name}+" for name in ("sigmoid", "tanh")},
    **{_F + name: f"{name}+" for name in ("silu", "mish", "hardswish", "hardsigmoid", "hardtanh")},
    **{_F + name: f"{name}+" for name in ("gelu", "leaky_relu", "elu", "softplus")},
    **{
        f"{_F}interpolate.{mode}": " ".join(f"{name}{n}d+" for n in axes)
        for mode, name, axes in (
            ("nearest", "upsample_nearest", (1, 2, 3)),
            ("nearest-exact", "_upsample_nearest_exact", (1, 2, 3)),
            ("linear", "upsample_linear", (1,)),
            ("bilinear", "upsample_bilinear", (2,)),
            ("trilinear", "upsample_trilinear", (3,)),
        )
    },
    f"{_F}selu": "elu+",
    f"{_F}relu": "relu threshold_backward",
}
OPS = [op for op in op_db if op.full_name in REACHES]
each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)


def operators(text):
    names = {word.rstrip("+") for word in text.split()}
    return names | {f"{word[:-1]}_backward" for word in text.split() if word.endswith("+")}


def test_every_routed_operator_has_samples():
    assert {op.full_name for op in OPS} == set(REACHES)
    routed = {name.removesuffix("_") for name in kilnn.torch.stats()}
    assert routed == operators(" ".join(REACHES.values()))


def variants(op, x):
    yield x
    if x.ndim == 5 or (x.ndim == 4 and "3d" not in op.name):
        form = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
        yield x.detach().contiguous(memory_format=form).requires_grad_(x.requires_grad)


@each_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_samples(op, dtype):
    if dtype not in op.supported_backward_dtypes("cpu"):
        pytest.skip("PyTorch lacks this type")
    samples, reached = list(op.sample_inputs("cpu", dtype, requires_grad=True)), set()
    if op.name.endswith("softplus"):  # all of its own samples have a low threshold
        samples.append(SampleInput(samples[0].input))
    samples = random.Random(0).sample(samples, min(SAMPLES, len(samples)))
    if op.name.endswith("attention"):  # its own are so small that PyTorch keeps their gradients
        x = torch.randn(2, 4, 64, 8, dtype=dtype, requires_grad=True)
        samples.append(SampleInput(x, x, x))
    for sample in samples:
        for x in variants(op, sample.input):
            call = functools.partial(op, x, *sample.args, **sample.kwargs)
            reached |= check(call, x, sample.args, sample.kwargs, dtype=dtype)
    left_out = set() if dtype is torch.float32 else {f"{_FLASH[:-1]}_backward"}
    assert SCALE < 1 or reached >= operators(REACHES[op.full_name]) - left_out


@pytest.mark.parametrize(
    "op", [op for op in OPS if op.error_inputs_func], ids=lambda op: op.full_name
)
def test_pytorchs_errors_stay(op):
    with enabled():
        for error in op.error_inputs("cpu"):
            sample = error.sample_input
            with pytest.raises(error.error_type, match=error.error_regex or None):
                op(sample.input, *sample.args, **sample.kwargs)
