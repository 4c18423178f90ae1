"""The verdict of tools/test_avx512.sh, with a shell script in place of Bochs."""

import os
import shutil

import pytest

GUEST_FILES = [
    "bin/busybox",
    "boot/vmlinuz-1",
    "usr/lib/ISOLINUX/isolinux.bin",
    "usr/lib/syslinux/modules/bios/ldlinux.c32",
]


def report(name, isa="avx512", status=0):
    return f"== {name}\nA small run, on {isa}\n[       OK ] it\n== {name} exited with {status}\n"


@pytest.fixture
def run_guest(tmp_path, root, run):
    """Runs the programs `true` and `env` in a guest that prints `console`."""

    def run_guest(console, then="exit 1", seconds=200):
        for name in GUEST_FILES:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        (tmp_path / "console").write_text(console, newline="\r\n")
        bochs = f"cat '{tmp_path}/console' >>console.log; {then}"
        for name, body in {"bochs": bochs, "cpio": "cat", "genisoimage": ""}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        return run(
            root / "tools/test_avx512.sh",
            tmp_path,
            tmp_path / "work",
            *map(shutil.which, ["true", "env"]),
            env=os.environ | {"PATH": path, "TALLOW_BOCHS_SECONDS": str(seconds)},
        )

    return run_guest


def test_a_run_passes_if_every_program_does(run_guest):
    result = run_guest(report("true") + report("env"))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("OK ] it") == 2 and "2 tests passed" in result.stdout


@pytest.mark.parametrize(
    ("console", "complaint"),
    [
        (report("true", status=139) + report("env"), "true failed"),
        (report("true") + report("env", isa="avx2"), "env did not run the AVX-512 kernels"),
        (report("true") + "== env\nKernel panic\n", "died before env"),
        ("", "died before true"),
    ],
    ids=["failure", "other_kernels", "panic", "no_boot"],
)
def test_a_run_fails_and_says_why(run_guest, console, complaint):
    result = run_guest(console)
    assert result.returncode == 1 and complaint in result.stderr


def test_a_guest_that_hangs_is_stopped(run_guest):
    result = run_guest("== true\n", then="trap '' TERM; exec sleep 600", seconds=1)
    assert result.returncode == 1 and "stopped after 1 s" in result.stderr
