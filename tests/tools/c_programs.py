"""Builds a C program against the libraries that lie beside the package under test."""

import os
import shlex
import subprocess
from pathlib import Path

import tallow

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(tallow.__file__).parents[2]


def compile_c(source, folder):
    """Returns the program, which is put in `folder` and has the lines that errors name."""
    program = folder / source.stem
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-std=c11", "-g", "-Wall", "-Wno-unused-variable", "-Werror", f"-I{ROOT}/include"]
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltallow-io", "-ltallow", "-lm"]
    subprocess.run([*compiler, *flags, source, *libraries, "-o", program], check=True)
    return program
