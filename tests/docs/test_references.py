"""What the manual links to and names exists, and its lists are whole."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest
from manual import PAGES, ROOT, prose_of

import kilnn

SOURCE_FOLDERS = ["bench", "cli", "cmake", "compat", "examples", "include", "python", "scripts"]
SOURCE_FOLDERS += ["src", "tests"]


@cache
def source_paths():
    found = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    return [ROOT / "CMakeLists.txt", *(path for path in found if "__pycache__" not in path.parts)]


@cache
def source_words():
    files = [path for path in source_paths() if path.is_file() and path.parent.name != "docs"]
    return set(re.findall(r"\w+", "\n".join(file.read_text("latin-1") for file in files)))


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose_of(page))


def quoted_in(page):
    return " ".join(re.findall(r"`([^`]+)`", prose_of(page)))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in links_of("README.md")} == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_named_source_files_exist(page):
    """A name may leave out the folders at its start."""
    folders = "|".join(SOURCE_FOLDERS)
    pattern = rf"(?<!\S)(?:[\w/]+\.(?:c|h|cpp|py|sh)|(?:{folders})/[\w./-]+)(?!\S)"
    names = {name.rstrip("/") for name in re.findall(pattern, quoted_in(page))}
    paths = "".join(f"{path}\n" for path in source_paths())
    missing = {name for name in names if f"/{name}\n" not in paths and "NAME" not in name}
    others = {"program.c", "_dots.c", "dnnl.h", "dnnl_common.h", "dnnl_debug.h"}
    assert missing <= others


@pytest.mark.parametrize("page", PAGES)
def test_named_identifiers_exist(page):
    names = set(re.findall(r"\b(?:kilnn|kn|KILNN|KN)_\w+", quoted_in(page)))
    assert {name for name in names if "NAME" not in name} <= source_words()


def test_every_c_operation_is_listed():
    headers = "".join(path.read_text() for path in ROOT.glob("include/kilnn/*.h"))
    operations = set(re.findall(r"kilnn_(\w+)_plan\(", headers))
    assert "conv" in operations and operations <= set(quoted_in("docs/api.md").split())


def test_every_python_function_is_listed():
    names = {name.removesuffix("_backward") for name in kilnn.__all__ if name.islower()}
    assert names <= set(re.findall(r"\w+", quoted_in("docs/python.md")))


def test_every_cmake_option_is_listed():
    text = (ROOT / "CMakeLists.txt").read_text()
    options = set(re.findall(r"^(?:option|set)\((KILNN_\w+)", text, re.MULTILINE))
    assert "KILNN_OPENMP" in options and options <= set(quoted_in("docs/building.md").split())


def test_the_commands_options_are_those_listed():
    usage = subprocess.check_output(
        [Path(os.environ["KILNN_BUILD"]) / "bin/kilnn", "--help"], text=True
    )
    option = re.compile(r"--[a-z-]+")
    assert set(option.findall(usage)) == set(option.findall(quoted_in("docs/command.md")))
