"""The programs in the docs build and run, and so do those that release 1.0's docs had."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import phi_kernels as phi

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
RELEASED = Path("tests/data/programs_1_0.md")
BUILD = Path(os.environ["PHI_BUILD"])

# A C++ sample with no #include is a function's body, and may use these names.
PRELUDE = """
#include <cstdio>
#include "phi/phi.h"
std::vector<float> zeros(1 << 18);
std::vector<std::byte> bytes(1 << 28);
phi::Tensor Zeros(phi::Dims shape) { return {zeros.data(), {phi::DType::kFloat32, shape}}; }
phi::Context context;
phi::Tensor x = Zeros({1, 3, 32, 32}), w = Zeros({8, 3, 3, 3}), bias = Zeros({8}), out;
float *my_pixels = zeros.data(), *my_weights = zeros.data();
std::span<std::byte> my_workspace = bytes;
std::shared_ptr<phi::Allocator> my_allocator = phi::MakeDefaultAllocator();
phi::ParallelFor my_parallel_for = [](int count, const std::function<void(int)>& task) {
  for (int i = 0; i < count; ++i) task(i);
};
phi::Stream my_stream = nullptr;
"""
AS_MATRICES = "x = Zeros({5, 16}), w = Zeros({8, 16});"

C_MAIN = """
int main(void) {
  phi_context* context;
  float value = 21;
  if (phi_context_create(NULL, &context) != PHI_OK) return 1;
  double_in_place(context, &value, 1);
  return value != 42;
}
"""


def samples(language):
    """By their code, since most of 1.0's are still in the docs."""
    found = {
        code: f"{page.name}-{index}"
        for page in [RELEASED, *PAGES]
        for index, code in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        )
    }
    assert found
    return found


BODIES = {code: name for code, name in samples("cpp").items() if "#include" not in code}
PROGRAMS = {code: name for code, name in samples("cpp").items() if "main()" in code}
PLUGINS = {code: name for code, name in samples("cpp").items() if code not in BODIES | PROGRAMS}


def each(found):
    return pytest.mark.parametrize("code", found, ids=found.values())


def build(code, binary, flags=("-x", "c++", "-std=c++20")):
    command = [os.environ.get("CXX", "g++"), *flags, "-pedantic-errors", "-I.", "-", "-o", binary]
    library = [f"-L{BUILD}/phi", "-lphi_kernels", f"-Wl,-rpath,{BUILD}/phi"]
    subprocess.run([*command, *library], input=code, text=True, check=True)
    return binary


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def bodies(tmp_path_factory):
    """One program for all of them, which runs the one that its argument numbers."""
    cases = "".join(
        f"case {index}: {AS_MATRICES * ('Matmul' in code)} {{\n{code}}} return 0;\n"
        for index, code in enumerate(BODIES)
    )
    main = f"int main(int, char** words) {{ switch (std::atoi(words[1])) {{ {cases} }} return 1; }}"
    return build(PRELUDE + main, tmp_path_factory.mktemp("docs") / "bodies")


@each(BODIES)
def test_a_cpp_sample_runs(code, bodies):
    if "cuda" in code and phi.cuda_device_count() == 0:
        pytest.skip("It was built, but there is no GPU to run it")
    output_of(bodies, str(list(BODIES).index(code)), cwd=bodies.parent)


@each(PROGRAMS)
def test_a_cpp_program_prints_what_it_says(code, tmp_path):
    promised = re.findall(r"printf.*// (.*)", code)
    assert output_of(build(code, tmp_path / "program")).splitlines() == promised


@each(PLUGINS)
def test_a_plugin_adds_its_op(code, tmp_path):
    plugin = build(code, tmp_path / "plugin.so", ("-x", "c++", "-std=c++20", "-shared", "-fPIC"))
    tool = BUILD / "tools/phi-ops"
    assert "loop" in output_of(tool, "--plugin", plugin, "time", "negate x=float32[9]")


@each(samples("c"))
def test_a_c_sample_runs(code, tmp_path):
    assert output_of(build(code + C_MAIN, tmp_path / "program", ("-x", "c", "-std=c99"))) == ""


@each(samples("python"))
def test_a_python_sample_runs(code, tmp_path, monkeypatch):
    if "import torch" in code:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_paths_exist(page):
    paths = re.findall(r"`((?:phi|tests|benchmarks|examples)/[\w./]*)`", page.read_text())
    assert [path for path in paths if not Path(path).exists()] == []
