"""The ResNet-18 example beside PyTorch, from the photo's file to the logits."""

import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
import torchvision
from PIL import Image, ImageOps
from torchvision import transforms

CAT = Image.fromarray(skimage.data.chelsea())
EXIF_ORIENTATION = 0x0112


def encode(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def read_safetensors(path):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            dtype = {"F32": "<f4", "I64": "<i8"}[entry["dtype"]]
            values = np.frombuffer(raw[start + begin : start + end], dtype)
            tensors[name] = torch.tensor(values.reshape(entry["shape"]))
    return tensors


@pytest.fixture(scope="module")
def model(fetch_model):
    return Path(subprocess.check_output([fetch_model], text=True).rstrip("\n"))


@pytest.fixture(scope="module")
def pytorch(model):
    """PyTorch's logits for an RGB image, prepared as the model's config says."""
    torch.set_num_threads(1)
    config = json.loads((model / "config.json").read_text())["pretrained_cfg"]
    side = config["input_size"][1]
    interpolation = transforms.InterpolationMode(config["interpolation"])
    prepare = transforms.Compose(
        [
            transforms.Resize(int(side / config["crop_pct"]), interpolation),
            transforms.CenterCrop(side),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    network = torchvision.models.resnet18().eval().requires_grad_(False)
    network.load_state_dict(read_safetensors(model / "model.safetensors"))
    return lambda image: network(prepare(image)[None])[0].numpy()


@pytest.fixture
def classify(run, model, tmp_path):
    """Runs the example on a photo's bytes; `weights` and `classes` replace those files' bytes."""

    def saved(name, content):
        if content is None:
            return model / name
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    def run_example(photo, *options, weights=None, classes=None, **environment):
        files = {"my photo": photo, "model.safetensors": weights, "classes.json": classes}
        return run("resnet18", *options, *map(saved, files, files.values()), **environment)

    return run_example


def logits_of(result):
    assert result.returncode == 0, result.stderr
    return np.array(result.stdout.split(), dtype=np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3, equal_nan=False)


def assert_refused(result, *phrases):
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    assert result.stderr.startswith("resnet18: ")
    for phrase in phrases:
        assert phrase in result.stderr


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_the_cat_is_named(classify, pytorch, kind):
    result = classify(encode(CAT, kind, quality=98))
    assert result.returncode == 0, result.stderr
    *classes, time = result.stdout.splitlines()
    assert re.search(r"\bcat\b", classes[0])
    assert re.search(r"in f32 took \d+\.\d+ ms .* (portable|avx2|avx512|neon)\w* kernels", time)
    percents = [float(line.split("%")[0]) for line in classes]
    assert len(percents) == 5
    if kind == "PNG":  # JPEG decoders round differently
        expected = torch.tensor(pytorch(CAT)).softmax(0).topk(5).values * 100
        np.testing.assert_allclose(percents, expected, atol=0.1)


@pytest.mark.parametrize("cap", [{}, {"KILNN_MAX_ISA": "portable"}], ids=["best", "portable"])
def test_logits_are_pytorchs(classify, pytorch, cap):
    assert_close(logits_of(classify(encode(CAT, "PNG"), "--logits", **cap)), pytorch(CAT))


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (235, 236), (30, 700), (3000, 2001)], ids=str)
def test_any_size_is_resized_as_in_pytorch(classify, pytorch, size):
    image = CAT.resize(size)
    photo = encode(image, "PNG", compress_level=1)
    assert_close(logits_of(classify(photo, "--logits")), pytorch(image))


@pytest.mark.parametrize("mode", ["L", "P"])
def test_grey_and_palette_photos(classify, pytorch, mode):
    image = CAT.convert(mode)
    photo = encode(image, "PNG")
    assert_close(logits_of(classify(photo, "--logits")), pytorch(image.convert("RGB")))


def test_a_photo_of_16_bits(classify, pytorch):
    grey = CAT.convert("L")
    photo = encode(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG")
    assert_close(logits_of(classify(photo, "--logits")), pytorch(grey.convert("RGB")))


def test_transparency_shows_white(classify, pytorch):
    image, shown = CAT.copy(), Image.new("RGB", CAT.size, "white")
    image.putalpha(Image.linear_gradient("L").resize(CAT.size))
    shown.paste(image, mask=image)
    assert_close(logits_of(classify(encode(image, "PNG"), "--logits")), pytorch(shown))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_phone_photo_is_turned_upright(classify, pytorch, orientation):
    # Flat grey blocks of 8x8 pixels come out of every JPEG decoder alike.
    blocks = np.asarray(CAT.convert("L").resize((45, 30))).repeat(8, 0).repeat(8, 1)
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = orientation
    photo = encode(Image.fromarray(blocks), "JPEG", quality=100, exif=exif.tobytes())
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(photo))).convert("RGB")
    assert_close(logits_of(classify(photo, "--logits")), pytorch(upright))


# The root mean square of the logits' errors, over their standard deviation.
ALLOWED_ERROR = {"bf16": 0.03, "int8": 0.12}


def assert_like_f32(actual, expected, mode):
    assert actual.argmax() == expected.argmax()
    assert 0 < np.sqrt(np.mean((actual - expected) ** 2)) < ALLOWED_ERROR[mode] * expected.std()


# In each of these, f32 has a clear winner. Rounding may well decide a near tie the other way.
@pytest.mark.parametrize("name", ["chelsea", "coffee", "rocket", "camera", "brick"])
def test_narrow_types_name_the_class_of_f32(classify, name):
    photo = encode(Image.fromarray(getattr(skimage.data, name)()), "PNG", compress_level=1)
    expected = logits_of(classify(photo, "--logits"))
    for mode in ALLOWED_ERROR:
        assert_like_f32(logits_of(classify(photo, "--logits", "--type", mode)), expected, mode)


@pytest.mark.parametrize("mode", ALLOWED_ERROR)
@pytest.mark.parametrize("cap", ["portable", "avx2"])
def test_narrow_types_need_no_special_instructions(classify, pytorch, mode, cap):
    result = classify(encode(CAT, "PNG"), "--logits", f"--type={mode}", KILNN_MAX_ISA=cap)
    assert_like_f32(logits_of(result), pytorch(CAT), mode)


@pytest.mark.parametrize("mode", ALLOWED_ERROR)
def test_narrow_types_report_their_time(run, mode):
    result = run("resnet18", "--type", mode)
    assert re.search(rf"in {mode} took \d+\.\d+ ms", result.stdout), result.stderr
    assert ("calibration pass in f32" in result.stdout) == (mode == "int8")
    one, three = (run("resnet18", "--type", mode, "--logits", OMP_NUM_THREADS=n) for n in "13")
    assert np.array_equal(logits_of(one), logits_of(three))


def test_without_a_photo_the_data_is_seeded(run):
    result = run("resnet18")
    assert result.returncode == 0, result.stderr
    assert "seeded" in result.stdout
    assert len(re.findall(r"%  class \d+", result.stdout)) == 5
    one, three = (logits_of(run("resnet18", "--logits", OMP_NUM_THREADS=n)) for n in "13")
    assert one.std() > 0.1
    assert np.array_equal(one, three)


def with_size(jpeg, side):
    frame = jpeg.index(b"\xff\xc0")
    return jpeg[: frame + 5] + side.to_bytes(2, "big") * 2 + jpeg[frame + 9 :]


BAD_PHOTOS = {
    "empty": (b"", "empty"),
    "text": (b"<html>Not found</html>", "not a JPEG or PNG"),
    "gif": (encode(CAT, "GIF"), "not a JPEG or PNG"),
    "half a png": (encode(CAT, "PNG")[:50000], "cut short"),
    "half a jpeg": (encode(CAT, "JPEG")[:8000], "cut short"),
    "a jpeg's header": (encode(CAT, "JPEG")[:30], "cut short"),
    "too large": (with_size(encode(CAT, "JPEG"), 20000), "20000x20000 is over the limit"),
}


@pytest.mark.parametrize("case", BAD_PHOTOS)
def test_a_bad_photo_is_refused(classify, case):
    photo, cause = BAD_PHOTOS[case]
    assert_refused(classify(photo), "my photo", cause)


BAD_WEIGHTS = {
    "not a safetensors file": lambda raw: b"<html>Not found</html>",
    "cut short, inside its header": lambda raw: raw[:1000],
    "cut short, before the end": lambda raw: raw[:-1],
    "not valid JSON": lambda raw: raw.replace(b'":{', b'";{', 1),
    "no tensor named conv1.weight": lambda raw: raw.replace(b'"conv1.w', b'"convA.w', 1),
    "has type F16": lambda raw: raw.replace(b'"F32"', b'"F16"'),
    "axis 2 of conv1.weight has size 5": lambda raw: raw.replace(b"[64,3,7,7]", b"[64,3,5,5]", 1),
}


@pytest.mark.parametrize("cause", BAD_WEIGHTS)
def test_bad_weights_are_refused(classify, model, cause):
    weights = BAD_WEIGHTS[cause]((model / "model.safetensors").read_bytes())
    assert_refused(classify(encode(CAT, "JPEG"), weights=weights), "model.safetensors", cause)


@pytest.mark.parametrize(
    ("classes", "cause"),
    [(b'{"id2label": {"0": "te', "not valid JSON"), (b'{"id2label": {"0": "a"}}', "class 1 of")],
)
def test_bad_class_names_are_refused(classify, classes, cause):
    assert_refused(classify(encode(CAT, "JPEG"), classes=classes), "classes.json", cause)


def test_wrong_arguments_are_refused(run, tmp_path):
    assert_refused(run("resnet18", "cat.jpg"), "expected three files", "usage:")
    assert_refused(run("resnet18", tmp_path / "cat.jpg", "w", "c"), "cat.jpg: No such file")
    assert_refused(run("resnet18", "--type", "int4"), "--type int4: expected f32, bf16 or int8")
    assert_refused(run("resnet18", "--type"), "--type needs a value")
    assert_refused(run("resnet18", "--fast"), "unknown option", "usage:")
    assert_refused(run("resnet18", tmp_path, "w", "c"), "not a regular file")
