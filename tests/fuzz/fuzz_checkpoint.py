"""The libFuzzer target, through Atheris, for tallow.load() and `tallow inspect`."""

import collections
import contextlib
import ctypes
import io
import pickle
import resource
import runpy
import sys
import warnings
import zipfile
from pathlib import Path

import atheris

import tallow.nn

# Only what has not been imported yet, which is the readers.
with atheris.instrument_imports(include=["tallow"]):
    import tallow.safetensors
    from tallow.serialization._inspect import describe_stream

MEMORY_CAP = 4 << 30
STORAGES = {"data/0": bytes(range(24)), "data/1": bytes(8)}


def saved(value, **options):
    stream = io.BytesIO()
    tallow.save(value, stream, **options)
    return stream.getvalue()


def archive_of(entries, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, contents in entries.items():
            archive.writestr(zipfile.ZipInfo(f"a/{name}"), contents, compression)
    return stream.getvalue()


def samples():
    matrix = tallow.zeros(2, 3)
    marked = tallow.nn.Parameter(matrix)
    marked.note = matrix_with_note = matrix.detach()
    matrix_with_note.note = "a"
    yield from (matrix, [matrix.t()[1:], tallow.ones(1, dtype=tallow.int64)], marked)
    yield from (matrix.storage(), [matrix, matrix.view(tallow.int16)])
    yield tallow.nn.Linear(3, 2).state_dict()
    yield tallow.nn.Linear(3, 2)
    yield {(1, 2.0): {b"\xff", 2**70}, None: collections.Counter("ab"), 1j: bytearray(2)}
    yield matrix.shape, matrix.dtype, matrix.device, frozenset([True])


def seeds():
    tallow.manual_seed(0)
    for value in samples():
        for protocol in (2, 5):
            whole = saved(value, pickle_protocol=protocol)
            archive = zipfile.ZipFile(io.BytesIO(whole))
            entries = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
            yield entries["data.pkl"]
        yield from (whole, saved(value, _use_new_zipfile_serialization=False))
    yield archive_of({"data.pkl": b"N.", "byteorder": b"big"}, zipfile.ZIP_DEFLATED)
    yield runpy.run_path(str(Path(__file__).parents[1] / "python/tar_checkpoint.py"))["CHECKPOINT"]
    header = b'{"__metadata__":{"a":"b"},"w":{"dtype":"BOOL","shape":[2,1],"data_offsets":[0,2]}}'
    yield len(header).to_bytes(8, "little") + header + b"\0\1"


def read_elements(value):
    """A view that escaped its check would fault here."""
    for tensor in value.values() if isinstance(value, dict) else [value]:
        if isinstance(tensor, tallow.Tensor) and tensor.numel() <= 4096:
            tensor.detach().clone()


def try_input(data):
    # No changed pickle would pass an archive's checksum, so what is no file is put into one.
    is_file = data.startswith(b"PK") or data[7:9] == b"\0{" or b"\x6c\xfc\x9c\x46" in data[:32]
    is_file = is_file or data[257:262] == b"ustar"
    contents = data if is_file else archive_of({"data.pkl": data, **STORAGES})
    with contextlib.suppress(pickle.UnpicklingError, NotImplementedError):
        read_elements(tallow.load(io.BytesIO(contents), map_location="cpu"))
    with contextlib.suppress(pickle.UnpicklingError, NotImplementedError):
        assert describe_stream(io.BytesIO(contents)).replace("\n", "").isprintable()


if __name__ == "__main__":
    # ASan reserves terabytes of addresses, but under it libFuzzer limits each allocation.
    if not hasattr(ctypes.CDLL(None), "__asan_init"):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    warnings.filterwarnings("ignore", "load: .* fail their checksum")
    atheris.Setup(sys.argv, try_input)
    atheris.Fuzz()
