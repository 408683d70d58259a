"""The switch: whole models, strides, changing weights, threads and processes."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from support import per_axis, run_python
from torch import nn
from torch_support import assert_alike, calls, check, enabled

import kilnn.torch

FORMATS = [torch.contiguous_format, torch.channels_last]
PRODUCTS = {"convolution", "convolution_backward", "mm", "addmm", "bmm"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_enable_and_disable_may_be_repeated():
    a = torch.ones(2, 2)
    for _ in range(2):
        with enabled():
            a @ a
            kilnn.torch.enable()
            a.double() @ a.double()
            assert kilnn.torch.is_enabled()
        kilnn.torch.disable()
        assert (a @ a).tolist() == [[2, 2], [2, 2]]
        assert not kilnn.torch.is_enabled()
        assert kilnn.torch.stats()["mm"] == {"kilnn": 1, "torch": 1}


@pytest.mark.parametrize("form", FORMATS, ids=str)
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "convnext_tiny"])
def test_image_models_infer_on_kilnn(name, form):
    model = torchvision.models.get_model(name).eval().to(memory_format=form)
    x = torch.randn(1, 3, 64, 64).contiguous(memory_format=form)
    with torch.inference_mode():
        assert "convolution" in check(lambda: model(x))
    assert not PRODUCTS & set(calls("torch"))


def smooth_network():
    """Without kinks, at which a rounding error would switch a gradient on or off."""
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.SiLU(inplace=True)),
        *(nn.Conv2d(32, 32, 3, groups=32), nn.GroupNorm(4, 32), nn.GELU(), nn.AvgPool2d(2)),
        *(nn.ConvTranspose2d(32, 8, 2, 2), nn.AdaptiveAvgPool2d(2), nn.Flatten()),
        *(nn.LayerNorm(32), nn.Linear(32, 5), nn.LogSoftmax(1)),
    )


@pytest.mark.parametrize("form", FORMATS, ids=str)
@pytest.mark.parametrize("mode", ["float32", "bfloat16", "float16", "autocast", "frozen"])
def test_a_training_step(mode, form):
    dtype = getattr(torch, mode) if "float" in mode else torch.float32
    model = smooth_network().to(dtype, memory_format=form).train(mode != "frozen")
    x = torch.randn(4, 3, 12, 12).to(dtype, memory_format=form).requires_grad_()
    state = copy.deepcopy(model.state_dict())
    # A bias before a norm has no gradient but rounding errors.
    weights = [p for name, p in model.named_parameters() if name != "0.bias"]

    def forward():
        buffers = {name: state[name].clone() for name, _ in model.named_buffers()}
        with torch.autocast("cpu", enabled=mode == "autocast"):
            return torch.func.functional_call(model, buffers, x), buffers

    reached = check(forward, x, weights, dtype=torch.bfloat16 if mode == "autocast" else dtype)
    assert reached >= {"convolution_backward", "native_batch_norm_backward", "gelu_backward"}
    assert not PRODUCTS & set(calls("torch"))


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_transformer_layer(is_causal):
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0, activation="gelu", batch_first=True)
    x = torch.randn(2, 64, 32, requires_grad=True)
    mask = nn.Transformer.generate_square_subsequent_mask(64)
    check(lambda: layer(x, mask, is_causal=is_causal), x, list(layer.parameters()))
    assert not calls("torch")


@pytest.mark.parametrize(("queries", "keys"), [(60, 100), (600, 100), (600, 1100)])
@pytest.mark.parametrize("masking", ["none", "causal", "mask"])
def test_attention_over_several_blocks(masking, queries, keys):
    q, k, v = (torch.randn(2, 3, n, 16, requires_grad=True) for n in (queries, keys, keys))
    mask = torch.rand(2, 1, queries, keys) > 0.5
    mask[:, :, 7] = False
    options = {"is_causal": masking == "causal", "attn_mask": mask if masking == "mask" else None}
    assert len(check(lambda: F.scaled_dot_product_attention(q, k, v, **options), q, k, v)) == 2


@st.composite
def tensors(draw, shape):
    order = draw(
        st.sampled_from([range(len(shape)), (0, *range(2, len(shape)), 1)])
        | st.permutations(range(len(shape)))
    )
    whole = torch.randn([shape[axis] for axis in order])
    return whole.permute([list(order).index(axis) for axis in range(len(shape))]).requires_grad_()


@given(st.data(), st.integers(1, 3), per_axis(4, 1, 3), st.booleans(), st.booleans())
def test_convolutions_keep_pytorchs_strides(data, rank, sizes, transposed, uses_onednn):
    batch, inputs, outputs, groups = sizes
    x = data.draw(tensors((batch, groups * inputs, *data.draw(per_axis(rank, 1, 4)))))
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    w = data.draw(tensors((*channels, *data.draw(per_axis(rank, 1, 3)))))
    function = getattr(F, f"conv{'_transpose' * transposed}{rank}d")
    with torch.backends.mkldnn.flags(uses_onednn, allow_tf32=None):
        check(lambda: function(x, w, padding=1 - transposed, groups=groups), x, w)


OTHERS = {
    "gelu": F.gelu,
    "hardtanh": F.hardtanh,
    "softmax": lambda x: x.softmax(1),
    "max_pool": lambda x: F.max_pool2d(x, 2, 1, 1),
    "avg_pool": lambda x: F.avg_pool2d(x, 2, 1, 1),
    "adaptive_pool": lambda x: F.adaptive_avg_pool2d(x, 2),
    "nearest": lambda x: F.interpolate(x, scale_factor=(2, 3)),
    "bilinear": lambda x: F.interpolate(x, (3, 5), mode="bilinear"),
    "batch_norm": lambda x: F.batch_norm(x, torch.zeros(x.shape[1]), torch.ones(x.shape[1])),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[2:], eps=1),
    "group_norm": lambda x: torch.group_norm(x, 1, eps=1),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
}


@pytest.mark.parametrize("name", OTHERS)
@given(x=per_axis(4, 1, 3).flatmap(tensors))
def test_other_results_keep_pytorchs_strides(name, x):
    check(lambda: OTHERS[name](x), x)


@pytest.mark.parametrize("name", [name for name in kilnn.torch.stats() if name.endswith("_")])
def test_activations_in_place(name):
    x = 4 * torch.randn(5, 6)

    def change_a_view():
        whole = x.clone()
        view = whole[:, ::2]
        assert getattr(torch.ops.aten, name)(view) is view
        assert whole._version == 1
        return whole

    assert check(change_a_view) == {name}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("function", [F.relu, F.leaky_relu, F.relu6, F.hardsigmoid, F.gelu])
def test_gradients_at_nan(function, dtype):
    # Whole vectors: PyTorch's own scalar loops treat a NaN differently.
    x = torch.tensor([torch.nan, 1, -1, 0] * 32, dtype=dtype, requires_grad=True)
    assert len(check(lambda: function(x), x, dtype=dtype)) == 2


@pytest.mark.parametrize(("alpha", "beta"), [(100, 1e-38), (1e-20, 1e30)])
def test_addmm_with_factors_far_apart(alpha, beta):
    a = torch.randn(4, 4)
    assert check(lambda: torch.addmm(0 * a, a, a, alpha=alpha, beta=beta) / alpha)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.conv2d(x, x, padding=(1, 1, 1, 1)),
        lambda x: F.conv2d(x, x, stride=(1, 1, 1)),
        lambda x: F.conv2d(x, x.bfloat16()),
        lambda x: torch.mm(x[0, 0], x[0, 0, 0]),
        lambda x: torch.bmm(x[0], x[0, :1]),
        lambda x: F.max_pool2d(x, 2, padding=2),
        lambda x: torch.relu_(x[:1].expand(2, 2, 2, 2)),
    ],
)
def test_what_pytorch_refuses_stays_refused(call):
    x = torch.ones(2, 2, 2, 2)
    with pytest.raises(RuntimeError) as theirs:
        call(x)
    with enabled(), pytest.raises(RuntimeError) as ours:
        call(x)
    assert str(ours.value).splitlines()[0] == str(theirs.value).splitlines()[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.data.mul_(2),
        lambda w: w.detach().numpy().__imul__(2),
        lambda w: setattr(w, "data", 2 * w.data),
    ],
)
def test_a_changed_weight_is_never_stale(change):
    for layer in (nn.Conv2d(64, 64, 3, bias=False), nn.Linear(64, 64, bias=False)):
        x = torch.randn(1, 64, 8, 64)
        with enabled(), torch.no_grad():
            first, again = layer(x), layer(x)
            change(layer.weight)
            assert torch.equal(layer(x), first + again)
        assert calls("kilnn")


def test_results_are_ordinary_tensors():
    x, w = torch.randn(2, 3, 8, 8), torch.randn(4, 3, 3, 3)
    with enabled():
        y = F.conv2d(x, w)
    assert_alike([y.view(2, -1)], [F.conv2d(x, w).view(2, -1)], torch.float32)
    assert y.resize_(1000).share_memory_().is_shared()


def test_second_derivatives_and_vmap():
    x, w = torch.randn(2, 3, 5, 5, requires_grad=True), torch.randn(4, 3, 3, 3, requires_grad=True)

    def first_derivative():
        return torch.autograd.grad(F.conv2d(x, w).tanh().sum(), x, create_graph=True)

    assert check(first_derivative, x, w)
    assert check(lambda: torch.vmap(lambda image: F.conv2d(image, w).softmax(0))(x), x, w)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_the_threads_are_pytorchs():
    program = """
        import os
        import kilnn
        import torch
        import kilnn.torch

        def threads_after_a_product():
            assert (a @ a)[-1, -1] == 256
            return len(os.listdir("/proc/self/task"))

        torch.set_num_threads(1)
        a = torch.ones(256, 256)
        kilnn.set_threads(8)
        kilnn.torch.enable()
        before = len(os.listdir("/proc/self/task"))
        alone = threads_after_a_product()
        torch.set_num_threads(3)
        idle = len(os.listdir("/proc/self/task"))
        team = threads_after_a_product()
        torch.ones(1 << 20).cos()
        print(alone - before, team - idle, len(os.listdir("/proc/self/task")) - team)
    """
    assert run_python(program) == "0 2 0"


def test_distributed_data_parallel(tmp_path):
    script = Path(__file__).with_name("distributed_training.py")
    subprocess.run([sys.executable, script, tmp_path / "store"], check=True, timeout=300)
