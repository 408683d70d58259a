import gzip
import os
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

DIGITS = Path(find_spec("sklearn").origin).parent / "datasets" / "data" / "digits.csv.gz"
# Two blocks, each with 3x3 weights and four vectors of batch norm; then the inner product.
SAVED_FLOATS = 16 * (9 + 4) + 32 * (16 * 9 + 4) + 10 * (32 * 2 * 2 + 1)
BLANK_IMAGE = b"0," * 64 + b"0\n"


@pytest.fixture
def train(run, tmp_path_factory):
    """Returns the finished process and the weights that it saved."""

    def train_on(data, **environment):
        weights = tmp_path_factory.mktemp("trained") / "weights"
        result = run(
            "train_digits", data, weights, GOMP_SPINCOUNT="0", KMP_BLOCKTIME="0", **environment
        )
        assert result.returncode == 0, result.stderr[-2000:]
        assert weights.stat().st_size == 4 * SAVED_FLOATS
        return result, weights.read_bytes()

    return train_on


@pytest.fixture
def lines():
    """Enough images for one batch."""
    return gzip.decompress(DIGITS.read_bytes()).splitlines()[:80]


def written(path, content):
    path.write_bytes(content)
    return path


def assert_refused(result, path, cause):
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"train_digits: {path}")
    assert cause in result.stderr


def test_held_out_accuracy_is_97_percent(train):
    result, _ = train(DIGITS)
    assert "trained on 1438 images" in result.stdout
    right = int(re.search(r"held out: (\d+) of 359 right", result.stdout)[1])
    assert right / 359 >= 0.97


@pytest.mark.skipif(os.environ.get("KILNN_OPENMP") == "0", reason="built without OpenMP")
def test_two_threads_give_the_bits_of_one(train):
    # OpenMP itself reports each thread that starts, and kilnn's log says which calls shared work.
    report = {"KILNN_VERBOSE": "1", "OMP_DISPLAY_AFFINITY": "true", "OMP_AFFINITY_FORMAT": "id=%n;"}
    alone, weights_alone = train(DIGITS, OMP_NUM_THREADS="1", **report)
    pair, weights_of_pair = train(DIGITS, OMP_NUM_THREADS="2", **report)
    assert weights_alone == weights_of_pair

    def shared_operations(result):
        return set(re.findall(r"^kilnn: run (\w+) .* threads=2 ", result.stderr, re.MULTILINE))

    def threads_started(result):
        return set(re.findall(r"id=(\d+);", result.stdout + result.stderr))

    assert threads_started(alone) <= {"0"}
    assert threads_started(pair) == {"0", "1"}
    assert not shared_operations(alone)
    assert shared_operations(pair) >= {"conv", "conv_backward_src", "conv_backward_weights"}


def test_held_out_images_do_not_reach_the_weights(train, lines, tmp_path):
    def weights_without(index):
        changed = [*lines[:index], BLANK_IMAGE, *lines[index + 1 :]]
        return train(written(tmp_path / "changed.csv", b"\n".join(changed)))[1]

    _, weights = train(written(tmp_path / "whole.csv", b"\n".join(lines)))
    assert weights_without(4) == weights
    assert weights_without(3) != weights


def test_a_file_saved_by_other_tools_gives_the_same_weights(train, lines, tmp_path):
    clean = gzip.compress(b"\n".join(lines) + b"\n")
    untidy = b"\xef\xbb\xbf" + b"\r\n\r\n".join(line.replace(b",", b".0 , ") for line in lines)
    _, weights = train(written(tmp_path / "clean.csv.gz", clean))
    assert train(written(tmp_path / "untidy.csv", untidy))[1] == weights


BAD_FILES = {
    "empty": (b"", "0 images to train on, but a batch needs 64"),
    "few images": (BLANK_IMAGE * 10, "8 images to train on"),
    "many images": (gzip.compress(BLANK_IMAGE * 100001), "over the limit of 100000 images"),
    "many lines": (b"\n" * 200001, "over the limit of 200000 lines"),
    "long line": (b"0" * 5000, ":1: over the limit of 4096 bytes a line"),
    "short row": (BLANK_IMAGE + b"1,2,3\n", ":2: expected 65 values"),
    "semicolons": (BLANK_IMAGE.replace(b",", b";"), "with commas between them, but got 1"),
    "heading": (b"pixel," * 64 + b"label\n", ":1: value 1 is not a whole number from 0 to 16"),
    "gap": (BLANK_IMAGE[1:], ":1: value 1 is not"),
    "dark pixel": (b"17" + BLANK_IMAGE[1:], ":1: value 1 is not"),
    "negative": (b"-1" + BLANK_IMAGE[1:], ":1: value 1 is not"),
    "fraction": (b"0.5" + BLANK_IMAGE[1:], ":1: value 1 is not"),
    "nan": (b"nan" + BLANK_IMAGE[1:], ":1: value 1 is not"),
    "label": (b"0," * 64 + b"10\n", ":1: value 65 is not a whole number from 0 to 9"),
    "utf-16": (BLANK_IMAGE.decode().encode("utf-16"), "not text in ASCII or UTF-8"),
    "cut short": (DIGITS.read_bytes()[:30000], "unexpected end of file"),
    "checksum": (DIGITS.read_bytes()[:-8] + bytes(8), "incorrect data check"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(run, tmp_path, name):
    content, cause = BAD_FILES[name]
    path = written(tmp_path / "digits", content)
    assert_refused(run("train_digits", path), path, cause)


def test_a_missing_file_or_a_folder_is_refused(run, tmp_path):
    missing = tmp_path / "missing"
    assert_refused(run("train_digits", missing), missing, "No such file")
    assert_refused(run("train_digits", tmp_path), tmp_path, "Is a directory")


def test_the_weights_never_replace_a_file(run, lines, tmp_path):
    content = b"\n".join(lines)
    data = written(tmp_path / "digits.csv", content)
    result = run("train_digits", data, data)
    assert (result.returncode, result.stderr) == (1, f"train_digits: {data}: File exists\n")
    assert data.read_bytes() == content


@pytest.mark.parametrize("arguments", [[], ["--help"], ["a", "b", "c"]])
def test_wrong_arguments_show_the_usage(run, arguments):
    result = run("train_digits", *arguments)
    assert result.returncode == 1
    assert "usage: train_digits" in result.stderr
