"""A ggml that differs is refused by name, when the backend is built and when it is loaded."""

import re
import subprocess
import sys

import pytest


def configure(tools, tree):
    done = subprocess.run(["cmake", "-S", tools.root, "-B", tools.folder / "build", f"-DORK_LLAMA_CPP={tree}"],
                          capture_output=True, text=True)
    assert done.returncode != 0
    return " ".join(done.stderr.split())


def test_a_folder_that_is_no_llama_cpp_is_refused(tools):
    assert "is no llama.cpp source tree" in configure(tools, tools.folder)


def test_a_tree_with_another_interface_is_refused(tools):
    (tools.folder / "ggml" / "src").mkdir(parents=True)
    tools.write("set(GGML_VERSION_MAJOR 0)\nset(GGML_VERSION_MINOR 9)\nset(GGML_VERSION_PATCH 4)\n",
                "ggml/CMakeLists.txt")
    tools.write("    #define GGML_BACKEND_API_VERSION 2\n", "ggml/src/ggml-backend-impl.h")
    assert re.search(r"ggml 0\.9\.4 .* has GGML_BACKEND_API_VERSION '2', but libggml-ork is written for version 3",
                     configure(tools, tools.folder))


@pytest.mark.parametrize("source, difference", [
    ('const char *ggml_version(void) { return "9.8.7"; }', "ggml 9.8.7, in which the version differs"),
    ("void *ggml_backend_get_device(void **backend) { return backend[40]; }", "struct ggml_backend_i differs"),
    ('const char *ggml_glu_op_name(int op) { return "NEW"; }', "enum ggml_glu_op differs"),
])
def test_another_ggml_in_the_program_is_refused(llama, tools, programs, source, difference):
    """A preloaded library stands for the part of ggml that has changed."""
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "changed.so", tools.write(source, "changed.c")], cwd=tools.folder,
                   check=True)
    script = (f"import ctypes; ggml = ctypes.CDLL('{programs}/libggml.so', ctypes.RTLD_GLOBAL); "
              "ggml.ggml_backend_load_all(); print(ggml.ggml_backend_reg_by_name(b'ORK'))")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True,
                          env=llama.environment("sim") | {"LD_PRELOAD": str(tools.folder / "changed.so")})
    assert difference in done.stderr and done.stdout == "0\n"


def test_the_library_exports_only_its_entry(build, programs):
    symbols = subprocess.run(["nm", "--dynamic", "--defined-only", "--just-symbols", build / "lib" / "libggml-ork.so"],
                             capture_output=True, text=True, check=True)
    assert symbols.stdout.split() == ["ggml_backend_init"]
