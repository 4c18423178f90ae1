"""The readers in C, in a process that may use only a few more megabytes than it starts with."""

import gzip
import struct
from pathlib import Path

import pytest
from c_programs import compile_c

MEGABYTE = 1 << 20


def idx(*sizes):
    return struct.pack(f">2xBB{len(sizes)}I", 0x08, len(sizes), *sizes)


def gzipped(start, megabytes_of_zeros=0):
    return gzip.compress(start) + gzip.compress(bytes(MEGABYTE)) * megabytes_of_zeros


def npy(shape, length=None):
    header = b"{'descr':'|u1','fortran_order':False,'shape':%b}" % shape
    return struct.pack("<6sBxI", b"\x93NUMPY", 2, length or len(header)) + header


def safetensors(header, length=None):
    return struct.pack("<Q", length or len(header)) + header


def entry(shape, end):
    return safetensors(b'{"w":{"dtype":"U8","shape":[%b],"data_offsets":[0,%d]}}' % (shape, end))


@pytest.fixture(scope="module")
def load(succeed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    program = compile_c(Path(__file__).with_name("load_under_cap.c"), folder)

    def load(suffix, files, megabytes=16):
        paths = [folder / f"{number}.{suffix}" for number in range(len(files))]
        for path, contents in zip(paths, files, strict=True):
            path.write_bytes(contents)
        return succeed(program, megabytes, *paths).splitlines()

    return load


SOUND = {"idx": gzipped(idx(MEGABYTE), 1), "npy": npy(b"(0,)"), "safetensors": entry(b"0", 0)}
REFUSED = {
    "idx": [
        ("255 dimensions", idx(*[1] * 255)),
        ("overflows", idx(*[2**32 - 1] * 16)),
        ("cannot hold the 4294967295 bytes", idx(2**32 - 1)),
        ("cannot hold the 1099511627776 bytes", gzipped(idx(2**20, 2**20), 1024)),
        ("goes on after the 10 bytes", gzipped(idx(10), 4096)),
        ("not an IDX file", gzipped(b"", 4096)),
    ],
    "npy": [
        ("a header of 4294967295 bytes", npy(b"()", 2**32 - 1)),
        ("4000 dimensions", npy(b"(%b)" % (b"1," * 4000))),
        ("damaged header", npy(b"(" * 9000)),
        ("overflows", npy(b"(%d,%d)" % (2**40, 2**40))),
        ("truncated", npy(b"(%d,)" % 2**40)),
        ("gzip", gzipped(npy(b"(%d,)" % 2**32), 4096)),
    ],
    "safetensors": [
        ("more than 100000000 bytes", safetensors(b"{}", 100_000_001)),
        ("truncated", safetensors(b"{}", 100_000_000)),
        ("depth", safetensors(b'{"w":' + b"[" * 1_000_000)),
        ("at most 16", entry(b"1," * 10_000 + b"1", 1)),
        ("overflows", entry(b"%d,%d" % (2**40, 2**40), 0)),
        ("truncated", entry(b"%d" % 2**40, 2**40)),
        ("aaa...' in", safetensors(b'{"%b":1}' % (b"a" * MEGABYTE))),
    ],
}


@pytest.mark.parametrize("suffix", REFUSED)
def test_a_file_beyond_a_limit_is_blamed_and_the_next_one_loads(load, suffix):
    *lines, last = load(suffix, [*(contents for _, contents in REFUSED[suffix]), SOUND[suffix]])
    for (text, _), line in zip(REFUSED[suffix], lines, strict=True):
        assert line.startswith("format: ") and text in line
    assert last == "loaded"


@pytest.mark.parametrize("suffix", ["idx", "safetensors"])
def test_a_file_that_unfolds_beyond_the_cap_is_out_of_memory(load, suffix):
    bomb = {
        "idx": gzipped(idx(4096, MEGABYTE), 4096),
        "safetensors": safetensors(b'{"w":[%b{}]}' % (b"{}," * 300_000)),
    }
    first, last = load(suffix, [bomb[suffix], SOUND[suffix]])
    assert first.startswith("memory: ") and last == "loaded"


def test_memory_may_run_out_anywhere_in_a_long_string(load):
    file = safetensors(b'{"__metadata__":{"note":"%b"}}' % (b"a" * 3 * MEGABYTE))
    outcomes = {load("safetensors", [file], cap)[0].split(":")[0] for cap in range(2, 40, 2)}
    assert outcomes == {"memory", "loaded"}
