"""The inputs that each C target starts from. They need only the standard library."""

import gzip
import itertools
import json
import math
import random
import struct
from collections.abc import Iterator

from calls.generate import api_calls
from onnx_seeds import models

SHAPES = [(), (3,), (2, 0), (2, 3, 2), (1,) * 16]

# For a program: the share of its bytes that are not zero, and their limit. Most stay nearly valid.
TEMPERS = [(0, 1), (0.15, 3), (0.15, 8), (0.15, 256), (0.3, 256)]


# What a download that went wrong may hold.
FOREIGN = [b" <html>" + bytes(9), b"version https://git-lfs", b"PK\3\4" + bytes(9)]


def elements(shape: tuple[int, ...], width: int) -> bytes:
    return bytes(i % 2 for i in range(math.prod(shape) * width))


def idx() -> Iterator[bytes]:
    yield from FOREIGN
    for code, width in {0x08: 1, 0x09: 1, 0x0B: 2, 0x0C: 4, 0x0D: 4, 0x0E: 8}.items():
        for shape in SHAPES:
            plain = struct.pack(f">2xBB{len(shape)}I", code, len(shape), *shape)
            plain += elements(shape, width)
            yield from (plain, gzip.compress(plain, mtime=0), gzip.compress(plain, 0, mtime=0))


def npy() -> Iterator[bytes]:
    yield from FOREIGN
    for shape in (b"1L," * 17, b"4294967296," * 2, b"9" * 19):
        header = b'{"shape":(%b),"descr":"=i1","fortran_order":False,}' % shape
        yield struct.pack("<6sBxH", b"\x93NUMPY", 1, len(header)) + header
    for descr in ("|b1", "|u1", ">i2", "<i4", ">i8", "<f2", "<f4", ">f8"):
        for shape in SHAPES:
            for version, length, fortran_order in ((1, "H", False), (2, "I", True)):
                fields = {"descr": descr, "fortran_order": fortran_order, "shape": shape}
                header = f"{fields}{' ' * 20}\n".encode()
                start = struct.pack(f"<6sBx{length}", b"\x93NUMPY", version, len(header))
                yield start + header + elements(shape, int(descr[2]))


def safetensors() -> Iterator[bytes]:
    yield from FOREIGN
    # Jansson is not instrumented, so nothing would lead the fuzzer to values of other types.
    for value in (None, 1.5, "x" * 300, {"a": 1}, [2**32] * 2, [1] * 17, [-1]):
        fields = {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}
        for odd in ({"__metadata__": value}, *({"w": fields | {key: value}} for key in fields)):
            text = json.dumps(odd).encode()
            yield struct.pack("<Q", len(text)) + text
    for dtype, width in {"BOOL": 1, "U8": 1, "I16": 2, "BF16": 2, "F32": 4, "I64": 8}.items():
        header: dict[str, object] = {"__metadata__": {"format": "pt"}} if width > 1 else {}
        data = b""
        for shape in SHAPES:
            offsets = [len(data), len(data := data + elements(shape, width))]
            header[f"é.{len(header)}"] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
            text = json.dumps(header, separators=(",", ":")).encode()
            yield struct.pack("<Q", len(text)) + text + data


def onnx() -> Iterator[bytes]:
    yield from FOREIGN
    yield from models()


def descriptions() -> Iterator[bytes]:
    for code, bits in ((0, 16), (1, 8), (2, 32), (2, 64), (4, 16), (6, 8)):
        for shape, stride in itertools.product(SHAPES, (0, 1, -3, 2**62)):
            head = struct.pack(
                "<8B2iQ", 1, 0, 1, code, bits, 1, 1, stride != 0, 0, len(shape), 2048
            )
            yield b"D" + head + b"".join(struct.pack("<2q", size, stride) for size in shape)
    for equation in ("ij,jk->ik", "ii", "...i, ...i", "aZ->Za", "i,j,k->", "i...j,j->...i"):
        yield b"E" + equation.encode()
    for text in ("cpu", "cuda:0", "16", "reference", "portable", "direct", "onednn"):
        yield b"S" + text.encode()


def calls() -> Iterator[bytes]:
    """Programs that start with each function of the API, whatever other functions there are."""
    for call in api_calls():
        source = random.Random(call.key)
        for rank, (share, limit) in itertools.product(range(5), TEMPERS):
            rest = [source.randrange(limit) * (source.random() < share) for _ in range(60)]
            yield call.key.to_bytes(4, "big") + bytes([rank, *rest]).rstrip(b"\0")
