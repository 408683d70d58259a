"""Runs the manual's samples, straight from the Markdown.

Each page has a folder, in which its Python runs first, then its C, then its shell lines. Samples
in one language continue each other. A `text` block straight after C is what that must print.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from manual import PAGES, ROOT, prose_of, samples_of
from shell_lines import NOT_RUN, furnish, runnable

import kilnn
import kilnn.torch

BUILD = Path(os.environ["KILNN_BUILD"])
SAMPLES = [sample for page in PAGES for sample in samples_of(page)]

PRELUDE = "#include <kilnn/kilnn.h>\n#include <stdio.h>\n#include <stdlib.h>\nint main(void) {\n"
# Most samples check no status, so the latest error is printed after each.
AFTER_EACH = 'printf("\\f%s\\f", kilnn_last_error());\n'


def run(command, **options):
    done = subprocess.run(command, text=True, capture_output=True, check=False, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def run_c(source):
    libraries = BUILD / "lib"
    flags = "-std=c11 -pedantic-errors -Wall -Wextra -Werror -fsanitize=address -x c - -o sample"
    paths = [f"-I{ROOT / 'include'}", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    run([os.environ["CC"], *shlex.split(flags), *paths, "-lkilnn"], input=source)
    return run(["./sample"], env=os.environ | {"KILNN_VERBOSE": "1"})


def run_python_samples(samples):
    names = {}
    try:
        for sample in samples:
            exec(compile("\n" * (sample.line - 1) + sample.code, ROOT / sample.page, "exec"), names)
    finally:
        kilnn.torch.disable()


def run_c_samples(samples):
    """Returns the library's log."""
    for program in filter(lambda sample: sample.file_name, samples):
        assert run_c(program.code).stdout == program.output != ""
    parts = [sample for sample in samples if not sample.file_name]
    if not parts:
        return ""
    assert any(part.output for part in parts), "the page must show a result"
    body = "".join(f'#line {part.line} "{part.page}"\n{part.code}{AFTER_EACH}' for part in parts)
    done = run_c(PRELUDE + AFTER_EACH + body + "}\n")
    _, last_error, *printed, _ = done.stdout.split("\f")
    for part, output, error in zip(parts, printed[::2], printed[1::2], strict=True):
        assert output == part.output, f"{part.page}:{part.line}"
        assert error == last_error or error in output, f"{part.page}:{part.line}"
        last_error = error
    return done.stderr


def run_shell_samples(samples, folder):
    environment = furnish(folder, BUILD)
    for sample in SAMPLES:
        if sample.file_name:
            (folder / sample.file_name).write_text(sample.code)
    # With errexit alone, a failure before && would pass.
    lines = [runnable(line) for sample in samples for line in sample.code.splitlines()]
    run(
        ["bash", "-euxo", "pipefail", "-c", "\n".join(lines).replace(" && ", "; ")], env=environment
    )


def without_measurements(log):
    return re.sub(r" (kernel|threads|time)=\S+", r" \1", log)


@pytest.mark.parametrize("page", [page for page in PAGES if samples_of(page)])
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_samples(samples_of(page, "python"))
    log = run_c_samples(samples_of(page, "c"))
    for shown in samples_of(page, "text"):
        if shown.code.startswith("kilnn: "):
            assert without_measurements(shown.code) in without_measurements(log)
    run_shell_samples(samples_of(page, "sh"), tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_no_sample_escapes(page):
    assert not re.search(r"```|~~~|\n\n {4,}\S", prose_of(page)), "a block that is not recognised"
    for sample in samples_of(page):
        assert sample.language in {"c", "python", "sh", "cmake", "text"}, f"{page}:{sample.line}"


def test_the_cmake_samples_are_the_two_that_are_built():
    """A shell line builds the first, and tests/package/subproject.sh the second."""
    found = [(s.page, s.code.split("\n")[0]) for s in SAMPLES if s.language == "cmake"]
    first_lines = ["# CMakeLists.txt", "include(FetchContent)"]
    assert found == [("docs/building.md", line) for line in first_lines]


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_each_exception_is_needed(pattern):
    shell = "".join(sample.code for sample in SAMPLES if sample.language == "sh")
    assert re.search(f"^(?:{pattern})", shell, re.MULTILINE)
