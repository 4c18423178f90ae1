"""The installed C library, as a program outside the checkout meets it."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import tallow

BUILD = Path(tallow.__file__).parents[2]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]

PROGRAM = """
#include <stdio.h>
#include <tallow/io.h>
#include <tallow/tallow.h>

int main(void)
{
    tl_scope all = tl_scope_open();
    tl_module *model = tl_nn_conv2d(1, 2, TL_INTS(3), true, NULL);
    tl_optimizer *sgd = tl_sgd(tl_parameters(model), 0.1, NULL);
    tl_tensor *images = tl_randn(TL_INTS(4, 1, 8, 8), NULL, NULL), *loss = NULL;
    for (int step = 0; step < 200; step++) {
        loss = tl_mean(tl_square(tl_forward(model, images)));
        if (tl_optimizer_zero_grad(sgd) || tl_backward(loss) || tl_optimizer_step(sgd))
            return 1;
    }
    if (tl_save_npy("loss.npy", loss, NULL))
        return 1;
    printf("%g", tl_item(tl_load_npy("loss.npy")));
    tl_scope_close(all);
}
"""

CPP_PROGRAM = """
#include <string>
#include <tallow/io.h>
#include <tallow/tallow.h>

int main()
{
    size_t columns = 3;
    int eps = 1;
    tl_tensor *x = tl_logit(tl_eye(2, TL_INT(columns), nullptr), TL_NO_REAL);
    int empty = TL_NO_INTS.count + TL_NO_TENSORS.count + TL_NO_NAMED_TENSORS.count +
                TL_NO_METADATA.count + TL_NO_INT.given + (TL_NO_PAYLOAD.data != nullptr);
    std::string version = std::to_string(TL_VERSION_MAJOR) + "." +
                          std::to_string(TL_VERSION_MINOR) + "." + std::to_string(TL_VERSION_PATCH);
    return tl_numel(x) != 6 || empty || TL_REAL(eps).value != 1 || version != tl_version();
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(tallow 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program tallow::{})
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, succeed):
    folder = tmp_path_factory.mktemp("prefix")
    succeed("cmake", "--install", BUILD, "--prefix", folder / "first")
    return Path(shutil.move(folder / "first", folder / "moved"))


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libtallow.a")).parent


@pytest.fixture
def check_program(tmp_path, succeed, libraries):
    (tmp_path / "program.c").write_text(PROGRAM)

    def check(program, is_static):
        assert 0 <= float(succeed(program, cwd=tmp_path)) < 1e-6
        assert (f"{libraries}" not in succeed("ldd", program)) == is_static

    return check


@pytest.mark.parametrize("is_static", [False, True])
def test_a_program_builds_with_pkg_config(libraries, tmp_path, succeed, check_program, is_static):
    environment = {**os.environ, "PKG_CONFIG_PATH": f"{libraries}/pkgconfig"}
    query = ["--cflags", "--libs", "tallow-io", *["--static"] * is_static]
    flags = shlex.split(succeed("pkg-config", *query, env=environment))
    if is_static:
        flags = [f"-l:lib{flag[2:]}.a" if flag.startswith("-ltallow") else flag for flag in flags]
    succeed("cc", "program.c", *flags, f"-Wl,-rpath,{libraries}", "-o", "program", cwd=tmp_path)
    check_program(tmp_path / "program", is_static)


@pytest.mark.parametrize("target", ["io", "io_static"])
def test_a_program_builds_with_cmake(prefix, tmp_path, succeed, check_program, target):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(target))
    succeed("cmake", "-B", "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    succeed("cmake", "--build", "build", cwd=tmp_path)
    check_program(tmp_path / "build/program", target == "io_static")


@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_compiles_alone(prefix, succeed, language):
    headers = sorted((prefix / "include/tallow").glob("*.h"))
    assert prefix / "include/tallow/tallow.h" in headers
    succeed(*language, *STRICT, f"-I{prefix}/include", *headers)


def test_cpp_can_use_the_functions_and_the_macros(prefix, libraries, tmp_path, succeed):
    link = [f"-L{libraries}", "-ltallow", f"-Wl,-rpath,{libraries}", "-o", tmp_path / "program"]
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{prefix}/include"]
    succeed("c++", "-xc++", "-", *flags, *link, input=CPP_PROGRAM)
    succeed(tmp_path / "program")


@pytest.mark.parametrize("name", ["libtallow", "libtallow-io"])
def test_libraries_have_a_soname_and_define_only_their_own_names(libraries, succeed, name):
    assert f"[{name}.so.0]" in succeed("readelf", "-d", libraries / f"{name}.so")
    for arguments in (["-D", libraries / f"{name}.so"], ["-g", libraries / f"{name}.a"]):
        symbols = succeed("nm", "--defined-only", "--format=just-symbols", *arguments).split()
        assert symbols
        assert [symbol for symbol in symbols if not symbol.startswith("tl_")] == []


def test_the_library_needs_only_libc_and_libm(libraries, succeed):
    lines = succeed("readelf", "-d", libraries / "libtallow.so").splitlines()
    needed = {line.split("[")[1].split(".")[0] for line in lines if "(NEEDED)" in line}
    assert {name for name in needed if not name.startswith("ld-")} == {"libc", "libm"}


PLUGIN = """
#include <tallow/tallow.h>
int work(void)
{
    tl_scope all = tl_scope_open();
    int sum = (int)tl_item(tl_sum(tl_ones(TL_INTS(1 << 22), NULL)));
    tl_scope_close(all);
    return sum;
}
"""
UNLOADING = """
import _ctypes, ctypes, os, sys, time
os.environ["TALLOW_NUM_THREADS"] = "2"
plugin = ctypes.CDLL(sys.argv[1])
print(plugin.work(), len(os.listdir("/proc/self/task")) > 1)
_ctypes.dlclose(plugin._handle)
while len(os.listdir("/proc/self/task")) > 1:
    time.sleep(0.1)
"""


def test_threads_outlive_a_plugin_that_is_unloaded_and_then_end(
    prefix, libraries, tmp_path, succeed
):
    plugin = tmp_path / "plugin.so"
    environment = {**os.environ, "PKG_CONFIG_PATH": f"{libraries}/pkgconfig"}
    flags = shlex.split(succeed("pkg-config", "--libs", "--static", "tallow", env=environment))
    link = ["-l:libtallow.a" if flag == "-ltallow" else flag for flag in flags]
    link += ["-shared", "-fPIC", "-o", plugin]
    succeed("cc", "-xc", "-", "-xnone", f"-I{prefix}/include", *link, input=PLUGIN)
    assert succeed(sys.executable, "-c", UNLOADING, plugin) == "4194304 True\n"


def test_the_installed_library_finds_its_modules(prefix, libraries, tmp_path, succeed):
    source = '#include <tallow/tallow.h>\nint main(void) { return !tl_has_backend("onednn"); }'
    link = [f"-L{libraries}", "-ltallow", f"-Wl,-rpath,{libraries}", "-o", tmp_path / "program"]
    succeed("cc", "-xc", "-", f"-I{prefix}/include", *link, input=source)
    succeed(tmp_path / "program")
