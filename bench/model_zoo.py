"""The ONNX models that kilnn is tested and timed on: python bench/model_zoo.py [NAME...]

Each is downloaded or exported once, into $KILNN_MODELS or ~/.cache/kilnn/models. torchvision's
networks have seeded weights; the others have their published ones, from Hugging Face.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CLASSIFIERS = [
    "resnet18",
    "resnet50",
    "vgg16",
    "mobilenet_v2",
    "efficientnet_b0",
    "convnext_tiny",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "vit",
]
SEGMENTER, DETECTOR = "deeplabv3_mobilenet_v3_large", "faster_rcnn"
DOWNLOADS = {"minilm": "onnx/model.onnx", "minilm_quantized": "onnx/model_quantized.onnx"}
NAMES = [*CLASSIFIERS, *DOWNLOADS, "whisper", SEGMENTER, DETECTOR]
# After a name, this asks for PyTorch's new exporter instead of the TorchScript one.
NEW_EXPORTER = ".dynamo"
SHAPES = {"whisper": (1, 80, 3000), SEGMENTER: (1, 3, 520, 520), DETECTOR: (1, 3, 320, 320)}


def inputs_of(name: str) -> dict[str, NDArray[Any]]:
    """Seeded inputs, with a batch of 1."""
    network, rng = name.removesuffix(NEW_EXPORTER), np.random.default_rng(0)
    if network in DOWNLOADS:
        tokens = rng.integers(1000, 30000, (1, 128))
        return {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
    shape = SHAPES.get(network, (1, 3, 224, 224))
    if network == DETECTOR:
        tiles = rng.random((1, 3, 10, 10), np.float32).repeat(32, axis=2).repeat(32, axis=3)
        return {"input": 0.8 * tiles + 0.2 * rng.random(shape, np.float32)}
    return {"input": rng.standard_normal(shape, np.float32)}


def blank_image() -> NDArray[np.float32]:
    """One in which the detector finds nothing."""
    return np.full(SHAPES[DETECTOR], 0.5, np.float32)


def make(names: list[str]) -> None:
    """Makes the files that the cache lacks, in a process that takes PyTorch away with it."""
    missing = [name for name in names if not _place_of(name).exists()]
    if missing:
        subprocess.run([sys.executable, __file__, *missing], check=True, stdout=sys.stderr)


def path_of(name: str) -> Path:
    make([name])
    return _place_of(name)


def _place_of(name: str) -> Path:
    if name not in NAMES and name.removesuffix(NEW_EXPORTER) not in CLASSIFIERS:
        raise SystemExit(f"there is no model {name!r}; the names are: {' '.join(NAMES)}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("KILNN_MODELS") or cache / "kilnn" / "models") / f"{name}.onnx"


def _write(name: str, path: Path) -> None:
    if name in DOWNLOADS:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", DOWNLOADS[name]), path)
    else:
        from model_exports import export

        with warnings.catch_warnings(action="ignore"):
            export(name, path)


def _make(name: str) -> Path:
    """The model's file gets its name last, and only when it is whole."""
    path = _place_of(name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            _write(name, Path(folder) / path.name)
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
                file.replace(path.parent / file.name)
    return path


if __name__ == "__main__":
    for argument in sys.argv[1:] or NAMES:
        print(_make(argument))
