"""Times the Python package: the cost of a call, and PyTorch models with kilnn against without.

The two sides of a model run in one process, in alternating rounds, and each keeps its best time.
Models are randomly initialised, and results are compared before timing.
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torchvision

import kilnn
import kilnn.torch

INFERENCE = ["resnet18", "resnet50", "mobilenet_v2", "convnext_tiny", "bert"]
CASES = ["calls", *INFERENCE, "training"]
FORMATS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
PRODUCTS = ["convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm"]
Step = Callable[[], torch.Tensor]


def time_calls() -> None:
    """Whole calls, the C library's share included: an upper bound on what Python adds."""
    x, w, a = (np.ones(shape, np.float32) for shape in ((1, 1, 3, 3), (1, 1, 3, 3), (2, 2)))
    calls: dict[str, Callable[[], object]] = {
        "relu": lambda: kilnn.relu(a),
        "add": lambda: kilnn.add(a, a),
        "softmax": lambda: kilnn.softmax(a),
        "max": lambda: kilnn.max(a, 0),
        "concat": lambda: kilnn.concat([a, a]),
        "matmul": lambda: kilnn.matmul(a, a),
        "layer_norm": lambda: kilnn.layer_norm(a, 2),
        "max_pool": lambda: kilnn.max_pool(x, 2),
        "conv": lambda: kilnn.conv(x, w, padding=1, activation="relu"),
    }
    for name, call in calls.items():
        seconds = min(timeit.repeat(call, number=2000, repeat=10)) / 2000
        print(f"{name:12}{seconds * 1e6:6.2f} us")


def bert_step(dtype: torch.dtype) -> Step:
    import transformers

    model = transformers.BertModel(transformers.BertConfig()).eval().to(dtype)
    tokens = torch.randint(1000, (1, 128))
    return torch.inference_mode()(lambda: model(tokens).last_hidden_state)


def image_step(name: str, form: torch.memory_format, dtype: torch.dtype) -> Step:
    trains = name == "training"
    model = torchvision.models.get_model("resnet18" if trains else name).train(trains)
    model = model.to(dtype, memory_format=form)
    images = torch.randn(16 if trains else 1, 3, 224, 224).to(dtype, memory_format=form)
    if not trains:
        return torch.inference_mode()(lambda: model(images))
    # With a rate of 0 the update costs the same, and every step can be compared with the first.
    optimizer = torch.optim.SGD(model.parameters(), lr=0, momentum=0.9)
    labels = torch.randint(1000, (16,))

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        gradient: torch.Tensor = model.conv1.weight.grad
        return gradient

    return step


@contextmanager
def switched(is_on: bool) -> Iterator[None]:
    if is_on:
        kilnn.torch.enable()
    yield
    kilnn.torch.disable()


def best_time(step: Step, seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(label: str, step: Step, rounds: int, seconds: float) -> float:
    expected = step().float()
    with switched(True):
        error = float((step() - expected).norm() / expected.norm())
    counts = [kilnn.torch.stats()[name] for name in PRODUCTS]
    share = sum(c["kilnn"] for c in counts) / sum(sum(c.values()) for c in counts)
    best = [float("inf")] * 2
    for is_on in (False, True) * rounds:
        with switched(is_on):
            best[is_on] = min(best[is_on], best_time(step, seconds))
    ratio = best[0] / best[1]
    times = "".join(f"{seconds * 1e3:10.2f}" for seconds in best)
    print(f"{label:30}{times}{ratio:8.2f}x{share:10.0%}{error:12.1e}", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"any of {' '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--format", choices=FORMATS, help="default: both")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="of each side in a round")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown cases: {' '.join(sorted(unknown))}")
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    dtype = getattr(torch, options.dtype)
    print(f"{kilnn.info()['cpu']}, PyTorch {torch.__version__}, threads: {options.threads}")
    if "calls" in options.cases:
        time_calls()
    models = [name for name in options.cases if name != "calls"]
    if models:
        print(
            f"{'':30}{'torch ms':>10}{'kilnn ms':>10}{'speed':>9}{'on kilnn':>10}{'difference':>12}"
        )
    ratios: dict[str, float] = {}
    for form in [options.format] if options.format else FORMATS:
        for name in models:
            if name == "bert" and name in ratios:  # it has no memory format
                continue
            step = bert_step(dtype) if name == "bert" else image_step(name, FORMATS[form], dtype)
            ratios[name] = compare(f"{name} {form}", step, options.rounds, options.seconds)
        if set(INFERENCE) <= set(ratios):
            mean = statistics.geometric_mean(ratios[name] for name in INFERENCE)
            print(f"{f'inference {form}':50}{mean:8.2f}x  geometric mean")


if __name__ == "__main__":
    main()
