"""The code samples of the docs compile, and those in Python run."""

import os
import re
import subprocess
from pathlib import Path

import pytest

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]

# A C++ sample with no #include is a function's body, and may use these names.
PRELUDE = """
#include "phi/phi.h"
extern phi::Context context;
extern phi::Tensor x, w, bias, out;
extern float *my_pixels, *my_weights;
extern std::span<std::byte> my_workspace;
extern std::shared_ptr<phi::Allocator> my_allocator;
extern phi::ParallelFor my_parallel_for;
extern phi::Stream my_stream;
"""


def samples(language):
    found = [
        pytest.param(code, id=f"{page.name}-{index}")
        for page in PAGES
        for index, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
    ]
    assert found
    return found


def compile_sample(code, language, standard):
    command = [os.environ.get("CXX", "g++"), "-x", language, f"-std={standard}", "-pedantic-errors"]
    subprocess.run([*command, "-fsyntax-only", "-I.", "-"], input=code, text=True, check=True)


@pytest.mark.parametrize("code", samples("cpp"))
def test_cpp_compiles(code):
    compile_sample(
        code if "#include" in code else f"{PRELUDE} void Sample() {{\n{code}}}", "c++", "c++20"
    )


@pytest.mark.parametrize("code", samples("c"))
def test_c_compiles(code):
    compile_sample(code, "c", "c99")


@pytest.mark.parametrize("code", samples("python"))
def test_python_runs(code):
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
